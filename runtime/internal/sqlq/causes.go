package sqlq

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// This file finds dead letters by their cause, which no statement can tell.

const causePage, removedAtOnce = 2000, 100

// eachOfCause visits the matches after a place, until visit has had enough.
func (s deadLetters) eachOfCause(ctx context.Context, topic string, m driver.Match, after place, visit func(*Row, *message.Message) (more bool)) error {
	for {
		var rows []Row
		f := match(topic, m).after(s.dialect, after, false)
		query := fmt.Sprintf(`SELECT %s FROM {messages} {by due} WHERE %s ORDER BY due, seq LIMIT %d`, Columns, f.where, causePage)
		if err := s.read(ctx, scanTimeout, query, f.args, CollectRows(&rows)); err != nil {
			return err
		}
		for i := range rows {
			if msg := rows[i].message(); m.Has(msg) && !visit(&rows[i], msg) {
				return nil
			}
		}
		if len(rows) < causePage {
			return nil
		}
		after = rows[causePage-1].place()
	}
}

// claimsOfCause has one for each match that is there now.
func (s deadLetters) claimsOfCause(ctx context.Context, topic string, m driver.Match) (claims []Claim, err error) {
	err = s.eachOfCause(ctx, topic, m, start(), func(row *Row, _ *message.Message) bool {
		claims = append(claims, Claim{
			Topic: topic, From: row.Due, UpTo: row.Seq, Match: driver.Match{ID: string(row.ID), Command: m.Command}, Limit: 1, Lease: s.settings.Lease,
		})
		return true
	})
	return claims, err
}

// removeCause claims each letter by itself, so that it touches no other. Those of a group share their commits.
func (s deadLetters) removeCause(ctx context.Context, topic string, m driver.Match, first func(*message.Message) error) (removed int, failure error) {
	claims, failure := s.claimsOfCause(ctx, topic, m)
	for group := range slices.Chunk(claims, removedAtOnce) {
		if failure != nil {
			break
		}
		counts, errs := make([]int, len(group)), make([]error, len(group))
		var removing sync.WaitGroup
		for i, claim := range group {
			claim.Salt = newSalt()
			removing.Go(func() {
				a, err := s.do(ctx, nil, work{claim: claim})
				if errs[i] = s.named(err); err == nil {
					counts[i], errs[i] = s.removeClaimed(a, claim.Salt, first)
				}
			})
		}
		removing.Wait()
		for _, n := range counts {
			removed += n
		}
		failure = cmp.Or(errs...)
	}
	return removed, failure
}

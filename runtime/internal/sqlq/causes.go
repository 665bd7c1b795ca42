package sqlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// This file finds dead letters by their cause, which no statement can tell.

// bareColumns is [Columns] without the payloads, of which a page might not fit in memory.
const bareColumns = "seq, due, lease, id, command, metadata, {no bytes}, 0"

var errOtherCause = errors.New("the letter has another cause")

const causePage, removedAtOnce = 2000, 100

// eachOfCause visits the matches after a place, until visit has had enough.
func (s deadLetters) eachOfCause(
	ctx context.Context, topic string, m driver.Match, after place, visit func(*Row) (more bool),
) error {
	for {
		var rows []Row
		f := match(topic, m).after(s.dialect, after, false)
		query := fmt.Sprintf(`SELECT %s FROM {messages} {by due} WHERE %s ORDER BY due, seq LIMIT %d`,
			bareColumns, f.where, causePage)
		if err := s.read(ctx, scanTimeout, query, f.args, CollectRows(&rows)); err != nil {
			return err
		}
		for i := range rows {
			if m.Has(rows[i].message()) && !visit(&rows[i]) {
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
	err = s.eachOfCause(ctx, topic, m, start(), func(row *Row) bool {
		claims = append(claims, Claim{
			Topic: topic,
			From:  row.Due,
			UpTo:  row.Seq,
			Match: driver.Match{ID: string(row.ID), Command: m.Command},
			Limit: 1,
			Lease: s.settings.Lease,
		})
		return true
	})
	return claims, err
}

// removeCause claims each letter by itself, so that it touches no other. Those of a group share their commits.
func (s deadLetters) removeCause(
	ctx context.Context, topic string, m driver.Match, first func(*message.Message) error,
) (removed int, failure error) {
	claims, failure := s.claimsOfCause(ctx, topic, m)
	for group := range slices.Chunk(claims, removedAtOnce) {
		if failure != nil {
			break
		}
		counts, errs := make([]int, len(group)), make([]error, len(group))
		var removing sync.WaitGroup
		for i, claim := range group {
			removing.Go(func() { counts[i], errs[i] = s.removeOne(ctx, claim, m, first) })
		}
		removing.Wait()
		for _, n := range counts {
			removed += n
		}
		failure = cmp.Or(errs...)
	}
	return removed, failure
}

// removeOne gives back any letter of another cause that has the same ID and time, which puts
// that behind the one that is meant.
func (s deadLetters) removeOne(
	ctx context.Context, claim Claim, m driver.Match, first func(*message.Message) error,
) (int, error) {
	for passed := map[int64]bool{}; ; {
		claim.Salt = newSalt()
		a, err := s.do(ctx, nil, work{claim: claim})
		if err != nil {
			return 0, s.named(err)
		}
		n, err := s.removeClaimed(a, claim.Salt, func(msg *message.Message) error {
			if !m.Has(msg) {
				return errOtherCause
			} else if first == nil {
				return nil
			}
			return first(msg)
		})
		if !errors.Is(err, errOtherCause) {
			return n, err
		} else if passed[a.claimed[0].Seq] {
			return 0, nil
		}
		passed[a.claimed[0].Seq] = true
	}
}

// listCause finds the matches without their payloads, and then reads each.
func (s deadLetters) listCause(
	ctx context.Context, topic string, m driver.Match, after place, limit int,
) (page driver.Page, err error) {
	var found []place
	err = s.eachOfCause(ctx, topic, m, after, func(row *Row) bool {
		found = append(found, row.place())
		return len(found) < limit
	})
	for i := 0; err == nil && i < len(found); i++ {
		var one driver.Page
		one, err = s.List(ctx, topic, driver.Match{}, place{due: found[i].due, seq: found[i].seq - 1}.String(), 1)
		if len(one.Entries) > 0 && one.Entries[0].Cursor == found[i].String() {
			page.Entries = append(page.Entries, one.Entries[0])
		}
	}
	return page, err
}

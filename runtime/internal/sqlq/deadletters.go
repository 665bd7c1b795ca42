package sqlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Dead letters are claimed in groups, between these sizes, of about maxGroupBytes.
const minRemoval, maxRemoval = 16, 1000

type deadLetters struct{ *Engine }

func (s deadLetters) Count(ctx context.Context, topic string, m driver.Match) (int, error) {
	if m.Cause != "" {
		claims, err := s.claimsOfCause(ctx, topic, m)
		return len(claims), err
	}
	return s.count(ctx, match(topic, m))
}

func (s deadLetters) count(ctx context.Context, f filter) (n int, err error) {
	err = s.read(ctx, scanTimeout, `SELECT count(*) FROM {messages} {by due} WHERE `+f.where, f.args,
		func(row Scanner) error { return row.Scan(&n) })
	return n, err
}

func (s deadLetters) List(
	ctx context.Context, topic string, m driver.Match, after string, limit int,
) (driver.Page, error) {
	f, last := match(topic, m), start()
	if after != "" {
		var err error
		if last, err = parsePlace(after); err != nil {
			return driver.Page{}, err
		}
		f = f.after(s.dialect, last, false)
	}
	if m.Cause != "" {
		return s.listCause(ctx, topic, m, last, limit)
	}
	page, columns := driver.Page{}, Columns
	if m.NoPayloads {
		columns = bareColumns
	}
	query := fmt.Sprintf(`SELECT %s FROM {messages} {by due} WHERE %s ORDER BY due, seq LIMIT %d`,
		columns, f.where, limit)
	err := s.read(ctx, scanTimeout, query, f.args, func(from Scanner) error {
		var row Row
		err := row.Scan(from)
		page.Entries = append(page.Entries, driver.Entry{Cursor: row.place().String(), Message: row.message()})
		return err
	})
	return page, err
}

func (s deadLetters) Remove(
	ctx context.Context, topic string, m driver.Match, first func(*message.Message) error,
) (removed int, err error) {
	if m.Cause != "" {
		return s.removeCause(ctx, topic, m, first)
	}
	claim := Claim{Topic: topic, From: anyDue, Match: m, Limit: minRemoval, Lease: s.settings.Lease}
	// A replay that dies again at once must not be replayed again.
	if err := s.read(ctx, statementTimeout, `SELECT seq FROM {messages} ORDER BY seq DESC LIMIT 1`, nil,
		func(row Scanner) error { return row.Scan(&claim.UpTo) }); err != nil {
		return 0, err
	}
	for misses := 0; ; {
		claim.Salt = newSalt()
		a, err := s.do(ctx, nil, work{claim: claim})
		if err != nil {
			return removed, s.named(err)
		}
		n, err := s.removeClaimed(a, claim.Salt, first)
		if removed += n; err != nil {
			return removed, err
		}
		if len(a.claimed) == claim.Limit {
			size := 1
			for _, row := range a.claimed {
				size += len(row.Payload) + len(row.Metadata)
			}
			claim.From = a.claimed[len(a.claimed)-1].Due
			claim.Limit = min(max(claim.Limit*(maxGroupBytes/size), minRemoval), 2*claim.Limit, maxRemoval)
			continue
		}
		// The claims have passed over rows that were locked, as those of another Remove are for a moment.
		left, err := s.count(ctx, match(topic, m).and("due <= {now} AND seq + 0 <= $%d", claim.UpTo))
		if err != nil || left == 0 {
			return removed, err
		}
		misses++
		if misses > 6 || !driver.Pause(ctx, misses) {
			return removed, s.named(fmt.Errorf("another transaction has locked %d of them", left))
		}
		claim.From = anyDue
	}
}

func (s deadLetters) removeClaimed(
	a attempt, salt int64, first func(*message.Message) error,
) (removed int, failure error) {
	rows, msgs := make([]*leased, len(a.claimed)), make([]*message.Message, len(a.claimed))
	for i := range rows {
		rows[i], msgs[i] = s.take(context.Background(), &a.claimed[i], salt, a.since)
	}
	var w work
	for i, err := range driver.Together(msgs, first) {
		switch row := rows[i]; {
		case err != nil:
			w.nacks, failure = append(w.nacks, row.Lease), cmp.Or(failure, err)
		case row.settled.Load():
			s.leases.drop(row.Lease)
			removed++
		default:
			w.acks = append(w.acks, row.Lease)
		}
	}
	err := s.settle(publishTimeout, w)
	if err == nil || first != nil {
		removed += len(w.acks)
	}
	return removed, errors.Join(failure, s.named(err))
}

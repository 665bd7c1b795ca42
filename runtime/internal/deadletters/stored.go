package deadletters

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// removeAtOnce is the number of letters that are leased together.
const removeAtOnce = 100

// stored reads the dead letters of a store, which are rows of their queues, as a broker's are read.
type stored struct {
	store driver.Store
	// also is as in a [driver.Filter].
	also []int64
}

func (s stored) lettersOf(topic string, m driver.Match) driver.Filter {
	queue, _ := wire.CutDead(topic)
	m.Cause = ""
	return driver.Filter{Topic: queue, Part: driver.Letters, Match: m, Also: s.also}
}

// walk calls visit for each page of matches after a cursor, until that reports false. Pages may be short or empty.
func (s stored) walk(
	ctx context.Context, topic string, m driver.Match, after string, size int, visit func([]driver.Found) (bool, error),
) error {
	for {
		rows, err := s.store.List(ctx, s.lettersOf(topic, m), after, size)
		if err != nil || len(rows) == 0 {
			return err
		}
		isLast := len(rows) < size
		after = rows[len(rows)-1].Cursor
		cause := driver.Match{Cause: m.Cause}
		more, err := visit(slices.DeleteFunc(rows, func(row driver.Found) bool { return !cause.Has(row.Message) }))
		if err != nil || !more || isLast {
			return err
		}
	}
}

func (s stored) Count(ctx context.Context, topic string, m driver.Match) (n int, err error) {
	if m.Cause == "" {
		return s.store.Count(ctx, s.lettersOf(topic, m))
	}
	m.NoPayloads = true
	err = s.walk(ctx, topic, m, "", readAtOnce, func(rows []driver.Found) (bool, error) {
		n += len(rows)
		return true, nil
	})
	return n, err
}

func (s stored) List(
	ctx context.Context, topic string, m driver.Match, after string, limit int,
) (page driver.Page, err error) {
	size := limit
	if m.Cause != "" {
		size = max(limit, removeAtOnce)
	}
	err = s.walk(ctx, topic, m, after, size, func(rows []driver.Found) (bool, error) {
		for _, row := range rows[:min(len(rows), limit-len(page.Entries))] {
			page.Entries = append(page.Entries, row.Entry)
		}
		return len(page.Entries) < limit, nil
	})
	return page, err
}

// take leases each match that was there at the start, and has settle end the lease. It stops after an error.
func (s stored) take(
	ctx context.Context, topic string, m driver.Match, settle func(*driver.Lease) error,
) (n int, err error) {
	m.NoPayloads = true
	backward := s.lettersOf(topic, m)
	backward.Backward = true
	last, err := s.store.List(ctx, backward, "", 1)
	if err != nil || len(last) == 0 {
		return 0, err
	}
	err = s.walk(ctx, topic, m, "", removeAtOnce, func(found []driver.Found) (bool, error) {
		var rows []driver.Row
		for _, row := range found {
			// One that dies again comes later.
			if row.Position().Compare(last[0].Position()) <= 0 {
				rows = append(rows, row.Row)
			}
		}
		settled, err := s.settleAll(ctx, rows, settle)
		n += settled
		return len(rows) == len(found), err
	})
	return n, err
}

// settleAll settles at once, so that the writes share their commits. It gives back each letter whose settlement fails.
func (s stored) settleAll(ctx context.Context, rows []driver.Row, settle func(*driver.Lease) error) (n int, err error) {
	if len(rows) == 0 {
		return 0, nil
	}
	leases, err := driver.Take(ctx, s.store, rows)
	errs := make([]error, len(leases))
	var settling sync.WaitGroup
	for i, lease := range leases {
		settling.Go(func() {
			defer lease.Keeper.Drop()
			if errs[i] = settle(lease); errs[i] != nil {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
				defer cancel()
				// Otherwise its lease runs out.
				_ = s.store.Commit(ctx, driver.Write{Settle: &driver.Settlement{Lease: lease, Release: true}})
			}
		})
	}
	settling.Wait()
	for _, failure := range errs {
		if failure == nil {
			n++
		}
		err = cmp.Or(err, failure)
	}
	return n, err
}

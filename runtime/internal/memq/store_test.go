package memq

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// commit sets records to a version for an hour, and puts a message with the ID id.
func (r rig) commit(ctx context.Context, id string, version int64, keys ...string) error {
	var b driver.Write
	if id != "" {
		b.Put = []driver.Envelope{{Topic: "t", Message: delayed(ctx, id, 0)}}
	}
	for _, key := range keys {
		b.Set = append(b.Set, driver.Record{Key: key, Version: version, Keep: time.Hour})
	}
	return r.q.Commit(ctx, b)
}

func (r rig) version(ctx context.Context, key string) int64 {
	r.Helper()
	record, err := r.q.Get(ctx, key)
	r.must(err)
	return record.Version
}

func (r rig) begin() (context.Context, *driver.Tx) {
	r.Helper()
	tx, err := r.q.Begin(r.Context())
	r.must(err)
	return driver.WithTx(r.Context(), tx), tx
}

func TestABatchIsWrittenWholeOverAnOlderOrExpiredRecord(t *testing.T) {
	for name, test := range map[string]struct {
		after   time.Duration
		version int64
		want    error
	}{
		"lower":          {0, 1, driver.ErrConflict},
		"the same":       {0, 2, driver.ErrConflict},
		"higher":         {0, 3, nil},
		"nearly expired": {time.Hour - 1, 1, driver.ErrConflict},
		"expired":        {time.Hour, 1, nil},
	} {
		t.Run(name, func(t *testing.T) {
			withQueue(t, func(r rig) {
				ctx := r.Context()
				r.must(r.commit(ctx, "", 2, "old"))
				time.Sleep(test.after)
				err := r.commit(ctx, "m", test.version, "new", "old")
				got, want := fmt.Sprint(r.version(ctx, "old"), r.version(ctx, "new"), r.drain()), fmt.Sprint(2, 0)
				if test.want == nil {
					want = fmt.Sprint(test.version, test.version, "m")
				}
				if !errors.Is(err, test.want) || driver.IsNotSent(err) != (err != nil) || got != want {
					r.Errorf("got %v and %q, want %q", err, got, want)
				}
				// A write that failed holds no lock.
				r.must(r.commit(ctx, "", 9, "new"))
			})
		})
	}
}

func TestATransactionHidesItsWritesAndHoldsUpARival(t *testing.T) {
	for name, test := range map[string]struct {
		commit bool
		rival  error
		queued string
	}{
		"commit":   {true, driver.ErrConflict, "own"},
		"rollback": {false, nil, "rival"},
	} {
		t.Run(name, func(t *testing.T) {
			withQueue(t, func(r rig) {
				ctx, tx := r.begin()
				r.must(r.commit(ctx, "own", 1, "key"))
				if inside, outside, queued := r.version(ctx, "key"), r.version(r.Context(),
					"key"), r.drain(); inside != 1 || outside != 0 || queued != "" {
					r.Errorf("the version is %d inside and %d outside, and %q is queued", inside, outside, queued)
				}
				other, _ := r.begin()
				err := r.q.MarkDone(other, driver.Record{Key: "key", Version: 1})
				if !errors.As(err, new(*driver.LockedError)) {
					r.Errorf("Lock gave %v", err)
				}
				rival := r.blocked(func() error { return r.commit(r.Context(), "rival", 1, "key") })
				if test.commit {
					r.must(tx.Commit(ctx))
				}
				tx.Rollback()
				if err, queued := <-rival, r.drain(); !errors.Is(err, test.rival) || queued != test.queued {
					r.Errorf("the rival got %v, and %q is queued", err, queued)
				}
				if err := r.commit(ctx, "late", 0); !errors.Is(err, errTxEnded) {
					r.Errorf("after the end: %v", err)
				}
			})
		})
	}
}

func TestCommitRefusesALostLeaseAndAForeignTransaction(t *testing.T) {
	withQueue(t, func(r rig) {
		settle := &driver.Settlement{Lease: r.lease("first")}
		r.must(r.q.Commit(r.Context(), driver.Write{Settle: settle}))
		put := []driver.Envelope{{Topic: "t", Message: delayed(r.Context(), "m", 0)}}
		lost := r.q.Commit(r.Context(), driver.Write{Settle: settle, Put: put})
		foreign := r.commit(driver.WithTx(r.Context(), new(driver.Tx)), "m", 0)
		queued := r.drain()
		if !errors.Is(lost, driver.ErrLeaseLost) || !errors.Is(foreign, driver.ErrForeignTx) || queued != "" {
			r.Errorf("got %v and %v, and %q is queued", lost, foreign, queued)
		}
	})
}

func TestAwaitReturnsOnlyAHigherVersion(t *testing.T) {
	withQueue(t, func(r rig) {
		var got driver.Record
		done := r.blocked(func() (err error) {
			got, err = r.q.Await(r.Context(), "key", 1)
			return err
		})
		r.must(r.commit(r.Context(), "", 1, "key"))
		if _, ready := poll(done); ready {
			r.Fatalf("it returned %+v", got)
		}
		r.must(r.commit(r.Context(), "", 2, "key"))
		r.must(<-done)
		if got.Version != 2 || len(r.q.awaited) > 0 {
			r.Errorf("it returned %+v, and left %d watches", got, len(r.q.awaited))
		}
	})
}

func TestExpiredRecordsDoNotPileUp(t *testing.T) {
	withQueue(t, func(r rig) {
		for n := range 5000 {
			r.must(r.commit(r.Context(), "", 1, fmt.Sprint(n)))
			time.Sleep(time.Minute)
		}
		if kept := len(r.q.records.byKey); kept > 2000 || r.version(r.Context(), "4941") != 1 {
			r.Errorf("%d records are kept, for the 59 that are alive", kept)
		}
	})
}

func TestASettlementInATransactionIsRefused(t *testing.T) {
	withQueue(t, func(r rig) {
		ctx, tx := r.begin()
		err := r.q.Commit(ctx, driver.Write{
			Settle: &driver.Settlement{Lease: r.lease("first")},
			Set:    []driver.Record{{Key: "key", Version: 1, Keep: time.Hour}},
		})
		r.must(tx.Commit(ctx))
		if !errors.Is(err, driver.ErrSettleInTx) || r.version(r.Context(), "key") != 0 {
			r.Errorf("got %v, and the version %d", err, r.version(r.Context(), "key"))
		}
	})
}

func TestWhoeverSeesACommitsRecordSeesAllOfIt(t *testing.T) {
	withQueue(t, func(r rig) {
		const sent = 5000
		r.publish(time.Hour, "old")
		ctx, tx := r.begin()
		_, err := r.q.Cancel(ctx, driver.Filter{Topic: "t"})
		r.must(errors.Join(err, r.commit(ctx, "", 1, "key")))
		for range sent {
			r.must(r.commit(ctx, "new", 0))
		}
		var depth driver.Depth
		seen := r.blocked(func() error {
			_, err := r.q.Await(r.Context(), "key", 0)
			if err == nil {
				depth, err = r.q.Driver().Depth(r.Context(), "t", sent)
			}
			return err
		})
		r.must(tx.Commit(ctx))
		r.must(<-seen)
		if depth != (driver.Depth{Waiting: sent, Free: sent, HasCancelled: true}) {
			r.Errorf("the record was there while the depth was %+v", depth)
		}
	})
}

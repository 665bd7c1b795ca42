package sqlq_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// rig is an engine on a SQLite file of its own. Its methods use the topic "t".
type rig struct {
	*backendtest.Rig
	driver.Store
	backend *sqlite.Backend
	path    string
}

func newRig(t *testing.T) rig {
	t.Parallel()
	return rig{Rig: backendtest.NewRig(t, nil), path: filepath.Join(t.TempDir(), "queue.db")}.beside()
}

// beside returns another engine on the same file, as a second process has.
func (r rig) beside() rig {
	backend, err := sqlite.Open(r.Context(), r.path)
	r.Must(err)
	r.Cleanup(func() { r.Must(backend.Close()) })
	return rig{r.Rig, backend.AsyncStore(), backend, r.path}
}

// puts returns a message for each ID, whose command is the ID's first letter.
func puts(wait time.Duration, ids ...string) (list []driver.Envelope) {
	for _, id := range ids {
		msg := message.NewMessage(id, nil)
		msg.Metadata[wire.Command] = id[:1]
		list = append(list, driver.Envelope{Topic: "t", Message: msg, Wait: wait})
	}
	return list
}

func sets(version int64, keys ...string) (list []driver.Record) {
	for _, key := range keys {
		list = append(list, driver.Record{Key: key, Version: version, Keep: time.Hour})
	}
	return list
}

func (r rig) put(wait time.Duration, ids ...string) {
	r.Helper()
	r.Must(r.Commit(r.Context(), driver.Write{Put: puts(wait, ids...)}))
}

func (r rig) exec(statement string) {
	r.Helper()
	_, err := r.backend.DB().ExecContext(r.Context(), statement)
	r.Must(err)
}

// stored returns the IDs in the table, oldest first.
func (r rig) stored() (ids string) {
	r.Helper()
	r.Must(r.backend.DB().QueryRowContext(r.Context(),
		`SELECT coalesce(group_concat(id, ' ' ORDER BY seq), '') FROM asyncgen_messages`).Scan(&ids))
	return ids
}

func (r rig) version(key string) int64 {
	r.Helper()
	record, err := r.Get(r.Context(), key)
	r.Must(err)
	return record.Version
}

func (r rig) subscribe(ctx context.Context, prefetch int, stop <-chan struct{}) <-chan *message.Message {
	r.Helper()
	messages, err := r.backend.Subscribe(driver.WithSubscribeOptions(ctx,
		driver.SubscribeOptions{Prefetch: prefetch, Stop: stop}), "t")
	r.Must(err)
	return messages
}

// claim leases the first row, and returns the settlement that removes it.
func (r rig) claim() *driver.Settlement {
	r.Helper()
	first := driver.Claim{Topic: "t", State: driver.Ready, After: driver.Start(), Limit: 1}
	exchanged, err := r.Exchange(r.Context(), nil, []driver.Claim{first})
	r.Must(err)
	return &driver.Settlement{Lease: exchanged.Claimed[0][0]}
}

// The calls pile up behind a transaction, so that winners and losers share commits.
func TestOfRivalBatchesOneIsWrittenWholeAndTheRestNotAtAll(t *testing.T) {
	const keys, rivals = 10, 4
	r := newRig(t)
	tx, err := r.Begin(t.Context())
	r.Must(err)
	errs := make([]error, keys*rivals)
	var started, done sync.WaitGroup
	started.Add(len(errs))
	for n := range errs {
		done.Go(func() {
			id := fmt.Sprint(n)
			started.Done()
			errs[n] = r.Commit(t.Context(), driver.Write{
				Put: puts(0, id),
				Set: sets(1, id, fmt.Sprint("shared", n%keys)),
			})
		})
	}
	started.Wait()
	tx.Rollback()
	done.Wait()
	stored := strings.Fields(r.stored())
	for n, err := range errs {
		id, won := fmt.Sprint(n), err == nil
		if slices.Contains(stored, id) != won || (r.version(id) == 1) != won ||
			!won && (!errors.Is(err, driver.ErrConflict) || !driver.IsNotSent(err)) {
			t.Errorf("call %d gave %v; its record has version %d, and the messages are %v",
				n, err, r.version(id), stored)
		}
	}
	if len(stored) != keys {
		t.Errorf("%d calls won, for %d keys", len(stored), keys)
	}
}

func TestASettlementNeedsItsLeaseAndItsRecords(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile string
		want      error
		stored    string
		version   int64
	}{
		"it has both":        {`SELECT 1`, nil, "next", 2},
		"the lease is taken": {`UPDATE asyncgen_messages SET token = 7`, driver.ErrLeaseLost, "first", 1},
		"the record changed": {`UPDATE asyncgen_state SET version = 5`, driver.ErrConflict, "first", 5},
		"the record expired": {`UPDATE asyncgen_state SET version = 5, expires = 1`, nil, "next", 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Must(r.Commit(t.Context(), driver.Write{Put: puts(0, "first"), Set: sets(1, "key")}))
			settle := r.claim()
			r.exec(test.meanwhile)
			err := r.Commit(t.Context(), driver.Write{
				Settle: settle,
				Put:    puts(time.Hour, "next"),
				Set:    sets(2, "key"),
			})
			if !errors.Is(err, test.want) || r.stored() != test.stored || r.version("key") != test.version {
				t.Errorf("got %v, the messages %q and the version %d", err, r.stored(), r.version("key"))
			}
		})
	}
}

func TestASettlementInATransactionIsRefused(t *testing.T) {
	r := newRig(t)
	r.put(0, "first")
	settle := r.claim()
	tx, err := r.Begin(t.Context())
	r.Must(err)
	err = r.Commit(driver.WithTx(t.Context(), tx), driver.Write{Settle: settle, Put: puts(time.Hour, "next")})
	r.Must(tx.Commit(t.Context()))
	if !errors.Is(err, driver.ErrSettleInTx) || r.stored() != "first" {
		t.Errorf("got %v, and the messages %q", err, r.stored())
	}
}

func TestOnlyALeaseThatRanOutMarksARedelivery(t *testing.T) {
	r := newRig(t)
	r.put(0, "a")
	expect := func(messages <-chan *message.Message, after, mark string) *message.Message {
		t.Helper()
		msg := backendtest.Receive(t, messages)
		if msg.Metadata[wire.Redelivered] != mark {
			t.Errorf("after %s it has %v", after, msg.Metadata)
		}
		return msg
	}
	ctx, cancel := context.WithCancel(t.Context())
	messages := r.subscribe(ctx, 1, nil)
	expect(messages, "the send", "").Nack()
	expect(messages, "a nack", "")
	cancel()
	backendtest.Receive(t, messages)
	expect(r.subscribe(t.Context(), 1, nil), "a cancel", "")
	r.exec(`UPDATE asyncgen_messages SET due = 1`)
	expect(r.subscribe(t.Context(), 1, nil), "the lease", "true")
}

func TestDelayedRowsHideNoneThatIsDue(t *testing.T) {
	r := newRig(t)
	r.put(time.Hour, "a", "b", "c")
	r.exec(fmt.Sprint(`UPDATE asyncgen_messages SET state = `, int(driver.High)))
	r.put(0, "d", "e")
	got, err := r.Driver().Depth(t.Context(), "t", 3)
	want := driver.Depth{Waiting: 2, Free: 2, Delayed: 3, Cut: true, Oldest: got.Oldest}
	if got != want || err != nil {
		t.Errorf("the depth is %+v, %v", got, err)
	}
}

func TestAStopStoresTheAcksOfWhatWasPrefetched(t *testing.T) {
	r := newRig(t)
	r.put(time.Hour, "late")
	r.put(0, "a", "b", "c", "d", "e")
	stop := make(chan struct{})
	messages := r.subscribe(t.Context(), 2, stop)
	a, b := backendtest.Receive(t, messages), backendtest.Receive(t, messages)
	for limit, want := range map[int]driver.Depth{
		100: {Waiting: 3, Free: 3, Delayed: 1, Running: 2}, 2: {Waiting: 2, Free: 2, Cut: true},
	} {
		got, err := r.Driver().Depth(t.Context(), "t", limit)
		if want.Oldest = got.Oldest; got != want || got.Oldest > time.Hour/2 || err != nil {
			t.Errorf("up to %d, the depth is %+v, %v", limit, got, err)
		}
	}
	close(stop)
	a.Ack()
	b.Ack()
	// A claim may be made before the stop is seen.
	for msg := range messages {
		msg.Nack()
	}
	if got := r.stored(); got != "late c d e" {
		t.Errorf("it left %q", got)
	}
}

func TestAwaitWaitsForAHigherVersion(t *testing.T) {
	r := newRig(t)
	r.Must(r.Commit(t.Context(), driver.Write{Set: sets(1, "key")}))
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if record, err := r.Await(brief, "key", 1); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with no change: %+v, %v", record, err)
	}
	got := make(chan driver.Record, 1)
	go func() {
		record, _ := r.Await(t.Context(), "key", 1)
		got <- record
	}()
	r.Must(r.Commit(t.Context(), driver.Write{Set: sets(2, "key")}))
	if record := backendtest.Receive(t, got); record.Version != 2 {
		t.Errorf("got %+v", record)
	}
}

package sqltest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// own returns a rig whose backend is its store.
func (s site) own(t testing.TB) (*backendtest.Rig, *process) {
	r, p := s.rig(t)
	r.OpenStore, r.Patient = nil, true
	return r, p
}

func aDeletedRowEndsItsTicket(t *testing.T, s site) {
	r, p := s.own(t)
	ticket, err := async.Submit(t.Context(), r.Bus(async.Config{}), testjobs.JobsDoCommand{})
	r.Must(err)
	ended := make(chan error)
	go func() {
		_, err := ticket.Wait(t.Context())
		ended <- err
	}()
	r.Must(p.db.Exec(t.Context(), `DELETE FROM asyncgen_messages`))
	expectError(t, backendtest.Receive(t, ended), "was deleted")
	if status, err := ticket.Status(t.Context()); !errors.Is(err, async.ErrNotFound) {
		t.Errorf("got %+v, %v", status, err)
	}
}

func aRetryKeepsItsRow(t *testing.T, s site) {
	r, p := s.own(t)
	release := make(chan struct{})
	defer close(release)
	record, tries := backendtest.Record(func(ctx context.Context, _ int) error {
		if info, _ := async.InfoFrom(ctx); info.Attempt < 3 {
			return errors.New("not yet")
		}
		<-release
		return nil
	})
	r.Must(r.Producer().Do(t.Context(), 1))
	const query = `SELECT seq FROM asyncgen_messages`
	seq := p.count(r, query)
	r.Worker(async.Config{}, record)
	for range 3 {
		backendtest.Receive(t, tries)
	}
	if now := p.count(r, query); now != seq {
		t.Errorf("the row %d has become %d", seq, now)
	}
}

// An open transaction that has cancelled a running command neither interrupts it nor costs it its lease.
func aCancellationWaitsForItsCommit(t *testing.T, s site) {
	// A worker looks for cancellations several times in this.
	openFor := time.Second
	if testserver.IsLong() {
		s = s.withRealLeases()
		openFor = s.lease * 3 / 2
	}
	r, p := s.own(t)
	causes := make(chan error, 1)
	record, tries := backendtest.Record(func(ctx context.Context, _ int) error {
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return ctx.Err()
	})
	r.Worker(async.Config{}, record)
	other, _ := s.own(t)
	other.Queue = r.Queue
	bus := other.Worker(async.Config{Consume: []string{"heavy"}}, record)
	ticket, err := async.Submit(t.Context(), bus, testjobs.JobsDoCommand{})
	r.Must(err)
	backendtest.Receive(t, tries)
	r.Must(p.db.InTx(t.Context(), func(ctx context.Context) error {
		inTx, err := async.Track[testjobs.JobsDoCommand](t.Context(), r.Bus(async.Config{}), ticket.ID())
		r.Must(errors.Join(err, inTx.Cancel(ctx)))
		time.Sleep(openFor)
		if len(causes) > 0 {
			t.Errorf("before the commit, its context ended with %v", <-causes)
		}
		return nil
	}))
	_, err = ticket.Wait(t.Context())
	if !errors.Is(err, async.ErrCancelled) || !errors.Is(backendtest.Receive(t, causes), async.ErrCancelled) ||
		len(tries) > 0 {
		t.Errorf("got %v, and %d more tries", err, len(tries))
	}
	r.Eventually("its flag is swept", func() bool {
		return p.count(r, `SELECT count(*) FROM asyncgen_cancellations`) == 0
	})
}

func aKilledWorkerDropsOut(t *testing.T, s site) {
	r, p := s.own(t)
	ctx, bus, worker := t.Context(), r.Bus(async.Config{}), s.spawn(r, filepath.Join(t.TempDir(), "journal"))
	listed := func(want int) func() bool {
		return func() bool {
			list, err := bus.Workers(ctx)
			r.Must(err)
			return len(list) == want
		}
	}
	r.Eventually("it is listed", listed(1))
	r.Eventually("it has announced its commands", func() bool { return len(r.Overview(bus).Commands) > 0 })
	worker.Kill()
	r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{}))

	// This stands for a minute's wait.
	record := fmt.Sprintf(`{"id":"killed","queues":["main"],"seen":%q}`,
		time.Now().Add(-time.Minute).Format(time.RFC3339Nano))
	r.Must(p.db.Exec(ctx, `UPDATE asyncgen_state SET value = $1, version = version + 9 WHERE name LIKE '%/worker/%'`,
		[]byte(record)))
	r.Eventually("it has dropped out", listed(0))
	r.Eventually("its queue is a problem", func() bool {
		return strings.Contains(fmt.Sprint(r.Overview(bus).Problems), "no worker")
	})
}

// Beside a broker, a delay waits in the store, unless that refuses.
func delaysFallBackToTheBroker(t *testing.T, s site) {
	r, p := s.rig(t)
	record, tries := backendtest.Record(nil)
	ctx, bus := t.Context(), r.Worker(async.Config{}, record)
	r.Must(
		p.db.Exec(ctx, `ALTER TABLE asyncgen_messages ADD CONSTRAINT refusing CHECK (topic <> '`+r.Queue+`.outbox')`))
	began := time.Now()
	r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{}, async.After(time.Second)))
	if took := backendtest.Receive(t, tries).At.Sub(began); took < time.Second {
		t.Errorf("it ran after %v", took)
	}
}

// Its worker has claimed the command, and gets to it while the transaction that cancels it is open.
func aCancellationBeatsAClaim(t *testing.T, s site) {
	r, p := s.own(t)
	record, tries := backendtest.Record(nil)
	ctx := t.Context()
	bus := r.Worker(async.Config{Queues: map[string]async.QueueConfig{"main": {Rate: 1}, "heavy": {}}}, record)
	r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{}))
	backendtest.Receive(t, tries)
	ticket, err := async.Submit(ctx, bus, testjobs.JobsDoCommand{})
	r.Must(err)
	r.Eventually("it is claimed", func() bool {
		return len(r.Backlog(bus, async.BacklogQuery{ID: ticket.ID(), State: async.StateQueued})) == 0
	})
	var before async.Status[struct{}]
	r.Must(p.db.InTx(ctx, func(ctx context.Context) (err error) {
		if err = ticket.Cancel(ctx); err == nil {
			time.Sleep(1200 * time.Millisecond)
			before, err = ticket.Status(ctx)
		}
		if errors.Is(err, async.ErrFinished) {
			return nil
		}
		return err
	}))
	_, err = ticket.Wait(ctx)
	if before.State == async.StateQueued && (len(tries) > 0 || !errors.Is(err, async.ErrCancelled)) {
		t.Errorf("it was queued at the commit, and then had %d tries and gave %v", len(tries), err)
	}
}

func aTicketIsReadInsideATransaction(t *testing.T, s site) {
	r, p := s.own(t)
	ctx, bus := t.Context(), r.Bus(async.Config{})
	ticket, err := async.Submit(ctx, bus, testjobs.JobsHeavyCommand{})
	r.Must(err)
	// This bus has not heard of that queue.
	if n, err := r.Bus(async.Config{}).Backlog().Cancel(ctx, async.BacklogQuery{Queue: "heavy"}); n != 1 || err != nil {
		t.Errorf("cancelled %d, %v", n, err)
	}
	r.Must(p.db.InTx(ctx, func(ctx context.Context) error {
		again := ticket.Cancel(ctx)
		status, err := ticket.Status(ctx)
		if status.State != async.StateCancelled || !errors.Is(again, async.ErrFinished) {
			t.Errorf("it is %s, and Cancel gave %v", status.State, again)
		}
		return err
	}))
}

// On SQLite, each of these methods in turn has the write lock that the cancellation needs.
func aCancellationPassesTxMethods(t *testing.T, s site) {
	const commands = 40
	r, _ := s.own(t)
	ctx, bus, heavy := t.Context(), r.Bus(async.Config{}), *r
	r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{}, async.After(time.Hour)))
	heavy.Queue += ".heavy"
	for n := range commands {
		heavy.Publish(r.Open(t), fmt.Sprint(n), `{"n":0}`, "async-command", "tx.do")
	}
	record, tries := backendtest.Record(func(ctx context.Context, _ int) error {
		<-ctx.Done()
		return ctx.Err()
	})
	r.AtomicWorker(async.Config{}, record)
	backendtest.Receive(t, tries)
	if n, err := bus.Backlog().Cancel(ctx, async.BacklogQuery{Queue: "*"}); n != commands+1 || err != nil {
		t.Errorf("cancelled %d, %v", n, err)
	}
	r.Eventually("the backlog is empty", func() bool { return len(r.Backlog(bus, async.BacklogQuery{})) == 0 })
}

package backendtest

import (
	"context"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// These tests are about work that must not wait for other work.

// The backlog moves only when a job is let go, and the test lets go fewer than there are.
func callbacksPassTheBacklog(r *Rig) {
	const backlog = 40
	jobs := r.Producer()
	for n := range backlog {
		r.Must(jobs.Do(r.Context(), n))
	}
	proceed, told, bus := make(chan struct{}), make(chan struct{}, backlog), r.Bus(async.Config{Workers: 1})
	defer close(proceed)
	r.Must(errors.Join(
		testjobs.RegisterJobs(bus, testjobs.Func(func(context.Context, int) error {
			<-proceed
			return nil
		})),
		async.OnOutcome(bus, func(context.Context, testjobs.JobsDoCommand, async.Status[struct{}]) error {
			told <- struct{}{}
			return nil
		}),
		bus.Start(r.Context())))
	for ended := range backlog - 1 {
		select {
		case proceed <- struct{}{}:
			// The pauses add up to well over a minute, in which the first callback has only to arrive.
			time.Sleep(time.Duration(ended) * 100 * time.Millisecond)
		case <-told:
			return
		}
	}
	r.Error("no callback has run before the last job")
}

// slow is a tx command on a queue of its own.
type slow struct{}

func (slow) AsyncSpec() async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: "slow", Queue: "slow", Tx: true}
}

// SlowTxStarvesNoOtherQueue fills one queue with tx methods that do not return. The others' methods
// must still get a transaction, and a connection for useDatabase. The pool must have four.
func (r *Rig) SlowTxStarvesNoOtherQueue(useDatabase func(context.Context) error) {
	end, begun := make(chan struct{}), make(chan struct{}, 100)
	defer close(end)
	record, tries := Record(nil)
	use := testjobs.Func(func(ctx context.Context, n int) error {
		return errors.Join(useDatabase(ctx), record(ctx, n))
	})
	bus := r.Bus(async.Config{})
	r.Must(errors.Join(testjobs.RegisterJobs(bus, use), testjobs.RegisterAtomic(bus, use),
		async.Register(bus, end, async.Handle(func(context.Context, slow) error {
			begun <- struct{}{}
			<-end
			return nil
		})), bus.Start(r.Context())))
	for range 20 {
		r.Must(async.Send(r.Context(), bus, slow{}))
	}
	r.Eventually("the slow queue has its share of the pool", func() bool { return len(begun) >= 2 })
	// It would take more in this time.
	time.Sleep(100 * time.Millisecond)
	for _, cmd := range []async.Command[struct{}]{testjobs.AtomicDoCommand{}, testjobs.JobsHeavyCommand{}} {
		r.Must(async.Send(r.Context(), bus, cmd))
		Receive(r, tries)
	}
}

package backendtest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// Then is the job that follows each batch of the tests.
const Then = -7

// Batch returns the ID of a batch that the job [Then] follows.
func (r *Rig) Batch(ctx context.Context, bus *async.Bus, add func(context.Context) error) string {
	r.Helper()
	id, err := bus.Batch(ctx, testjobs.JobsDoCommand{N: Then}, add)
	r.Must(err)
	return id
}

// ExpectProgress fails the test unless a batch has come just so far.
func (r *Rig) ExpectProgress(bus *async.Bus, id string, want async.BatchProgress) {
	r.Helper()
	got, err := bus.BatchProgress(r.Context(), id)
	r.Must(err)
	if got != want {
		r.Errorf("the progress is %+v, want %+v", got, want)
	}
}

// AwaitThen returns how many tries came before the job [Then], which must follow that batch.
func (r *Rig) AwaitThen(tries <-chan Try, id string) (before int) {
	r.Helper()
	for ; ; before++ {
		if try := Receive(r, tries); try.N == Then {
			if try.Batch != id {
				r.Errorf("it followed the batch %q, and not %q", try.Batch, id)
			}
			return before
		}
	}
}

// unreadable has the name of a job, and other arguments.
type unreadable struct{ Unknown int }

func (unreadable) AsyncSpec() async.Spec[struct{}] { return async.Spec[struct{}]{Name: "thrice"} }

func thenFollowsEveryKindOfEnd(r *Rig) {
	ctx, bus := r.Context(), r.Bus(async.Config{})
	jobs := testjobs.NewJobsProducer(bus)
	var ticket *async.Ticket[struct{}]
	id := r.Batch(ctx, bus, func(ctx context.Context) (err error) {
		ticket, err = async.Submit(ctx, bus, testjobs.JobsDoCommand{N: 0})
		return errors.Join(err, jobs.Heavy(ctx, 1), jobs.Thrice(ctx, 2), jobs.Thrice(ctx, 3), jobs.Do(ctx, 4),
			testjobs.NewAtomicProducer(bus).Do(ctx, 5), async.Send(ctx, bus, unreadable{}), jobs.Do(ctx, 6),
			async.SendAll(ctx, bus, Jobs(7, 9), async.After(time.Hour)))
	})
	r.Must(jobs.Do(async.With(ctx, async.After(time.Hour)), 99))
	r.ExpectProgress(bus, id, async.BatchProgress{Total: 10, Pending: 10})
	page, err := bus.Backlog().List(ctx, query{Batch: id})
	r.Must(err)
	if len(page.Entries) != 10 || page.Partial || page.Entries[0].Batch != id {
		r.Errorf("the backlog has %+v", page)
	}
	record, tries := Record(func(ctx context.Context, n int) error {
		switch info, _ := async.InfoFrom(ctx); {
		case info.Batch != id:
			r.Errorf("job %d has the batch %q", n, info.Batch)
		case n == 2:
			return testjobs.ErrDeclined
		case n == 3 && info.Attempt == 3:
			return errors.New("for good")
		case n == 3, n == 4 && info.Attempt == 1:
			return errors.New("not yet")
		case n == 6:
			<-ctx.Done()
			return ctx.Err()
		}
		return nil
	})
	r.AtomicWorker(async.Config{HoldTimeout: time.Millisecond}, record)
	r.AtomicWorker(async.Config{HoldTimeout: time.Millisecond}, record)
	for range 10 {
		Receive(r, tries)
	}
	r.Eventually("the others have ended", func() bool {
		p, err := bus.BatchProgress(ctx, id)
		r.Must(err)
		return p.Pending == 3
	})
	if len(tries) > 0 || r.final(ticket).State != async.StateSucceeded {
		r.Fatalf("%d more have run, or the ticket is wrong", len(tries))
	}
	r.counted(3)(bus.Backlog().Cancel(ctx, query{Batch: id}))
	r.AwaitThen(tries, id)
	r.ExpectProgress(bus, id, async.BatchProgress{Total: 10, Succeeded: 4, Rejected: 1, Dead: 2, Cancelled: 3})

	r.Must(bus.PauseQueue(ctx, async.MainQueue))
	r.counted(2)(bus.DeadLetters().ReplayCommand(ctx, "thrice"))
	r.Must(bus.ResumeQueue(ctx, async.MainQueue))
	r.AwaitDead(bus, 2)
	r.ExpectProgress(bus, id, async.BatchProgress{Total: 10, Succeeded: 4, Rejected: 1, Dead: 2, Cancelled: 3})
	r.counted(1)(bus.Backlog().Count(ctx, query{Command: "do"}))
	if len(tries) != 3 {
		r.Errorf("%d tries followed the replay", len(tries))
	}
}

func aFailedBatchRunsNothing(r *Rig) {
	ctx, bus, undo := r.Context(), r.Bus(async.Config{}), errors.New("undo")
	jobs := testjobs.NewJobsProducer(bus)
	var leaked context.Context
	id, err := bus.Batch(ctx, testjobs.JobsDoCommand{N: Then}, func(ctx context.Context) error {
		leaked = ctx
		_, err := jobs.Ask(ctx, 1)
		r.expectRefusal(err, "cannot be a member")
		r.expectRefusal(testjobs.NewJobsProducer(bus.To("other")).Do(ctx, 2), "same service")
		_, err = bus.Batch(ctx, nil, func(context.Context) error { return nil })
		r.expectRefusal(err, "do not nest")
		_, err = async.Submit(ctx, bus, testjobs.JobsDoCommand{N: 3}, async.Dedupe("key"))
		r.expectRefusal(err, "use Send")
		return errors.Join(jobs.Do(async.With(ctx, async.Dedupe("key")), 4), undo)
	})
	if id != "" || !errors.Is(err, undo) {
		r.Errorf("got %q, %v", id, err)
	}
	r.expectRefusal(jobs.Do(leaked, 5), "has returned")
	_, err = bus.Batch(ctx, nil, func(ctx context.Context) error {
		return errors.Join(
			jobs.Do(async.With(ctx, async.Dedupe("key")), 6),
			jobs.Do(async.With(ctx, async.Dedupe("key")), 7),
		)
	})
	if !errors.Is(err, async.ErrKeyReused) || errors.Is(err, async.ErrMayRun) {
		r.Errorf("with one key for two calls: %v", err)
	}
	if _, err := bus.BatchProgress(ctx, "no\x00such/"); !errors.Is(err, async.ErrNotFound) {
		r.Errorf("an unknown batch: %v", err)
	}
	r.expectEmptyQueue()
}

func anEmptyBatchEndsAtOnce(r *Rig) {
	bus := r.Bus(async.Config{})
	id := r.Batch(r.Context(), bus, func(context.Context) error { return nil })
	r.ExpectProgress(bus, id, async.BatchProgress{})
	r.counted(1)(bus.Backlog().Count(r.Context(), query{Command: "do"}))
	record, tries := Record(nil)
	r.Worker(async.Config{}, record)
	r.AwaitThen(tries, id)
}

func whatIsNoMember(r *Rig) {
	ctx, jobs := r.Context(), r.Producer()
	r.Must(jobs.Do(async.With(ctx, async.Dedupe("old"), async.After(time.Hour)), 1))
	record, tries := Record(func(ctx context.Context, n int) error {
		if n == 2 {
			return jobs.Do(async.With(ctx, async.After(time.Hour)), 4)
		}
		return nil
	})
	bus := r.Worker(async.Config{Inline: []string{"*"}}, record)
	id := r.Batch(ctx, bus, func(ctx context.Context) error {
		fresh := async.With(ctx, async.Dedupe("new"))
		err := errors.Join(
			jobs.Do(async.With(ctx, async.Dedupe("old")), 1),
			jobs.Do(fresh, 2),
			jobs.Do(fresh, 2),
			testjobs.NewJobsProducer(bus).Do(ctx, 3),
		)
		if len(tries) > 0 {
			r.Error("a member ran inline")
		}
		return err
	})
	r.counted(2)(r.AwaitThen(tries, id), nil)
	r.ExpectProgress(bus, id, async.BatchProgress{Total: 2, Succeeded: 2})
}

func membersUnderFlowControl(r *Rig) {
	bus, jobs := r.FlowProducer()
	ctx, starts := r.Context(), r.NewStarts("a1")
	id, err := bus.Batch(ctx, testjobs.FlowOrderedCommand{Key: "then"}, func(ctx context.Context) error {
		return errors.Join(jobs.Ordered(ctx, "a", 1), jobs.Ordered(ctx, "a", 2), jobs.Newest(ctx, "b", 1),
			jobs.Newest(ctx, "b", 2), jobs.Debounced(ctx, "c", 1),
			jobs.Limited(async.With(ctx, async.After(time.Hour)), "d", 1))
	})
	r.Must(err)
	r.FlowWorker(async.Config{}, starts.Run)
	starts.Expect("a1 b1 b2 c1")
	starts.End("a1", async.Permanent(errors.New("broken")))
	r.AwaitDead(bus, 1)
	r.counted(1)(bus.Backlog().Cancel(ctx, query{Batch: id, Command: "limited"}))
	r.Eventually("only the one behind the dead letter is left", func() bool {
		p, err := bus.BatchProgress(ctx, id)
		r.Must(err)
		return p == async.BatchProgress{Total: 6, Pending: 1, Succeeded: 3, Dead: 1, Cancelled: 1}
	})
	r.counted(1)(bus.DeadLetters().ReplayCommand(ctx, "ordered"))
	starts.Expect("a1", "a2", "then0")
	r.ExpectProgress(bus, id, async.BatchProgress{Total: 6, Succeeded: 5, Cancelled: 1})
	starts.ExpectNoMore(bus)
}

// AddLarge sends the jobs from to to-1, of which sixteen are more than a batch keeps in memory.
func AddLarge(ctx context.Context, jobs testjobs.Jobs, from, to int) (err error) {
	for n := from; n < to && err == nil; n++ {
		err = jobs.Text(ctx, n, strings.Repeat("x", 256<<10))
	}
	return err
}

func aLargeBatchIsStaged(r *Rig) {
	record, tries := Record(nil)
	bus := r.Worker(async.Config{}, record)
	id := r.Batch(r.Context(), bus, func(ctx context.Context) error {
		errs := make([]error, 4)
		var adding sync.WaitGroup
		for i := range errs {
			adding.Go(func() { errs[i] = AddLarge(ctx, testjobs.NewJobsProducer(bus), 9*i, 9*i+9) })
		}
		adding.Wait()
		r.counted(0)(bus.Backlog().Count(r.Context(), query{Command: "text"}))
		return errors.Join(errs...)
	})
	r.counted(36)(r.AwaitThen(tries, id), nil)
	r.ExpectProgress(bus, id, async.BatchProgress{Total: 36, Succeeded: 36})
}

func aBatchJoinsATransaction(r *Rig) {
	var ids []string
	for _, verdict := range []error{testjobs.ErrDeclined, nil} {
		r.inMethodTx(func(ctx context.Context, bus *async.Bus) error {
			// With no worker for its queue, it waits for the end of the test.
			id, err := bus.Batch(ctx, nil, func(ctx context.Context) error {
				return async.SendAll(ctx, bus, []testjobs.JobsHeavyCommand{{N: 1}, {N: 2}})
			})
			ids = append(ids, id)
			return errors.Join(
				err,
				async.SendAll(ctx, bus, []testjobs.JobsHeavyCommand{{N: 3}, {N: 4}}, async.After(time.Hour)),
				verdict,
			)
		})
	}
	bus := r.Bus(async.Config{})
	if _, err := bus.BatchProgress(r.Context(), ids[0]); !errors.Is(err, async.ErrNotFound) {
		r.Errorf("after the rollback: %v", err)
	}
	r.ExpectProgress(bus, ids[1], async.BatchProgress{Total: 2, Pending: 2})
	r.counted(4)(r.Bus(async.Config{Queues: map[string]async.QueueConfig{"heavy": {}}}).Backlog().
		Count(r.Context(), query{Command: "heavy"}))
}

func progressExpires(r *Rig) {
	record, tries := Record(nil)
	bus := r.Worker(async.Config{OutcomeRetention: 300 * time.Millisecond}, record)
	id := r.Batch(r.Context(), bus, func(ctx context.Context) error { return async.SendAll(ctx, bus, Jobs(0, 2)) })
	r.AwaitThen(tries, id)
	r.Eventually("the batch is gone", func() bool {
		_, err := bus.BatchProgress(r.Context(), id)
		return errors.Is(err, async.ErrNotFound)
	})
}

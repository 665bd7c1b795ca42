package backendtest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// StoreOf returns an opener of stores, for a backend that is one.
func StoreOf(open Opener) func(testing.TB) async.Store {
	return func(t testing.TB) async.Store { return open(t).(async.Store) }
}

func dedupe(r *Rig) {
	key := func(n int) context.Context { return async.With(r.Context(), async.Dedupe("order\x00"+strconv.Itoa(n))) }
	producers := []testjobs.Jobs{r.Producer(), r.Producer()}
	var wg sync.WaitGroup
	for i := range 100 {
		wg.Go(func() {
			if err := producers[i%2].Do(key(i/10), i/10); err != nil {
				r.Error(err)
			}
		})
	}
	wg.Wait()
	if err := producers[0].Do(key(1), 2); !errors.Is(err, async.ErrKeyReused) || errors.Is(err, async.ErrMayRun) {
		r.Errorf("with other arguments: %v", err)
	}
	if producers[0].Do(async.With(r.Context(), async.Dedupe("")), 1) == nil {
		r.Error("an empty key was accepted")
	}
	_, err := async.Submit(key(1), r.Bus(async.Config{}), testjobs.JobsDoCommand{N: 1})
	if !errors.Is(err, async.ErrKeyReused) {
		r.Errorf("a ticket for a plain send: %v", err)
	}
	// Another command may use the same key.
	r.Must(producers[0].Thrice(key(1), 10))

	record, tries := Record(nil)
	bus := r.Worker(async.Config{}, record)
	seen := map[int]bool{}
	for range 11 {
		seen[Receive(r, tries).N] = true
	}
	r.Must(producers[0].Do(key(1), 1))
	r.Must(bus.Close())
	if len(seen) != 11 || len(tries) > 0 {
		r.Errorf("ran %v, and %d more", seen, len(tries))
	}
	r.expectEmptyQueue()
}

func dedupeExpires(r *Rig) {
	bus := r.Bus(async.Config{DedupeRetention: 300 * time.Millisecond})
	submit := func() string {
		ticket, err := async.Submit(r.Context(), bus, testjobs.JobsDoCommand{N: 1}, async.Dedupe("key"))
		r.Must(err)
		return ticket.ID()
	}
	waiting := submit()
	time.Sleep(400 * time.Millisecond)
	if submit() != waiting {
		r.Error("the key of a command that waits has expired")
	}
	record, _ := Record(nil)
	r.Worker(async.Config{}, record)
	var first string
	var start time.Time
	r.Eventually("its end has freed the key", func() bool {
		start = time.Now()
		first = submit()
		return first != waiting
	})
	r.Eventually("the key is free", func() bool { return submit() != first })
	if took := time.Since(start); took < 300*time.Millisecond {
		r.Errorf("the key was free after %v", took)
	}
}

func deletingFreesTheKey(r *Rig) {
	record, tries := Record(func(context.Context, int) error { return async.Permanent(errors.New("no")) })
	bus := r.Worker(async.Config{}, record)
	for range 2 {
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				if err := async.Send(r.Context(), bus, testjobs.JobsDoCommand{N: 1}, async.Dedupe("key")); err != nil {
					r.Error(err)
				}
			})
		}
		callers.Wait()
		id := Receive(r, tries).ID
		r.AwaitDead(bus, 1)
		r.Must(bus.DeadLetters().Delete(r.Context(), id))
	}
	r.Must(bus.Close())
	r.expectEmptyQueue()
	if len(tries) > 0 {
		r.Errorf("%d repeats ran", len(tries))
	}
}

func dedupedCalls(r *Rig) {
	jobs, bus := r.Producer(), r.Bus(async.Config{})
	keyed := async.With(r.Context(), async.Dedupe("key"))
	// A call that was never started does not use its key up.
	r.Eventually("a call is sent", func() bool {
		ctx, cancel := context.WithTimeout(keyed, 200*time.Millisecond)
		defer cancel()
		_, err := jobs.Ask(ctx, 1)
		return errors.Is(err, async.ErrMayRun)
	})
	record, tries := Record(nil)
	r.Worker(async.Config{}, record)
	var wg sync.WaitGroup
	for range 10 {
		wg.Go(func() {
			if got, err := jobs.Ask(keyed, 1); got != 2 || err != nil {
				r.Errorf("got %d, %v", got, err)
			}
		})
	}
	wg.Wait()
	if len(tries) != 1 {
		r.Errorf("it ran %d times", len(tries))
	}
	if err := async.Send(keyed, bus, testjobs.JobsAskCommand{N: 1}); !errors.Is(err, async.ErrKeyReused) {
		r.Errorf("a send after a call: %v", err)
	}

	first, err := async.Submit(r.Context(), bus, testjobs.JobsAskCommand{N: 2}, async.Dedupe("other"))
	r.Must(err)
	second, err := async.Submit(r.Context(), bus, testjobs.JobsAskCommand{N: 2}, async.Dedupe("other"))
	r.Must(err)
	got, err := jobs.Ask(async.With(r.Context(), async.Dedupe("other")), 2)
	if got != 4 || err != nil || first.ID() != second.ID() || len(tries) != 2 {
		r.Errorf("got %d, %v, with tickets %s and %s, after %d tries", got, err, first.ID(), second.ID(), len(tries))
	}
}

// sendsOnward returns a worker whose tx jobs send the plain job of the negated number, and then call fn.
func (r *Rig) sendsOnward(fn testjobs.Func) (*async.Bus, <-chan Try) {
	var bus atomic.Pointer[async.Bus]
	ready := make(chan struct{})
	record, tries := Record(func(ctx context.Context, n int) error {
		<-ready
		if n < 0 {
			return nil
		}
		if err := async.Send(ctx, bus.Load(), testjobs.JobsDoCommand{N: -n}); err != nil {
			return err
		}
		return fn(ctx, n)
	})
	bus.Store(r.AtomicWorker(async.Config{}, record))
	close(ready)
	return bus.Load(), tries
}

func txCommitsOnce(r *Rig) { r.commitOnce("same\xff") }

func (r *Rig) commitOnce(id string) {
	backend := r.Open(r)
	// The copies arrive together, and one has no ID.
	for range 4 {
		r.Publish(backend, id, `{"n":2}`, "async-command", "tx.do")
	}
	r.Publish(backend, "", `{"n":3}`, "async-command", "tx.do")
	bus, tries := r.sendsOnward(func(context.Context, int) error { return nil })
	seen := map[int]bool{}
	for range 4 {
		seen[Receive(r, tries).N] = true
	}
	r.Publish(backend, id, `{"n":2}`, "async-command", "tx.do")
	r.Must(async.Send(r.Context(), bus, testjobs.JobsDoCommand{N: -9}, async.After(600*time.Millisecond)))
	if try := Receive(r, tries); try.N != -9 || len(seen) != 4 {
		r.Errorf("ran %v, and then %d", seen, try.N)
	}
}

func txRollsBack(r *Rig) {
	bus, tries := r.sendsOnward(func(ctx context.Context, n int) error {
		info, _ := async.InfoFrom(ctx)
		switch {
		case n == 1:
			return fmt.Errorf("card: %w", testjobs.ErrDeclined)
		case n == 2:
			panic("broken")
		case info.Attempt == 1:
			return errors.New("not yet")
		}
		return nil
	})
	for n, want := range map[int]async.State{1: async.StateRejected, 2: async.StateDead, 3: async.StateSucceeded} {
		ticket, err := async.Submit(r.Context(), bus, testjobs.AtomicDoCommand{N: n})
		r.Must(err)
		if status := r.final(ticket); status.State != want || errors.Is(status.Err, testjobs.ErrDeclined) != (n == 1) {
			r.Errorf("job %d ended as %+v", n, status)
		}
	}
	r.Must(async.Send(r.Context(), bus, testjobs.JobsDoCommand{N: -9}, async.After(600*time.Millisecond)))
	runs := map[int]int{}
	for runs[-9] == 0 || runs[-3] == 0 {
		runs[Receive(r, tries).N]++
	}
	if got, want := fmt.Sprint(runs), "map[-9:1 -3:1 1:1 2:3 3:2]"; got != want {
		r.Errorf("ran %s, want %s", got, want)
	}
}

// A second delivery of a call does not run it, and gives the first one's answer.
func txAnswersAgain(r *Rig) {
	for n, want := range map[int]error{2: nil, 3: testjobs.ErrDeclined} {
		answer := make(chan error)
		go func() {
			got, err := testjobs.NewAtomicProducer(r.Bus(async.Config{})).Ask(r.Context(), n)
			if err == nil && got != 2*n {
				err = fmt.Errorf("got %d", got)
			}
			answer <- err
		}()
		// The first delivery's reply goes astray.
		backend, call := r.intercept()
		astray := call.Copy()
		astray.Metadata["async-reply-to"] = r.Queue + ".reply.nobody"
		r.Must(backend.Publish(r.Queue, astray))
		record, tries := Record(func(context.Context, int) error { return want })
		bus := r.AtomicWorker(async.Config{Workers: 1}, record)
		Receive(r, tries)
		// A rejection stands only once it is settled.
		r.Must(bus.Close())
		bus = r.AtomicWorker(async.Config{Workers: 1}, record)
		r.Must(backend.Publish(r.Queue, call))
		if err := Receive(r, answer); !errors.Is(err, want) || len(tries) > 0 {
			r.Errorf("got %v, want %v, after %d more tries", err, want, len(tries))
		}
		r.Must(bus.Close())
	}
}

// intercept takes the next message off the queue, so that a test can deliver it as often as it likes.
func (r *Rig) intercept() (async.Backend, *message.Message) {
	r.Helper()
	backend := r.Open(r)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	messages, err := backend.Subscribe(ctx, r.Queue)
	r.Must(err)
	msg := Receive(r, messages)
	msg.Ack()
	Receive(r, msg.Context().Done())
	cancel()
	Receive(r, messages)
	return backend, msg.Copy()
}

package backendtest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func (r *Rig) final(ticket *async.Ticket[struct{}]) async.Status[struct{}] {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	_, waited := ticket.Wait(ctx)
	status, err := ticket.Status(ctx)
	r.Must(err)
	if fmt.Sprint(waited) != fmt.Sprint(status.Err) || !status.State.Final() {
		r.Fatalf("Wait gave %v, and the status is %+v", waited, status)
	}
	return status
}

func ticketFollowsItsCommand(r *Rig) {
	ctx := r.Context()
	submitted, err := async.Submit(ctx, r.Bus(async.Config{}), testjobs.JobsAskCommand{N: 21})
	r.Must(err)
	ticket, err := async.Track[testjobs.JobsAskCommand](ctx, r.Bus(async.Config{}), submitted.ID())
	r.Must(err)
	await := func(state async.State, attempts int, text string) (status async.Status[int]) {
		r.Helper()
		r.Eventually("it is "+string(state), func() bool {
			status, err = ticket.Status(ctx)
			r.Must(err)
			return status.State == state
		})
		if status.Attempts != attempts || fmt.Sprint(status.Err) != text || status.ID != submitted.ID() ||
			status.Command != (testjobs.JobsAskCommand{N: 21}) ||
			status.SentAt.IsZero() || status.StartedAt.IsZero() != (attempts == 0) ||
			status.FinishedAt.IsZero() == state.Final() {
			r.Errorf("the status is %+v", status)
		}
		return status
	}
	await(async.StateQueued, 0, "<nil>")

	verdicts := make(chan error)
	record, tries := Record(func(context.Context, int) error { return <-verdicts })
	first := r.Worker(async.Config{Workers: 1}, record)
	// A ticket says so from the claim on, and a bus that closes before the method has begun gives the command back.
	a := Receive(r, tries)
	await(async.StateRunning, 1, "<nil>")
	closed := make(chan error)
	go func() { closed <- first.Close() }()
	r.Eventually("the bus is closing", func() bool { return errors.Is(first.Start(ctx), async.ErrClosed) })
	verdicts <- errors.New("line busy")
	r.Must(<-closed)
	if status := await(async.StateRetrying, 1, "line busy"); !status.DueAt.After(status.StartedAt) {
		r.Errorf("the next try is due at %v", status.DueAt)
	}
	r.Worker(async.Config{Workers: 1}, record)
	await(async.StateRunning, 2, "line busy")
	verdicts <- nil
	if got, err := submitted.Wait(ctx); got != 42 || err != nil {
		r.Errorf("got %d, %v", got, err)
	}
	if b := Receive(r, tries); a.Attempt != 1 || b.Attempt != 2 {
		r.Errorf("ran %+v and %+v", a, b)
	}
	if status := await(async.StateSucceeded, 2, "<nil>"); status.Result != 42 {
		r.Errorf("the result is %d", status.Result)
	}
}

func ticketOfADeadLetter(r *Rig) {
	var mended atomic.Bool
	bus := r.Worker(async.Config{}, func(_ context.Context, n int) error {
		if !mended.Load() {
			panic("out of paper")
		}
		return fmt.Errorf("card: %w", &testjobs.LimitError{Limit: n})
	})
	ticket, err := async.Submit(r.Context(), bus, &testjobs.JobsThriceCommand{N: 7})
	r.Must(err)
	status := r.final(ticket)
	remote, _ := errors.AsType[*async.RemoteError](status.Err)
	if status.State != async.StateDead || status.Attempts != 3 || remote == nil ||
		remote.Text != "panic: out of paper" {
		r.Errorf("the status is %+v", status)
	}
	letter, err := bus.DeadLetters().Get(r.Context(), ticket.ID())
	if err != nil || !strings.Contains(letter.Stack, "ticketOfADeadLetter") {
		r.Errorf("the dead letter is %+v, %v", letter, err)
	}
	mended.Store(true)
	r.Must(bus.DeadLetters().Replay(r.Context(), ticket.ID()))
	status = r.final(ticket)
	limit, _ := errors.AsType[*testjobs.LimitError](status.Err)
	if status.State != async.StateRejected || status.Attempts != 1 || limit == nil || limit.Limit != 7 {
		r.Errorf("after the replay the status is %+v", status)
	}
}

func trackRefuses(r *Rig) {
	bus := r.Bus(async.Config{})
	ticket, err := async.Submit(r.Context(), bus, testjobs.JobsDoCommand{N: 1})
	r.Must(err)
	_, err = async.Track[testjobs.JobsAskCommand](r.Context(), bus, ticket.ID())
	if !errors.Is(err, async.ErrNotFound) || !strings.Contains(err.Error(), "another command") {
		r.Errorf("as another command: %v", err)
	}
	missing := func(bus *async.Bus, id string) bool {
		_, err := async.Track[testjobs.JobsDoCommand](r.Context(), bus, id)
		return errors.Is(err, async.ErrNotFound)
	}
	for _, id := range []string{"", "\x00'%\xff", strings.Repeat("x", 1<<20), ticket.ID() + " "} {
		if !missing(bus, id) {
			r.Errorf("%.20q was not refused", id)
		}
	}
	if missing(bus, ticket.ID()) || !missing(bus.To("other"), ticket.ID()) {
		r.Error("the number is not scoped by its queue")
	}
	ctx, cancel := context.WithTimeout(r.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := ticket.Wait(ctx); !errors.Is(err, async.ErrMayRun) || !errors.Is(err, context.DeadlineExceeded) {
		r.Errorf("with no worker: %v", err)
	}
	r.Worker(async.Config{OutcomeRetention: 100 * time.Millisecond}, func(context.Context, int) error { return nil })
	r.Eventually("the outcome has expired", func() bool { return missing(bus, ticket.ID()) })
}

func callbacks(r *Rig) {
	record, tries := Record(func(_ context.Context, n int) error {
		return map[int]error{1: testjobs.ErrDeclined, 2: async.Permanent(errors.New("broken"))}[n%3]
	})
	bus := r.Bus(async.Config{})
	r.Must(errors.Join(testjobs.RegisterJobs(bus, record), testjobs.RegisterAtomic(bus, record)))
	told := make(chan string, 100)
	tell := func(ctx context.Context, n int, status async.Status[int]) error {
		if info, _ := async.InfoFrom(ctx); info.Attempt == 1 {
			return errors.New("the mail server is down")
		}
		told <- fmt.Sprint(n, " ", status.State, " ", status.Result == 2*n, " ",
			errors.Is(status.Err, testjobs.ErrDeclined))
		return nil
	}
	r.Must(errors.Join(
		async.OnOutcome(bus, func(ctx context.Context, c testjobs.JobsAskCommand, s async.Status[int]) error {
			return tell(ctx, c.N, s)
		}),
		async.OnOutcome(bus, func(ctx context.Context, c testjobs.AtomicAskCommand, s async.Status[int]) error {
			return tell(ctx, c.N, s)
		}),
		bus.Start(r.Context())))

	want := map[string]bool{}
	sender := r.Bus(async.Config{})
	for n := 3; n < 21; n++ {
		var cmd async.Command[int] = testjobs.JobsAskCommand{N: n}
		if n >= 12 {
			cmd = testjobs.AtomicAskCommand{N: n}
		}
		waits := n/3%3 == 2
		switch {
		case waits:
			_, _ = async.Call(r.Context(), sender, cmd)
		case n/3%3 == 1:
			r.Must(async.Send(r.Context(), sender, cmd))
		default:
			_, err := async.Submit(r.Context(), sender, cmd)
			r.Must(err)
		}
		want[fmt.Sprint(n, " ", []string{
			"succeeded true false", "rejected true true", fmt.Sprint("dead ", waits, " false"),
		}[n%3])] = true
	}
	for range len(want) {
		got := Receive(r, told)
		if !want[got] {
			r.Errorf("told %q, with %v to come", got, want)
		}
		delete(want, got)
	}
	if len(tries) != 18 {
		r.Errorf("the methods ran %d times", len(tries))
	}
}

package backendtest

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type end = async.Status[struct{}]

// workerWithCallbacks returns a started bus, and the ends of its thrice and tx.do commands.
func (r *Rig) workerWithCallbacks(fn testjobs.Func, ends chan<- end) *async.Bus {
	r.Helper()
	bus := r.Bus(async.Config{})
	r.Must(errors.Join(testjobs.RegisterJobs(bus, fn), testjobs.RegisterAtomic(bus, fn),
		async.OnOutcome(bus, tell[testjobs.JobsThriceCommand](ends)),
		async.OnOutcome(bus, tell[testjobs.AtomicDoCommand](ends)), bus.Start(r.Context())))
	return bus
}

func tell[C async.Command[struct{}]](ends chan<- end) func(context.Context, C, end) error {
	return func(_ context.Context, _ C, status end) error {
		ends <- status
		return nil
	}
}

func cancelledCommandsNeverStart(r *Rig) {
	ctx, operator := r.Context(), r.Bus(async.Config{})
	for n := range 3 {
		r.Must(async.Send(ctx, operator, testjobs.JobsThriceCommand{N: n}, async.After(time.Hour)))
	}
	r.Must(async.Send(ctx, operator, testjobs.JobsDoCommand{N: 9}, async.After(time.Hour)))
	r.counted(3)(operator.Backlog().Cancel(ctx, query{Command: "thrice"}))
	r.counted(0)(operator.Backlog().Cancel(ctx, query{Command: "thrice"}))
	r.counted(1)(operator.Backlog().Count(ctx, query{}))

	// These are due, so a broker has them.
	ticket, err := async.Submit(ctx, operator, testjobs.JobsThriceCommand{N: 3})
	r.Must(errors.Join(err, ticket.Cancel(ctx)))
	other, err := async.Submit(ctx, operator, testjobs.AtomicDoCommand{N: 4})
	r.Must(err)
	r.counted(1)(operator.Backlog().Cancel(ctx, query{ID: other.ID()}))
	status, err := ticket.Status(ctx)
	if status.State != async.StateCancelled || !errors.Is(status.Err, async.ErrCancelled) || err != nil {
		r.Errorf("with no worker, the ticket has %+v, %v", status, err)
	}
	if _, err := other.Wait(ctx); !errors.Is(err, async.ErrCancelled) {
		r.Errorf("with no worker, Wait gave %v", err)
	}
	if err := ticket.Cancel(ctx); !errors.Is(err, async.ErrFinished) {
		r.Errorf("a second Cancel gave %v", err)
	}

	record, tries := Record(nil)
	ends := make(chan end, 10)
	bus := r.workerWithCallbacks(record, ends)
	for range 5 {
		status := Receive(r, ends)
		if status.State != async.StateCancelled || !errors.Is(status.Err, async.ErrCancelled) || status.Attempts != 0 {
			r.Errorf("a callback got %+v", status)
		}
	}
	r.AwaitDead(bus, 0)
	r.Must(bus.Close())
	if len(tries)+len(ends) > 0 {
		r.Errorf("%d tries, and %d more callbacks", len(tries), len(ends))
	}
}

func cancellingWhatRuns(r *Rig) {
	ctx, operator, causes, ends := r.Context(), r.Bus(async.Config{}), make(chan error), make(chan end, 10)
	returns := []error{
		errors.New("interrupted"), nil, testjobs.ErrDeclined, async.Snooze(0),
		async.Permanent(errors.New("interrupted")),
	}
	record, tries := Record(func(ctx context.Context, n int) error {
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return returns[n]
	})
	r.workerWithCallbacks(record, ends)
	for n, want := range []async.State{
		async.StateCancelled, async.StateSucceeded, async.StateRejected, async.StateCancelled, async.StateCancelled,
	} {
		ticket, err := async.Submit(ctx, operator, testjobs.JobsThriceCommand{N: n})
		r.Must(err)
		Receive(r, tries)
		r.Must(errors.Join(ticket.Cancel(ctx), ticket.Cancel(ctx)))
		if status, err := ticket.Status(ctx); status.State != async.StateRunning || err != nil {
			r.Errorf("before it returns, it is %s, %v", status.State, err)
		}
		if cause := Receive(r, causes); !errors.Is(cause, async.ErrCancelled) {
			r.Errorf("the cause is %v", cause)
		}
		told, status := Receive(r, ends), r.final(ticket)
		if status.State != want || told.State != want || status.Attempts != 1 {
			r.Errorf("after %v, the ticket has %+v and the callback %s", returns[n], status, told.State)
		}
	}
	if r.brokered() {
		return
	}
	// On SQLite, a tx method has the only write lock until it returns.
	answer := make(chan error)
	go func() {
		_, err := async.Call(ctx, operator, testjobs.AtomicAskCommand{})
		answer <- err
	}()
	id := Receive(r, tries).ID
	go func() { <-causes }()
	r.counted(1)(operator.Backlog().Cancel(ctx, query{ID: id}))
	if err := Receive(r, answer); !errors.Is(err, async.ErrCancelled) || errors.Is(err, async.ErrMayRun) {
		r.Errorf("its caller got %v", err)
	}
}

// The method fails for good before its worker can have heard of the cancellation.
func aCancellationComesBeforeADeath(r *Rig) {
	release := make(chan struct{})
	record, tries := Record(func(context.Context, int) error {
		<-release
		return async.Permanent(errors.New("broken"))
	})
	logger, lines := LogLines()
	bus := r.Worker(async.Config{Logger: logger}, record)
	ticket, err := async.Submit(r.Context(), bus, testjobs.JobsDoCommand{})
	r.Must(err)
	Receive(r, tries)
	err = ticket.Cancel(r.Context())
	close(release)
	r.Must(err)
	status, line := r.final(ticket), Receive(r, lines)
	if status.State != async.StateCancelled || !strings.Contains(line, "command cancelled") {
		r.Errorf("it is %s, and the log has %s", status.State, line)
	}
}

func cancellingFreesTheKey(r *Rig) {
	ctx, bus := async.With(r.Context(), async.Dedupe("export"), async.After(time.Hour)), r.Bus(async.Config{})
	again := func() {
		r.Must(async.Send(ctx, bus, testjobs.JobsThriceCommand{}))
		r.Must(async.Send(ctx, bus, testjobs.JobsThriceCommand{}))
		r.counted(1)(bus.Backlog().Cancel(ctx, query{Command: "thrice"}))
	}
	again()
	again()
	ends := make(chan end, 3)
	r.workerWithCallbacks(func(context.Context, int) error { return nil }, ends)
	Receive(r, ends)
	Receive(r, ends)
	again()
}

func steeringJoinsATransaction(r *Rig) {
	ctx, bus := r.Context(), (*async.Bus)(nil)
	var ticket *async.Ticket[struct{}]
	started := make(chan struct{})
	bus = r.AtomicWorker(async.Config{}, func(ctx context.Context, n int) error {
		<-started
		r.Must(ticket.Cancel(ctx))
		r.counted(1)(bus.Backlog().Cancel(ctx, query{Command: "do"}))
		// The key is free within the transaction.
		r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{N: n}, async.After(time.Hour), async.Dedupe("key")))
		r.counted(1)(bus.Backlog().RunAt(ctx, query{Queue: "heavy"}, time.Now().Add(48*time.Hour)))
		if n == 1 {
			return testjobs.ErrDeclined
		}
		return nil
	})
	ticket, err := async.Submit(ctx, bus, testjobs.JobsThriceCommand{}, async.After(time.Hour))
	r.Must(errors.Join(err, async.Send(ctx, bus, testjobs.JobsHeavyCommand{}, async.After(time.Hour)),
		async.Send(ctx, bus, testjobs.JobsDoCommand{}, async.After(time.Hour), async.Dedupe("key"))))
	close(started)
	for i, committed := range []bool{false, true} {
		steering, err := async.Submit(ctx, bus, testjobs.AtomicDoCommand{N: i + 1})
		r.Must(err)
		r.final(steering)
		status, err := ticket.Status(ctx)
		r.Must(err)
		do, heavy := r.Backlog(bus, query{Command: "do"}), r.Backlog(bus, query{Queue: "heavy"})
		if (status.State == async.StateCancelled) != committed || len(do) != 1 ||
			(string(do[0].Payload) == `{"n":2}`) != committed ||
			(time.Until(heavy[0].DueAt) > 2*time.Hour) != committed {
			r.Errorf("with a commit %t: the ticket is %s, and the backlog has %+v and %+v",
				committed, status.State, do, heavy)
		}
	}
}

// cancellationsRace cancels each command at about the time of its claim, of a retry, or of its success.
func cancellationsRace(r *Rig) {
	const commands, callers = 240, 8
	ctx, operator, ends := r.Context(), r.Bus(async.Config{}), make(chan end, 2*commands)
	var mu sync.Mutex
	runs, successes := map[int]int{}, map[int]int{}
	method := func(ctx context.Context, n int) error {
		info, _ := async.InfoFrom(ctx)
		mu.Lock()
		defer mu.Unlock()
		runs[n]++
		if info.Attempt <= n%3 {
			return async.RetryAfter(errors.New("not yet"), time.Duration(n%2)*5*time.Millisecond)
		}
		successes[n]++
		return nil
	}
	workers := []*async.Bus{r.workerWithCallbacks(method, ends), r.workerWithCallbacks(method, ends)}
	tickets, seen := make([]*async.Ticket[struct{}], commands), make([]end, commands)
	var calls sync.WaitGroup
	for caller := range callers {
		calls.Go(func() {
			random := rand.New(rand.NewPCG(uint64(caller), 0))
			for n := caller; n < commands; n += callers {
				cmd := []async.Command[struct{}]{
					testjobs.JobsThriceCommand{N: n},
					testjobs.AtomicDoCommand{N: n},
				}[n/callers%2]
				ticket, err := async.Submit(ctx, operator, cmd)
				if err != nil {
					r.Error(err)
					return
				}
				time.Sleep(time.Duration(random.Int64N(int64(100 * time.Microsecond << random.IntN(11)))))
				if err := ticket.Cancel(ctx); err != nil && !errors.Is(err, async.ErrFinished) {
					r.Error(err)
				}
				tickets[n] = ticket
				seen[n], _ = ticket.Status(ctx)
			}
		})
	}
	calls.Wait()
	if r.Failed() {
		return
	}
	told := map[string]async.State{}
	for range commands {
		status := Receive(r, ends)
		told[status.ID] = status.State
	}
	r.Must(errors.Join(workers[0].Close(), workers[1].Close()))
	if len(told) != commands || len(ends) > 0 {
		r.Errorf("%d commands had %d callbacks", len(told), commands+len(ends))
	}
	states := map[async.State]int{}
	for n, ticket := range tickets {
		status := r.final(ticket)
		// A cancellation may keep a tx method's nil from being committed.
		plain, succeeded := n/callers%2 == 0, status.State == async.StateSucceeded
		states[status.State]++
		if told[ticket.ID()] != status.State || seen[n].State.Final() && seen[n].State != status.State ||
			!succeeded && status.State != async.StateCancelled || successes[n] > 1 ||
			(succeeded || plain) && succeeded != (successes[n] == 1) {
			r.Errorf("%d is %s, was %s, and its callback says %s, after %d tries with %d successes",
				n, status.State, seen[n].State, told[ticket.ID()], runs[n], successes[n])
		}
	}
	r.Log(states)
}

package backendtest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func workersShare(r *Rig) {
	const calls = 200
	jobs := r.Producer()
	for n := range calls {
		r.Must(jobs.Do(r.Context(), n))
	}
	// Neither worker finishes a job until both have one.
	var busy sync.WaitGroup
	busy.Add(2)
	record, tries := Record(nil)
	var buses []*async.Bus
	for range 2 {
		arrive := sync.OnceFunc(busy.Done)
		buses = append(buses, r.Worker(async.Config{Workers: 4}, func(ctx context.Context, n int) error {
			arrive()
			busy.Wait()
			return record(ctx, n)
		}))
	}
	seen := map[int]bool{}
	for range calls {
		seen[Receive(r, tries).N] = true
	}
	for _, bus := range buses {
		r.Must(bus.Close())
	}
	if len(seen) != calls || len(tries) > 0 {
		r.Fatalf("%d of %d ran, and %d more tries", len(seen), calls, len(tries))
	}
	r.expectEmptyQueue()
}

// expectEmptyQueue checks that a new worker gets only a new job, which is delayed so that it comes last.
func (r *Rig) expectEmptyQueue() {
	r.Helper()
	record, tries := Record(nil)
	bus := r.Worker(async.Config{}, record)
	r.Must(async.Send(r.Context(), bus, testjobs.JobsDoCommand{N: -1}, async.After(600*time.Millisecond)))
	if try := Receive(r, tries); try.N != -1 {
		r.Errorf("job %d ran again", try.N)
	}
}

// RunSlowJobOnce checks that a job which takes longer than the backend's lease runs once, beside an idle worker.
func (r *Rig) RunSlowJobOnce(takes time.Duration) {
	done := make(chan struct{}, 100)
	record, tries := Record(func(context.Context, int) error {
		time.Sleep(takes)
		done <- struct{}{}
		return nil
	})
	r.Worker(async.Config{}, record)
	r.Worker(async.Config{}, record)
	r.Must(r.Producer().Do(r.Context(), 1))
	Receive(r, done)
	if len(tries) != 1 {
		r.Errorf("it started %d times", len(tries))
	}
}

func workersAreBounded(r *Rig) {
	release := make(chan struct{})
	var running, heavy atomic.Int32
	record, tries := Record(func(_ context.Context, n int) error {
		counter, limit := &running, int32(3)
		if n < 0 {
			counter, limit = &heavy, 1
		}
		if counter.Add(1) > limit {
			r.Errorf("more than %d jobs run at once", limit)
		}
		<-release
		counter.Add(-1)
		return nil
	})
	r.Worker(async.Config{Workers: 3, Queues: map[string]async.QueueConfig{"heavy": {Workers: 1}}}, record)
	jobs := r.Producer()
	for n := range 10 {
		r.Must(errors.Join(jobs.Do(r.Context(), n), jobs.Heavy(r.Context(), -1-n)))
	}
	for i := range 20 {
		if i == 4 {
			close(release)
		}
		Receive(r, tries)
	}
}

// deadMessages subscribes to the dead letters, which works with no shelf too.
func (r *Rig) deadMessages() func() *message.Message {
	messages, err := r.Open(r).Subscribe(r.Context(), r.Queue+".dead")
	r.Must(err)
	return func() *message.Message {
		r.Helper()
		msg := Receive(r, messages)
		msg.Ack()
		return msg
	}
}

func retriesEndAsADeadLetter(r *Rig) {
	nextDead := r.deadMessages()
	record, tries := Record(func(context.Context, int) error { return errors.New("out of paper") })
	r.Worker(async.Config{}, record)
	r.Publish(r.Open(r), "", `{"n":7}`, "async-command", "thrice", "trace", "abc")
	dead := nextDead()
	for attempt := 1; attempt <= 3; attempt++ {
		try := Receive(r, tries)
		if try.Attempt != attempt || try.MaxAttempts != 3 || try.ID != dead.UUID || try.ID == "" {
			r.Errorf("try %d is %+v, and the dead letter's ID %q", attempt, try, dead.UUID)
		}
	}
	md := dead.Metadata
	if len(tries) > 0 || string(dead.Payload) != `{"n":7}` || md["trace"] != "abc" ||
		md["async-dead-error"] != "out of paper" {
		r.Errorf("%d more tries; dead letter %s %v", len(tries), dead.Payload, md)
	}
}

func delaysAreNeverEarly(r *Rig) {
	jobs := r.Producer()
	start := time.Now()
	delays := []time.Duration{365 * 24 * time.Hour, 2500 * time.Millisecond, 700 * time.Millisecond, time.Millisecond}
	for n, d := range delays {
		r.Must(jobs.Do(async.With(r.Context(), async.At(start.Add(d))), n))
	}
	record, tries := Record(nil)
	// A new worker takes each, so that the rest have to survive a restart.
	for range len(delays) - 1 {
		bus := r.Worker(async.Config{Workers: 1}, record)
		if try := Receive(r, tries); try.At.Before(start.Add(delays[try.N])) || try.Attempt != 1 {
			r.Errorf("the job delayed by %v ran after %v, as attempt %d", delays[try.N], try.At.Sub(start), try.Attempt)
		}
		r.Must(bus.Close())
	}
}

func closeDrains(r *Rig) {
	finish := make(chan struct{})
	record, tries := Record(func(ctx context.Context, _ int) error {
		<-finish
		return ctx.Err()
	})
	bus := r.Worker(async.Config{Workers: 2}, record)
	jobs := r.Producer()
	for n := range 6 {
		r.Must(jobs.Do(r.Context(), n))
	}
	seen := map[int]bool{Receive(r, tries).N: true, Receive(r, tries).N: true}
	closed := make(chan error)
	go func() { closed <- bus.Close() }()
	r.Eventually("the bus is closing", func() bool { return errors.Is(bus.Start(r.Context()), async.ErrClosed) })
	close(finish)
	r.Must(Receive(r, closed))
	if len(tries) > 0 {
		r.Fatal("a job started during the drain")
	}
	next := r.Worker(async.Config{}, record)
	for range 4 {
		try := Receive(r, tries)
		if seen[try.N] || try.Attempt != 1 {
			r.Errorf("after the restart: %+v", try)
		}
		seen[try.N] = true
	}
	r.Must(next.Close())
	r.expectEmptyQueue()
}

// The restarts outnumber both the attempts and the crashes that a command is allowed.
func closeGivesUp(r *Rig) {
	record, tries := Record(func(ctx context.Context, _ int) error {
		<-ctx.Done()
		return ctx.Err()
	})
	r.Must(r.Producer().Thrice(r.Context(), 1))
	for range 12 {
		bus := r.Worker(async.Config{Workers: 1, DrainTimeout: 10 * time.Millisecond}, record)
		try := Receive(r, tries)
		err := bus.Close()
		if try.Attempt != 1 || err == nil || !strings.Contains(err.Error(), "thrice") ||
			!strings.Contains(err.Error(), try.ID) {
			r.Fatalf("attempt %d; Close: %v", try.Attempt, err)
		}
	}
}

func badMessagesStallNothing(r *Rig) {
	nextDead := r.deadMessages()
	record, tries := Record(nil)
	r.Worker(async.Config{Workers: 1}, record)
	backend := r.Open(r)
	for _, bad := range [][]string{
		{`{"n":1}`},
		{`{"n":1`, "async-command", "do"},
		{`{"n":1}{}`, "async-command", "do"},
		{"", "async-command", "do"},
		{"\x00\xff\xfe", "async-command", "nobody"},
		{"{\"text\":\"\xff\"}", "async-command", "text"},
		{strings.Repeat(`{"n":`, 20000), "async-command", "do"},
		{`{"n":1}`, "async-command", "do", "async-attempt", "-3"},
		{`{"n":1}`, "async-command", "do", "async-due", "soon"},
		{`{"n":1}`, "async-command", "do", "async-reply-to", r.Queue},
		{`{"n":1}`, "async-command", "do", "padding", strings.Repeat("x", 60<<10)},
	} {
		r.Publish(backend, "id", bad[0], bad[1:]...)
		if dead := nextDead(); string(dead.Payload) != bad[0] || dead.Metadata["async-dead-reason"] != "malformed" {
			r.Errorf("%.40q became %.40q, %v", bad, dead.Payload, dead.Metadata)
		}
	}
	r.Publish(backend, "", "\uFEFF\r\n { \"n\" : 5 }\r\n", "async-command", "did")
	if try := Receive(r, tries); try.N != 5 || try.Command != "do" {
		r.Errorf("got %+v", try)
	}
}

// newerDo is "do" as a later release has it, and newcomer a command that it adds.
type (
	newerDo struct {
		N     int     `json:"n"`
		Extra *string `json:"extra"`
	}
	newcomer struct{}
)

func (newerDo) AsyncSpec() async.Spec[struct{}]  { return async.Spec[struct{}]{Name: "do"} }
func (newcomer) AsyncSpec() async.Spec[struct{}] { return async.Spec[struct{}]{Name: "newcomer"} }

func rollingDeploy(r *Rig) {
	logger, lines := LogLines()
	record, tries := Record(nil)
	old := r.Worker(async.Config{Logger: logger}, record)
	newer := r.Bus(async.Config{})
	r.Must(errors.Join(
		async.Send(r.Context(), newer, newerDo{1, new("gift")}),
		async.Send(r.Context(), newer, newcomer{}),
	))
	for held := ""; !strings.Contains(held, "command=do") || !strings.Contains(held, "command=newcomer"); {
		held += Receive(r, lines)
	}
	r.Must(r.Producer().Do(r.Context(), 2))
	if try := Receive(r, tries); try.N != 2 {
		r.Fatalf("the old worker ran %+v", try)
	}
	r.Must(old.Close())

	r.Must(async.Register(newer, r,
		async.Handle(func(ctx context.Context, cmd newerDo) error { return record(ctx, len(*cmd.Extra)) }),
		async.Handle(func(ctx context.Context, _ newcomer) error { return record(ctx, 10) })))
	r.Must(newer.Start(r.Context()))
	if a, b := Receive(r, tries), Receive(r, tries); a.N+b.N != 14 || a.Attempt+b.Attempt != 2 {
		r.Errorf("the new worker ran %+v and %+v", a, b)
	}
}

func watermillContract(r *Rig) {
	backend := r.Open(r)
	const payload = "\x00\xffbytes"
	r.Publish(backend, "id", payload, "key", "v\x00\xff")
	subscribe := func() (<-chan *message.Message, context.CancelFunc) {
		ctx, cancel := context.WithCancel(r.Context())
		messages, err := backend.Subscribe(ctx, r.Queue)
		r.Must(err)
		return messages, cancel
	}
	messages, cancel := subscribe()
	Receive(r, messages).Nack()
	abandoned := Receive(r, messages)
	cancel()
	if Receive(r, messages) != nil {
		r.Error("the channel stayed open")
	}
	Receive(r, abandoned.Context().Done())

	messages, cancel = subscribe()
	defer cancel()
	msg := Receive(r, messages)
	if msg.UUID != "id" || string(msg.Payload) != payload || msg.Metadata["key"] != "v\x00\xff" {
		r.Errorf("got %q %q %q", msg.UUID, msg.Payload, msg.Metadata)
	}
	msg.Ack()
	Receive(r, msg.Context().Done())
}

package backendtest

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// Jobs returns the plain jobs from to to-1.
func Jobs(from, to int) (list []testjobs.JobsDoCommand) {
	for n := from; n < to; n++ {
		list = append(list, testjobs.JobsDoCommand{N: n})
	}
	return list
}

func sendAllKeepsItsOrder(r *Rig) {
	const n = 150
	record, tries := Record(nil)
	// There is one process, since several would share the work of an outbox.
	bus := r.Worker(async.Config{Workers: 1, SendTimeout: patience}, record)
	r.Must(errors.Join(async.SendAll(r.Context(), bus, Jobs(0, n)), async.SendAll(r.Context(), bus, Jobs(0, 0))))
	// A foreign backend may have no order to keep.
	ordered, seen := declares(r.Open(r), "Leases"), map[int]bool{}
	for want := range n {
		got := Receive(r, tries).N
		if ordered && got != want || seen[got] {
			r.Fatalf("job %d ran, where %d was next", got, want)
		}
		seen[got] = true
	}
}

func sendAllTakesOptions(r *Rig) {
	ctx, bus := r.Context(), r.Bus(async.Config{})
	var sequence []async.Command[struct{}]
	for n := range 3 {
		sequence = append(sequence, testjobs.FlowOrderedCommand{Key: "a", N: n},
			testjobs.FlowNewestCommand{Key: "b", N: n})
	}
	r.Must(errors.Join(async.SendAll(ctx, bus, sequence, async.Priority(async.PriorityLow)),
		async.SendAll(ctx, bus, Jobs(1, 3), async.Priority(async.PriorityHigh)),
		async.SendAll(async.With(ctx, async.After(time.Hour)), bus, Jobs(3, 5))))
	starts := r.NewStarts()
	r.FlowWorker(async.Config{Workers: 1}, starts.Run)
	starts.Expect("plain1", "plain2")
	var ordered []string
	for range 4 {
		if name := Receive(r, starts.started); name != "b2" {
			ordered = append(ordered, name)
		}
	}
	if got := strings.Join(ordered, " "); got != "a0 a1 a2" {
		r.Errorf("ran %s", got)
	}
	r.counted(2)(bus.Backlog().RunAt(ctx, query{Command: "do"}, time.Now()))
	starts.Expect("plain3 plain4")
	starts.ExpectNoMore(bus)
}

type measurement struct{ Value float64 }

func (measurement) AsyncSpec() async.Spec[struct{}] { return async.Spec[struct{}]{Name: "do"} }

func oneBadElementFailsAll(r *Rig) {
	ctx, bus := r.Context(), r.Bus(async.Config{MaxPayload: 100})
	for _, bad := range []async.Command[struct{}]{
		nil,
		measurement{math.NaN()},
		testjobs.JobsTextCommand{Text: strings.Repeat("x", 100)},
	} {
		r.expectRefusal(async.SendAll(ctx, bus, []async.Command[struct{}]{
			testjobs.JobsDoCommand{}, testjobs.JobsDoCommand{}, bad,
		}), "at index 2")
	}
	r.expectRefusal(async.SendAll(ctx, bus, Jobs(0, 2), async.Dedupe("key")), "Dedupe")
	r.expectEmptyQueue()
}

func (r *Rig) expectRefusal(err error, part string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || errors.Is(err, async.ErrMayRun) {
		r.Errorf("got %v, want a refusal with %q", err, part)
	}
}

// inMethodTx calls fn inside a transaction of the store, which commits if it returns nil.
func (r *Rig) inMethodTx(fn func(context.Context, *async.Bus) error) {
	r.Helper()
	bus := r.Bus(async.Config{})
	r.Must(errors.Join(
		testjobs.RegisterAtomic(bus, testjobs.Func(func(ctx context.Context, _ int) error { return fn(ctx, bus) })),
		bus.Start(r.Context()),
	))
	if _, err := testjobs.NewAtomicProducer(bus).Ask(r.Context(), 0); !errors.Is(err, testjobs.ErrDeclined) {
		r.Must(err)
	}
	r.Must(bus.Close())
}

package backendtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type shopperKey struct{}

func withShopper(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, shopperKey{}, name)
}

func shoppers() async.Config {
	return async.Config{ContextValues: []async.ContextValue{{
		Name: "shopper", Set: withShopper,
		Get: func(ctx context.Context) (string, bool) {
			name, ok := ctx.Value(shopperKey{}).(string)
			return name, ok
		},
	}}}
}

// awaiting logs the parcels of n signals, or that none has come.
func awaiting(l *trail, timeout time.Duration) Plan {
	return func(ctx context.Context, _ *Shop, key string, n int) error {
		for i := range n {
			parcel, err := AwaitPacked(ctx, key, timeout)
			if errors.Is(err, async.ErrNoSignal) {
				parcel, err = "none", nil
			}
			if err = cmp.Or(err, l.step(ctx, fmt.Sprint(key, i, " ", parcel))); err != nil {
				return err
			}
		}
		return nil
	}
}

func theOldestSignalIsTakenOnce(r *Rig) {
	ctx, l := r.Context(), new(trail)
	s := r.ShopWorker(shoppers(), awaiting(l, 500*time.Millisecond), l.task(nil))
	once := async.With(ctx, async.Dedupe("first"))
	r.Must(errors.Join(
		s.Packed(withShopper(ctx, "other"), "a", "foreign"),
		s.Packed(async.With(ctx, async.After(time.Hour)), "a", "late"), s.Packed(once, "a", "first"),
		s.Packed(once, "a", "first"),
	))
	second, err := async.Submit(ctx, s.Bus, testjobs.EventsPackedCommand{Key: "a", Parcel: "second"})
	r.Must(err)
	r.AwaitWaiting(s.Bus, query{Command: "packed", Key: "a"}, "a workflow that awaits it", 3)

	r.awaitState(r.Launch(s, "a", 3), async.StateSucceeded)
	_, err = second.Wait(ctx)
	r.Must(err)
	_, err = s.Bus.Backlog().RunAt(ctx, query{Command: "packed"}, time.Now())
	r.Must(err)
	r.awaitState(r.Launch(s, "a", 1), async.StateSucceeded)
	r.counted(1)(s.Bus.Backlog().Cancel(ctx, query{Command: "packed"}))
	r.expectTrail(s, l, "a0 first", "a1 second", "a2 none", "a0 late")
	r.History(s.Bus, async.HistoryQuery{Command: "packed", State: async.StateSucceeded}, 3)
}

func signalsWakeAsManyWorkflows(r *Rig) {
	const workflows = 6
	l := new(trail)
	s := r.ShopWorker(async.Config{}, awaiting(l, time.Hour), l.task(nil))
	var want []string
	for range workflows {
		r.awaitSteps(s, r.Launch(s, "a", 1), 1)
	}
	for n := range workflows {
		parcel := fmt.Sprint("p", n)
		want = append(want, "a0 "+parcel)
		if n%2 == 0 {
			r.Must(s.Packed(r.Context(), "a", parcel))
		} else {
			r.Publish(r.Open(r), "", `{"key": "a", "parcel": "`+parcel+`"}`, "async-command", "packed")
		}
	}
	r.expectTrail(s, l, want...)
}

// No worker runs at the deadline.
func aSignalStoredInTimeBeatsTheTimeout(r *Rig) {
	const timeout = 2 * time.Second
	ctx, l := r.Context(), new(trail)
	s := r.ShopWorker(async.Config{}, awaiting(l, timeout), l.task(nil))
	began := time.Now()
	for _, key := range []string{"a", "b", "c"} {
		r.Launch(s, key, 1)
	}
	r.Eventually("they wait", func() bool {
		n, err := s.Bus.Backlog().Count(ctx, query{State: async.StateWaiting})
		r.Must(err)
		return n == 3 || time.Since(began) > timeout
	})
	r.Must(s.Bus.Close())

	s = NewShop(r.Bus(async.Config{}))
	r.Must(errors.Join(s.Packed(async.With(ctx, async.After(2*timeout)), "a", "too late"),
		s.Packed(async.With(ctx, async.After(10*time.Millisecond)), "a", "ours")))
	foreign := "b0 theirs"
	if r.OpenStore == nil {
		r.Publish(r.Open(r), "", `{"key": "b", "parcel": "theirs"}`, "async-command", "packed")
	} else {
		// What waits in a broker is not stored.
		foreign = "b0 none"
	}
	if time.Since(began) > timeout {
		r.Log("the machine was too slow to send in time, so this shows nothing")
		return
	}
	time.Sleep(timeout + 100*time.Millisecond)
	r.Must(s.Packed(ctx, "c", "late"))

	s = r.ShopWorker(async.Config{}, awaiting(l, timeout), l.task(nil))
	r.Eventually("they have ended", func() bool { return len(l.all()) == 3 })
	r.counted(2)(s.Bus.Backlog().Cancel(ctx, query{Command: "packed"}))
	r.expectTrail(s, l, "a0 ours", foreign, "c0 none")
}

package async_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// withCallbacks starts a worker of the next build, which has callbacks.
func withCallbacks(r *rig, fn testjobs.Func) (*async.Bus, <-chan async.Status[int]) {
	bus, told := r.Bus(async.Config{Workers: 1}), make(chan async.Status[int], 100)
	r.Must(errors.Join(testjobs.RegisterJobs(bus, fn), testjobs.RegisterAtomic(bus, fn)))
	r.Must(errors.Join(
		async.OnOutcome(bus, func(_ context.Context, _ testjobs.JobsAskCommand, s async.Status[int]) error {
			told <- s
			return nil
		}),
		async.OnOutcome(bus, func(_ context.Context, _ testjobs.AtomicAskCommand, s async.Status[int]) error {
			told <- s
			return nil
		}),
		bus.Start(r.Context())))
	return bus, told
}

func TestACallbackIsQueuedWhereverItsCommandEnds(t *testing.T) {
	for name, olderStartsFirst := range map[string]bool{"a deploy": true, "an older worker that restarts": false} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				const each = 10
				ranOnOlder := make(chan int, 2*each)
				startOlder := func() {
					r.AtomicWorker(async.Config{}, func(_ context.Context, n int) error {
						ranOnOlder <- n
						return nil
					})
				}
				if olderStartsFirst {
					startOlder()
				}
				_, told := withCallbacks(r, func(context.Context, int) error { time.Sleep(time.Second); return nil })
				if !olderStartsFirst {
					startOlder()
				}
				sender := r.Bus(async.Config{})
				for range each {
					r.Must(errors.Join(
						async.Send(r.Context(), sender, testjobs.JobsAskCommand{N: 21}),
						async.Send(r.Context(), sender, testjobs.AtomicAskCommand{N: 21}),
					))
				}
				time.Sleep(time.Minute)
				if len(ranOnOlder) == 0 || len(told) != 2*each {
					t.Fatalf("%d commands ran on the older worker, and %d of %d callbacks ran",
						len(ranOnOlder), len(told), 2*each)
				}
				for range 2 * each {
					if s := <-told; s.State != async.StateSucceeded || s.Result != 42 {
						t.Errorf("the callback got %+v", s)
					}
				}
			})
		})
	}
}

func TestACallbackThatIsAddedWhileItsWorkerDrainsGetsTheResult(t *testing.T) {
	inMemory(t, func(r *rig) {
		older := r.AtomicWorker(async.Config{DrainTimeout: time.Hour}, func(context.Context, int) error {
			time.Sleep(time.Minute)
			return nil
		})
		r.Must(errors.Join(
			async.Send(r.Context(), older, testjobs.JobsAskCommand{N: 1}),
			async.Send(r.Context(), older, testjobs.AtomicAskCommand{N: 1}),
		))
		synctest.Wait()
		go func() { _ = older.Close() }()
		synctest.Wait()
		_, told := withCallbacks(r, succeed)
		time.Sleep(5 * time.Minute)
		if len(told) != 2 || (<-told).Result != 2 || (<-told).Result != 2 {
			t.Error("a callback is missing, or its result is")
		}
	})
}

func TestNoCallbackIsQueuedOnceItsLastWorkerHasStopped(t *testing.T) {
	inMemory(t, func(r *rig) {
		older := r.Worker(async.Config{}, succeed)
		newer, _ := withCallbacks(r, succeed)
		r.Must(newer.Close())
		time.Sleep(3 * time.Second)
		r.Must(async.Send(r.Context(), older, testjobs.JobsAskCommand{N: 1}))
		synctest.Wait()
		if left, err := older.Backlog().Count(r.Context(), async.BacklogQuery{}); left != 0 || err != nil {
			t.Errorf("%d commands wait: %v", left, err)
		}
	})
}

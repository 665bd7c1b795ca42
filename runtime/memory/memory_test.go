package memory_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func shared(t testing.TB, opts ...memory.Option) backendtest.Opener {
	backend := memory.New(opts...)
	t.Cleanup(func() { _ = backend.Close() })
	return func(testing.TB) async.Backend { return backend }
}

func TestAFullQueueMakesACallWait(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := backendtest.NewRig(t, shared(t, memory.WithCapacity(1)))
		jobs := r.Producer()
		r.Must(jobs.Do(t.Context(), 1))
		r.Must(jobs.Do(async.With(t.Context(), async.After(time.Hour)), 2))

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for ctx, want := range map[context.Context]time.Duration{t.Context(): 10 * time.Second, ctx: 0} {
			start := time.Now()
			if deadline, ok := ctx.Deadline(); ok {
				want = time.Until(deadline)
			}
			err := jobs.Do(ctx, 3)
			if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, async.ErrMayRun) ||
				time.Since(start) != want {
				t.Errorf("after %v, want %v: %v", time.Since(start), want, err)
			}
		}

		sent := make(chan error)
		go func() { sent <- jobs.Do(t.Context(), 4) }()
		synctest.Wait()
		record, tries := backendtest.Record(nil)
		r.Worker(async.Config{Workers: 1}, record)
		r.Must(<-sent)
		if a, b, c := <-tries, <-tries, <-tries; a.N != 1 || b.N != 4 || c.N != 2 {
			t.Errorf("ran %d, %d and %d", a.N, b.N, c.N)
		}
	})
}

func TestWorkersPassTheBound(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := backendtest.NewRig(t, shared(t, memory.WithCapacity(1)))
		jobs := r.Producer()
		// Each job fails once, and then sends two more, down to 63 in all.
		record, tries := backendtest.Record(func(ctx context.Context, n int) error {
			if info, _ := async.InfoFrom(ctx); info.Attempt == 1 {
				return async.RetryAfter(testjobs.ErrDeclined, 0)
			}
			if n == 0 {
				return nil
			}
			return errors.Join(jobs.Do(ctx, n-1), jobs.Do(ctx, n-1))
		})
		r.Worker(async.Config{Workers: 1}, record)
		r.Must(jobs.Do(t.Context(), 5))
		synctest.Wait()
		if len(tries) != 2*63 {
			t.Errorf("%d tries ran without waiting", len(tries))
		}
	})
}

func BenchmarkBesideFailures(b *testing.B) {
	backendtest.BenchmarkBesideFailures(b, shared(b), 500_000)
}

func BenchmarkLateness(b *testing.B) { backendtest.BenchmarkLateness(b, shared(b)) }

// The rules are tested on this backend in fake time. In real time, its goroutines meet in more orders.
func TestInRealTime(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	queue := shared(t)(t)
	pair := func(testing.TB) async.Backend { return async.FromWatermill(queue, queue, async.Competing()) }
	t.Run("Alone", func(t *testing.T) { backendtest.RunContract(t, shared(t), nil) })
	t.Run("BesideAPair", func(t *testing.T) { backendtest.RunContract(t, pair, backendtest.StoreOf(shared(t))) })
}

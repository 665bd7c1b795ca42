package async_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// tapping passes a copy of each message that is tried to fn.
func tapping(fn func(*message.Message)) async.Config {
	return async.Config{Middleware: []message.HandlerMiddleware{func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			fn(msg.Copy())
			return next(msg)
		}
	}}}
}

func TestAProcessHasOneReplySubscription(t *testing.T) {
	inMemory(t, func(r *rig) {
		var addresses sync.Map
		r.Worker(tapping(func(msg *message.Message) { addresses.Store(msg.Metadata[wire.ReplyTo], true) }), succeed)
		jobs := r.Producer()
		var calls sync.WaitGroup
		for n := range 1000 {
			calls.Go(func() {
				if got, err := jobs.Ask(r.Context(), n); got != 2*n || err != nil {
					r.Errorf("Ask(%d) = %d, %v", n, got, err)
				}
			})
		}
		calls.Wait()
		count := 0
		for range addresses.Range {
			count++
		}
		if count != 1 {
			r.Errorf("%d reply addresses", count)
		}
	})
}

func TestALateOrDuplicateReplyHarmsNothing(t *testing.T) {
	inMemory(t, func(r *rig) {
		fn, tries := backendtest.Record(taking(time.Second))
		r.Worker(tapping(func(msg *message.Message) {
			// Each call comes twice, and the copy ignores its deadline.
			if msg.Metadata["copy"] == "" {
				msg.Metadata["copy"] = "true"
				delete(msg.Metadata, wire.Deadline)
				r.Must(r.Open(r).Publish(r.Queue, msg))
			}
		}), fn)
		jobs := r.Producer()
		ctx, cancel := context.WithTimeout(r.Context(), time.Second/2)
		defer cancel()
		if _, err := jobs.Ask(ctx, 1); !errors.Is(err, async.ErrMayRun) {
			r.Errorf("the impatient call gave %v", err)
		}
		for n := 2; n <= 4; n++ {
			if got, err := jobs.Ask(r.Context(), n); got != 2*n || err != nil {
				r.Errorf("Ask(%d) = %d, %v", n, got, err)
			}
		}
		synctest.Wait()
		if len(tries) != 8 {
			r.Errorf("%d tries", len(tries))
		}
	})
}

func TestADedupedCallFromAMethodRunsOnceWithNoSecondWorker(t *testing.T) {
	inMemory(t, func(r *rig) {
		var jobs testjobs.Jobs
		fn, tries := backendtest.Record(func(ctx context.Context, n int) error {
			if n == 21 {
				return nil
			}
			if got, err := jobs.Ask(async.With(ctx, async.Dedupe("once")), 21); got != 42 || err != nil {
				r.Errorf("got %d, %v", got, err)
			}
			return nil
		})
		bus := r.Worker(async.Config{Workers: 1}, fn)
		jobs = testjobs.NewJobsProducer(bus)
		r.Must(errors.Join(jobs.Do(r.Context(), 1), jobs.Do(r.Context(), 2)))
		time.Sleep(time.Hour)
		if len(tries) != 3 || len(deadLetters(r, bus)) != 0 {
			r.Errorf("%d tries", len(tries))
		}
	})
}

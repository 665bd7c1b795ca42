package async_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// stored names what a memory backend holds that has a text in its name.
func stored(r *rig, text string) []string {
	all := r.Open(r).(async.Store).AsyncStore().(*memq.Store).Contents()
	return slices.DeleteFunc(all, func(name string) bool { return !strings.Contains(name, text) })
}

func TestWhatHasEndedLeavesOnlyItsHistory(t *testing.T) {
	inMemory(t, func(r *rig) {
		ctx := r.Context()
		bus, jobs := r.FlowProducer()
		for n := range 10 {
			r.Must(errors.Join(jobs.OrderedTx(ctx, "a", n), jobs.Newest(ctx, "a", n), jobs.Limited(ctx, "a", n)))
		}
		_, err := async.Submit(ctx, bus, testjobs.FlowOrderedTxCommand{Key: "a"})
		r.Must(errors.Join(err, bus.Close()))
		worker := r.FlowWorker(async.Config{HistoryRetention: 48 * time.Hour}, lasting(time.Second))
		time.Sleep(time.Minute)
		r.Must(worker.Close())
		for _, step := range []struct {
			after   time.Duration
			history int
		}{{30 * time.Hour, 31}, {30 * time.Hour, 1}, {30 * 24 * time.Hour, 0}} {
			time.Sleep(step.after)
			history, all := len(stored(r, "history ")), stored(r, "")
			// The service's controls stay.
			if history != step.history || len(all) != history+1 {
				r.Errorf("where the history should have %d, the store has %q", step.history, all)
			}
		}
	})
}

func TestTheHistoryKeepsToItsLimitAndKeepsEachTicket(t *testing.T) {
	for name, test := range map[string]struct {
		cfg  async.Config
		want int
	}{
		"a limit": {async.Config{HistoryLimit: 10}, 11},
		"none":    {async.Config{HistoryRetention: -1}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				bus := r.Worker(test.cfg, succeed)
				ticket, err := async.Submit(r.Context(), bus, testjobs.JobsDoCommand{})
				r.Must(errors.Join(err, async.SendAll(r.Context(), bus, backendtest.Jobs(0, 100))))
				time.Sleep(time.Minute)
				_, err = ticket.Wait(r.Context())
				if history := len(stored(r, "history ")); history != test.want || err != nil {
					r.Errorf("the history has %d, and the ticket gave %v", history, err)
				}
			})
		})
	}
}

func TestAFollowerFindsItsBatchHoweverLateItRuns(t *testing.T) {
	inMemory(t, func(r *rig) {
		ctx, cfg := r.Context(), async.Config{OutcomeRetention: time.Minute, Consume: []string{"main"}}
		bus := r.Worker(cfg, succeed)
		id, err := bus.Batch(ctx, testjobs.JobsHeavyCommand{}, func(ctx context.Context) error {
			return async.SendAll(ctx, bus, backendtest.Jobs(0, 2))
		})
		r.Must(err)
		time.Sleep(time.Hour)
		found := make(chan async.BatchProgress, 1)
		cfg.Consume = nil
		r.Worker(cfg, func(ctx context.Context, _ int) error {
			progress, err := bus.BatchProgress(ctx, id)
			found <- progress
			return err
		})
		if got := <-found; got != (async.BatchProgress{Total: 2, Succeeded: 2}) {
			r.Errorf("it found %+v", got)
		}
		time.Sleep(2 * time.Hour)
		if left := stored(r, id); len(left) > 0 {
			r.Errorf("the batch has left %q", left)
		}
	})
}

func TestBatchesThatOnlyWaitHaveNothingToDo(t *testing.T) {
	const batches = 200
	inMemory(t, func(r *rig) {
		ctx := r.Context()
		bus := r.Worker(async.Config{}, succeed)
		for range batches {
			r.Batch(ctx, bus, func(ctx context.Context) error {
				return errors.Join(
					async.Send(ctx, bus, testjobs.JobsDoCommand{}),
					async.Send(ctx, bus, testjobs.JobsDoCommand{}, async.After(time.Hour)),
				)
			})
		}
		time.Sleep(time.Minute)
		if rows := stored(r, "row "); len(rows) != batches {
			r.Errorf("%d members wait, and there are %d rows, such as %s", batches, len(rows), rows[0])
		}
	})
}

func TestAProcessLeavesAloneATimerThatOnlyAnotherHas(t *testing.T) {
	inMemory(t, func(r *rig) {
		logger, logged := backendtest.LogLines()
		fn, tries := backendtest.Record(nil)
		r.Ticker(async.Config{}, fn)
		for range 3 {
			r.Worker(async.Config{Logger: logger}, succeed)
		}
		sleepUntil(5.5)
		expectTicks(r, tries, "1 2 3 4 5")
		if len(logged) > 0 {
			r.Errorf("another logged %s", <-logged)
		}
	})
}

func TestOfDuplicatesFromABrokerTheLastSentRuns(t *testing.T) {
	besideAStore(t, func(r *rig) {
		record, starts := recording(nil)
		r.FlowWorker(async.Config{}, record)
		sent := time.Now()
		for _, edit := range []string{"2", "3", "1"} {
			at := sent.Add(time.Duration(edit[0]) * time.Microsecond).Format(time.RFC3339Nano)
			r.Publish(r.Open(r), edit, `{"key":"a","n":`+edit+`}`, wire.Command, "debounced", wire.Sent, at)
			time.Sleep(time.Second)
		}
		time.Sleep(time.Hour)
		if got := starts(); len(got) != 1 || got[0].n != 3 {
			r.Errorf("these have started: %v", got)
		}
	})
}

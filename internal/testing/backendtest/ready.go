package backendtest

import (
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func (r *Rig) expectReady(bus *async.Bus, want int) {
	r.Helper()
	var got *report.Count
	defer func() {
		if r.Failed() {
			r.Logf("it is %v", got)
		}
	}()
	r.Eventually(fmt.Sprint(want, " are ready"), func() bool {
		got = r.Overview(bus).Queues[0].Ready
		if got == nil {
			// A pair cannot tell what it has.
			return want <= 1 && r.brokered()
		}
		return got.N == want && (!got.AtLeast || r.brokered())
	})
}

// The limit is 2 for each key, and the other command has a burst of 2.
func readyIsWhatCouldStart(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a0", "limited0", "limited1")
	r.Must(r.FlowWorker(async.Config{}, starts.Run).Close())
	sender := r.Bus(async.Config{})
	jobs, bulk := testjobs.NewFlowProducer(sender), testjobs.NewBulkProducer(sender)
	for n := range 20 {
		r.Must(errors.Join(jobs.Ordered(ctx, "a", n), jobs.Limited(ctx, "limited", n)))
	}
	r.Must(jobs.Ordered(async.With(ctx, async.After(time.Hour)), "later", 0))
	r.expectReady(sender, 1+2)

	worker := r.FlowWorker(async.Config{Workers: 3}, starts.Run)
	starts.Expect("a0 limited0 limited1")
	r.Must(errors.Join(jobs.Ordered(ctx, "a", 20), jobs.Limited(ctx, "limited", 20)))
	r.expectReady(sender, 0)
	for n := range 5 {
		r.Must(errors.Join(jobs.Both(ctx, "rated", n), jobs.High(ctx, "free", n), jobs.Ordered(ctx, "b", n)))
	}
	r.expectReady(sender, 2+5+1)
	r.Must(sender.PauseQueue(ctx, "*"))
	r.expectReady(sender, 0)
	_, err := sender.Backlog().Cancel(ctx, query{Queue: "*"})
	r.Must(err)
	for _, name := range []string{"a0", "limited0", "limited1"} {
		starts.End(name, nil)
	}
	r.expectNoRows(sender)
	r.Must(errors.Join(worker.Close(), sender.ResumeQueue(ctx, "*")))

	gatherer, _ := r.bulkBus(async.Config{}, new(trail).runs(nil))
	for n := range 9 {
		r.Must(bulk.Few(ctx, "a", n))
	}
	r.expectReady(gatherer, 3)
}

func aCancelledCommandNeedsAWorker(r *Rig) {
	ctx, sender := r.Context(), r.Bus(async.Config{})
	for n := range 3 {
		r.Must(testjobs.NewFlowProducer(sender).Ordered(async.With(ctx, async.After(time.Hour)), "a", n))
	}
	r.expectReady(sender, 0)
	r.counted(3)(sender.Backlog().Cancel(ctx, query{Queue: "*"}))
	r.expectReady(sender, 1)
}

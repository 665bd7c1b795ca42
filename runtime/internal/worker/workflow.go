package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// This file has what differs for a workflow, and for a signal.

// steps is the number that the command has recorded.
func (j *job) steps() int {
	if j.flight != nil && j.flight.isRead {
		return j.flight.Steps()
	}
	return wire.Count(j.msg.Metadata, wire.Steps)
}

// flight is a workflow's run. isRead says that it has all of its journal.
type flight struct {
	*workflow.Run
	isRead bool
}

// beginWorkflow gives the delivery of a workflow its run. One that was in a crash may have steps that its row does not
// tell of.
func (c *Consumer) beginWorkflow(d *delivery) {
	c.runner.Workflows.Begins(d.msg.Metadata)
	if d.isWorkflow && !d.erased {
		isNew := d.steps() == 0 && !d.mayHaveCrashed()
		d.flight = &flight{Run: c.runner.Workflows.NewRun(d.route, d.lease), isRead: isNew}
	}
}

// readJournal gathers a workflow's steps.
func (c *Consumer) readJournal(d *delivery) {
	if err := c.read(d, d.flight.Load); err != nil {
		d.lookUpError = guard.Text(err)
		return
	}
	d.flight.isRead = true
	d.countSteps()
}

// countSteps writes their number into a workflow's metadata. Its attempts and its crashes count from its last step.
func (d *delivery) countSteps() {
	md := d.msg.Metadata
	if d.steps() > wire.Count(md, wire.Steps) {
		for _, key := range []string{wire.Snoozes, wire.Redeliveries, wire.LastError} {
			delete(md, key)
		}
		wire.SetCount(md, wire.Attempt, 1)
		d.head.Attempt = 1
		d.head.Snoozes = 0
		d.head.Redeliveries = 0
	}
	wire.SetCount(md, wire.Steps, d.steps())
}

// takeCancellation has a workflow that has steps run on after its cancellation, so that it can compensate.
func (d *delivery) takeCancellation() {
	if d.cancelled && !d.erased && d.isWorkflow && d.steps() > 0 {
		d.cancelled = false
		d.msg.Metadata[wire.Cancelling] = "true"
	}
}

// runWorkflow calls the method of a workflow, inside the middleware. That is shown no error if it is put aside.
func (t *try) runWorkflow(ctx context.Context, payload []byte) error {
	yield := func() (resume func()) { return t.runner.Yield(t) }
	end := t.job.flight.Do(ctx, yield, func(ctx context.Context) error { return t.callMethod(ctx, payload) })
	switch {
	case end.Aside != nil:
		return t.note(result{kind: putAside, aside: end.Aside})
	case end.Diverged != "":
		return t.note(notRun(diverged, errors.New(end.Diverged)))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.givesUp = end.GivesUp
	return end.Err
}

// aside is the fate of a workflow that waits, or that was stopped.
func (f *facts) aside() fate {
	a, next := f.result.aside, wire.Successor(f.msg)
	md := next.Metadata
	for _, key := range []string{wire.Due, wire.Redeliveries, wire.HeldSince, wire.WaitsFor} {
		delete(md, key)
	}
	if a.Trouble != nil {
		return f.requeue(next, a.Wait, command.LogLine{
			Level: slog.LevelError,
			Text:  "async: workflow put aside, and will run again",
			Error: guard.Text(a.Trouble),
		})
	}
	if md[wire.Cancelling] != "" && !f.row.Cancelling {
		// The cancellation may have come after its last step, and nothing would tell it again.
		return f.stay(next, "", 0)
	}
	if a.Key != "" {
		md[wire.WaitsFor] = a.For
		delete(md, wire.Accepts)
	}
	return f.stay(next, a.Key, a.Wait)
}

// stay leaves a row in the store with a wait key, until it is woken or a wait is over.
func (f *facts) stay(next *message.Message, waitKey string, wait time.Duration) fate {
	if next.Metadata[wire.Sent] == "" {
		// A search for the rows that no worker has read need not pass it from now on.
		wire.SetTime(next.Metadata, wire.Sent, time.UnixMicro(f.row.Sent))
	}
	w := f.put(next)
	w.Put[0].WaitKey = waitKey
	w.Put[0].Wait = wait
	return fate{write: w}
}

// park finds out how a signal is to stay.
func (c *Consumer) park(d *delivery) {
	d.leaveWorker()
	var keys command.Keys
	if err := guard.Isolate(func() (err error) {
		keys, err = d.route.Keys(d.arguments)
		return err
	}); err != nil {
		d.result = undecodable(err)
		return
	}
	if err := c.read(d, func(ctx context.Context) error {
		parking, err := c.runner.Workflows.Park(ctx, &d.route.Spec, d.lease, keys.Signal)
		d.parking = &parking
		return err
	}); err != nil {
		d.lookUpError = guard.Text(err)
	}
}

// parked is the fate of a signal.
func (f *facts) parked() fate {
	if f.parking.Expired {
		return f.expire()
	}
	next := wire.Successor(f.msg)
	delete(next.Metadata, wire.Redeliveries)
	delete(next.Metadata, wire.HeldSince)
	parked := f.stay(next, f.parking.WaitKey, f.parking.Wait)
	parked.write.Wake = f.parking.Wake
	return parked
}

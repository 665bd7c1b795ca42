// Package reminders has a worker look at a schedule or a batch when its time has come.
// A reminder is a row of the store, so no process reads what is not due.
package reminders

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// atOnce reminders share their commits.
	atOnce = 256
	// A reminder whose record is locked comes again after half the time that it is late, within these bounds.
	minLockedWait, maxLockedWait = 250 * time.Millisecond, 15 * time.Second
	// grace is how long the reminders in hand get once the bus closes, and failurePause follows a failure.
	grace, failurePause = 2 * time.Second, time.Second
	activity            = "look at batches and schedules"
)

// Envelope returns the reminder of a schedule or a batch. kind is [wire.Scheduled] or [wire.Batch].
func Envelope(service, id, kind, name string, due time.Time) driver.Envelope {
	return driver.Envelope{Topic: wire.RemindersTopic(service), Message: wire.Reminder(id, kind, name, due), Own: true}
}

// Reminded is what a kind of reminder is for.
type Reminded interface {
	// Remind returns what to commit together with the reminder's removal. It is called again after a conflict.
	Remind(ctx context.Context, reminder *message.Message) (driver.Write, error)
}

// Runner takes the reminders of one service.
type Runner struct {
	Service string
	Store   driver.Store
	// Records commits, and Control is flow control, through which a test steps.
	Records            records.Store
	Control            scheduler.Control
	Batches, Schedules Reminded
	Now                func() time.Time
	Outage             *outage.Log
	// Closing ends the runner.
	Closing context.Context

	// working ends a grace after that.
	working context.Context
}

// Run returns after Closing. It calls begun once it is watching the store.
func (r *Runner) Run(begun func()) {
	working, cancel := context.WithCancel(context.Background())
	defer cancel()
	r.working = working
	defer context.AfterFunc(r.Closing, func() {
		driver.Sleep(grace, working.Done())
		cancel()
	})()
	s, err := scheduler.Open(scheduler.Config{
		Store: r.Store, Topic: wire.RemindersTopic(r.Service), States: []driver.State{driver.Ready},
		Slots: scheduler.NewSlots(atOnce), Receiver: r, Control: r.Control, Fetching: r.Closing, Subscribed: working,
	})
	begun()
	// That fails only on a store that is closed.
	if err == nil {
		s.Run()
	}
}

// Receive implements [scheduler.Receiver].
func (r *Runner) Receive(d *scheduler.Delivery) {
	d.Go(func() {
		switch err := r.remind(d.Lease); {
		case err == nil:
			r.Outage.Worked(activity)
			return
		case !errors.Is(err, driver.ErrLeaseLost) && r.Closing.Err() == nil:
			r.Outage.Failed(activity, err)
			driver.Sleep(failurePause, r.Closing.Done())
		}
		d.Finish(false)
	})
}

func (r *Runner) remind(lease *driver.Lease) error {
	ctx, cancel := context.WithTimeout(driver.Unbounded(r.working), r.Records.Timeout)
	defer cancel()
	msg, reminded := lease.Message, r.Schedules
	if msg.Metadata[wire.Batch] != "" {
		reminded = r.Batches
	}
	for {
		w, err := reminded.Remind(ctx, msg)
		if err == nil {
			w.Settle = &driver.Settlement{Lease: lease}
			w.Impatient = true
			err = r.Records.Commit(ctx, w)
		}
		if errors.Is(err, driver.ErrLocked) {
			// Waiting here would take the place of a reminder that can be dealt with.
			wait := min(max(r.Now().Sub(wire.DueTime(msg.Metadata))/2, minLockedWait), maxLockedWait)
			next := &driver.Envelope{Topic: lease.Row.Topic, Message: msg, Wait: wait}
			return r.Store.Commit(ctx, driver.Write{Settle: &driver.Settlement{Lease: lease, Next: next}})
		}
		if !errors.Is(err, driver.ErrConflict) || ctx.Err() != nil {
			return err
		}
	}
}

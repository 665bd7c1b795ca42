package scheduler

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Delivery is a leased row in the hands of a receiver, which calls Done in the end.
// If it has a worker, the receiver releases that.
type Delivery struct {
	Start
	scheduler *Scheduler
	// left says that Leave has been called, ending that Settle has, and settled that the lease has been ended.
	left, ending, settled bool
	// finished is closed by Done, where a test waits for that.
	finished chan struct{}
}

func (s *Scheduler) deliver(start Start) *Delivery {
	d := &Delivery{Start: start, scheduler: s}
	s.mu.Lock()
	s.inHand++
	if s.direct {
		d.finished = make(chan struct{})
	}
	s.mu.Unlock()
	if start.unwanted {
		d.Go(func() { d.Finish(false) })
	} else {
		s.cfg.Receiver.Receive(d)
	}
	return d
}

// Go calls fn in a goroutine of its own, and then releases the delivery's worker and calls Done.
func (d *Delivery) Go(fn func()) {
	slots := d.scheduler.cfg.Slots
	if !d.HasWorker {
		slots.Overdraw()
	}
	go func() {
		defer d.Done()
		defer slots.Release()
		fn()
	}()
}

// Leave says that the command no longer needs a worker, and only has to be settled.
func (d *Delivery) Leave() {
	if d.left {
		return
	}
	d.left = true
	s := d.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	*d.leavingCount()++
}

func (d *Delivery) leavingCount() *int {
	if d.Lease.Row.Gather != "" && !d.HasWorker {
		return &d.scheduler.leavingFollowers
	}
	return &d.scheduler.leaving
}

// Done ends the delivery. A lease that was not settled is left to run out, which counts as a crash.
func (d *Delivery) Done() {
	if !d.settled {
		d.Lease.Keeper.Drop()
	}
	s := d.scheduler
	s.mu.Lock()
	s.inHand--
	wasFull := s.unsettled() >= maxPerTurn
	if d.left {
		*d.leavingCount()--
	}
	if d.ending {
		s.ending--
	}
	wake := wasFull || s.inHand == 0 || !d.ending && s.inHand == s.ending
	s.mu.Unlock()
	if d.finished != nil {
		close(d.finished)
	}
	if wake {
		s.Wake()
	}
}

// settling is a settlement that waits for a turn.
type settling struct {
	write  driver.Write
	result chan error
	// notBefore and pause are set once its row or its key has been found locked.
	notBefore time.Time
	pause     time.Duration
	// abandoned says that its caller has timed out, and may settle again. No later turn is to take this one too.
	abandoned bool
}

func (p *settling) postpone() {
	p.pause = min(max(2*p.pause, lockedPause), maxReturn/5)
	p.notBefore = time.Now().Add(driver.Jitter(p.pause, driver.Chance(p.write.Settle.Lease.Row.ID, time.Now())))
}

// Settle commits a write that ends the delivery's lease, which it fills in.
func (d *Delivery) Settle(ctx context.Context, w driver.Write) error {
	s := d.scheduler
	w.Settle.Lease = d.Lease
	err := errDirect
	// The many calls of a run are removed beside the turns, so that the next run is claimed meanwhile.
	if s.isKeyed(w) || w.OnlyRemoves() && d.Lease.Row.Gather == "" {
		err = d.settleInTurn(ctx, w)
	}
	if errors.Is(err, errDirect) {
		s.mu.Lock()
		d.noteEnding()
		s.mu.Unlock()
		err = s.settleAlone(ctx, w)
	}
	d.settled = d.settled || err == nil
	return err
}

// noteEnding is called with the scheduler's mutex held.
func (d *Delivery) noteEnding() {
	if d.ending {
		return
	}
	d.ending = true
	s := d.scheduler
	s.ending++
	if s.ending == s.inHand {
		s.Wake()
	}
}

func (d *Delivery) settleInTurn(ctx context.Context, w driver.Write) error {
	s := d.scheduler
	p := &settling{write: w, result: make(chan error, 1)}
	s.mu.Lock()
	if s.direct {
		s.mu.Unlock()
		return errDirect
	}
	s.pending = append(s.pending, p)
	d.noteEnding()
	late := s.whenLate()
	s.mu.Unlock()
	s.Wake()
	// Nearly every settlement is quick, and so never arms the timer of its context.
	select {
	case err := <-p.result:
		return err
	case <-late:
	}
	select {
	case err := <-p.result:
		return err
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p.abandoned = true
	s.pending = slices.DeleteFunc(s.pending, func(other *settling) bool { return other == p })
	return ctx.Err()
}

// whenLate returns a channel that closes when the next turn's settlements have waited for long.
// It is called with the mutex held.
func (s *Scheduler) whenLate() <-chan struct{} {
	if s.late == nil {
		late := make(chan struct{})
		time.AfterFunc(maxReturn, func() { close(late) })
		s.late = late
	}
	return s.late
}

func (s *Scheduler) settleAlone(ctx context.Context, w driver.Write) error {
	if !s.isKeyed(w) {
		return s.cfg.Store.Commit(ctx, w)
	}
	outcome, err := Settle(ctx, s.cfg.Control, w)
	s.visitNow(ctx, outcome)
	return err
}

// Settle has flow control end one lease, outside any scheduler. It waits for a key that another round has.
func Settle(ctx context.Context, control Control, w driver.Write) (Outcome, error) {
	request := Request{Topic: w.Settle.Lease.Row.Topic, Settle: []driver.Write{w}}
	for p := (settling{write: w}); ; {
		outcome, err := control.Decide(ctx, request)
		if err == nil {
			err = outcome.Settled[0]
		}
		p.postpone()
		if !errors.Is(err, driver.ErrLocked) || !driver.Sleep(time.Until(p.notBefore), ctx.Done()) {
			return outcome, err
		}
	}
}

package scheduler

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// lastSettlement bounds a settlement after its subscription has ended.
const lastSettlement = 3 * time.Second

// Subscribe is Watermill's Subscribe for a store. Subscriptions to one topic compete.
// An ack removes a row and leaves no history, and a nack gives it back.
func Subscribe(ctx context.Context, store driver.Store, topic string) (<-chan *message.Message, error) {
	options := driver.SubscribeOptionsFrom(ctx)
	queue, state := driver.Locate(topic)
	fetching, stop := context.WithCancel(context.Background())
	owning := driver.OtherRows
	if state == driver.Dead {
		owning = driver.AnyRows
	}
	slots := NewSlots(options.Prefetch)
	sub := &subscription{out: make(chan *message.Message, options.Prefetch)}
	s, err := Open(Config{
		Store: store, Topic: queue, States: []driver.State{state}, Owning: owning, Slots: slots,
		Receiver: sub, Fetching: fetching, Subscribed: ctx,
	})
	if err != nil {
		stop()
		return nil, err
	}
	go func() {
		defer stop()
		select {
		case <-options.Stop:
		case <-s.alive.Done():
		}
	}()
	go func() {
		defer close(sub.out)
		s.Run()
		// Those that nobody has received were given back.
		for len(sub.out) > 0 {
			select {
			case <-sub.out:
			default:
			}
		}
	}()
	return sub.out, nil
}

type subscription struct {
	out chan *message.Message
}

// Receive has room in out for each slot.
func (sub *subscription) Receive(d *Delivery) {
	s := d.scheduler
	ctx, cancel := driver.Either(d.Lease, s.alive)
	msg := d.Lease.Message
	msg.SetContext(ctx)
	if d.Lease.Row.Token != 0 {
		msg.Metadata[wire.Redelivered] = "true"
	}
	if !d.HasWorker {
		s.cfg.Slots.Overdraw()
	}
	select {
	case sub.out <- msg:
	case <-s.alive.Done():
	}
	go func() {
		defer d.Done()
		defer cancel()
		acked := driver.Await(s.alive, msg)
		d.Leave()
		if acked {
			s.cfg.Slots.Release()
		} else {
			// It is to come again before those behind it.
			defer s.cfg.Slots.Release()
		}
		d.Finish(acked)
	}()
}

// Finish removes the row, or else gives it back, and tries that for as long as the subscription lasts.
// A lease that has lapsed is not given back but left to run out, so that it counts as a crash
// and cannot repeat for ever.
func (d *Delivery) Finish(remove bool) {
	alive := d.scheduler.alive
	for misses := 0; !d.settled && (remove || d.Lease.Keeper.Held()); misses++ {
		isLast := alive.Err() != nil
		ctx, cancel := driver.WithTimeout(context.Background(), lastSettlement)
		err := d.Settle(ctx, driver.Write{Settle: &driver.Settlement{Release: !remove}})
		cancel()
		if err == nil || isLast || errors.Is(err, driver.ErrLeaseLost) || errors.Is(err, driver.ErrClosed) {
			return
		}
		driver.Pause(alive, misses)
	}
}

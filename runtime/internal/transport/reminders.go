package transport

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	remindersPrefetch = 64
	// A reminder whose record is locked comes again after half the time that it is late, within these bounds.
	minLockedWait, maxLockedWait = 250 * time.Millisecond, 15 * time.Second
)

// Remind acts on a reminder that is due.
// It may commit a write with the reminder's context as its Ack, and is called again after a conflict.
type Remind func(ctx context.Context, reminder *message.Message) error

// RunReminders takes the service's reminders from the store until stop closes. It calls begun once it has subscribed.
func (t *Transport) RunReminders(stop <-chan struct{}, begun func(), log *outage.Log, remind Remind) {
	const activity = "look at batches and schedules"
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// This fails only on a store that is closed.
	reminders, err := t.fromStore.subscribe(driver.WithSubscribeOptions(ctx,
		driver.SubscribeOptions{Prefetch: remindersPrefetch, Stop: stop}), wire.RemindersTopic(t.queue))
	begun()
	if err != nil {
		return
	}
	var reminding sync.WaitGroup
	defer reminding.Wait()
	defer cancel()
	reminding.Go(func() {
		select {
		case <-stop:
			driver.Sleep(relayGrace, ctx.Done())
			cancel()
		case <-ctx.Done():
		}
	})
	for msg := range reminders {
		reminding.Go(func() {
			switch err := t.remind(ctx, msg, remind); {
			case err == nil:
				log.Worked(activity)
				msg.Ack()
				return
			case !errors.Is(err, driver.ErrLeaseLost) && !driver.Closed(stop):
				log.Failed(activity, err)
				driver.Sleep(nackPause, stop)
			}
			msg.Nack()
		})
	}
}

func (t *Transport) remind(ctx context.Context, msg *message.Message, remind Remind) error {
	ctx, cancel := context.WithTimeout(driver.Unbounded(ctx), t.timeout)
	defer cancel()
	for {
		err := remind(ctx, msg)
		if errors.Is(err, driver.ErrLocked) {
			// Waiting here would take the place of a reminder that can be dealt with.
			wait := min(max(t.Now().Sub(wire.DueTime(msg.Metadata))/2, minLockedWait), maxLockedWait)
			again := driver.Envelope{
				Topic:     wire.RemindersTopic(t.queue),
				Message:   msg.Copy(),
				Wait:      wait,
				Successor: true,
			}
			delete(again.Message.Metadata, wire.Redelivered)
			return t.Store.Commit(ctx, driver.Write{Ack: msg.Context(), Put: []driver.Envelope{again}})
		}
		if !errors.Is(err, driver.ErrConflict) || ctx.Err() != nil {
			return err
		}
	}
}

package transport

import (
	"context"
	"errors"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const remindersPrefetch = 64

// Remind acts on a reminder that is due. It may commit a write with the reminder's context as its Ack, and is called again after a conflict.
type Remind func(ctx context.Context, reminder *message.Message) error

// RunReminders takes the service's reminders from the store until stop closes. It calls begun once it has subscribed.
func (t *Transport) RunReminders(stop <-chan struct{}, begun func(), log *outage.Log, remind Remind) {
	const activity = "look at batches and schedules"
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// This fails only on a store that is closed.
	reminders, err := t.fromStore.subscribe(driver.WithSubscribeOptions(ctx, driver.SubscribeOptions{Prefetch: remindersPrefetch, Stop: stop}), wire.RemindersTopic(t.queue))
	if begun(); err != nil {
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
		if err := remind(ctx, msg); !errors.Is(err, driver.ErrConflict) || ctx.Err() != nil {
			return err
		}
	}
}

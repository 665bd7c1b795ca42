package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
)

// This file is a queue's side of its scheduler, which takes its rows from the store.

// txPatience is how long a row waits for a transaction before it is given back, for a process that has one free.
const txPatience = time.Second

func (q *queue) openScheduler() (err error) {
	c := q.consumer
	cfg := scheduler.Config{
		Store:      c.transport.Store,
		Topic:      q.topic,
		States:     []driver.State{driver.Cancelled, driver.First, driver.High, driver.Ready, driver.Low, driver.New},
		Slots:      q.limits.slots,
		Control:    c.runner.Flow,
		Controlled: c.runner.Routes.WithFlow(q.name),
		Queue:      q,
		Receiver:   q,
		Fetching:   q.fetching,
		Subscribed: c.subscribed,
	}
	if !c.transport.Backend.InStore {
		cfg.Owning = driver.OwnRows
	}
	if q.scheduler, err = scheduler.Open(cfg); err != nil {
		return fmt.Errorf("subscribe to %s: %w", q.topic, redact.Error(err))
	}
	c.runner.Flow.Attach(q.topic, q.scheduler)
	return nil
}

func (q *queue) runScheduler() {
	// Beside a broker, whatever uses the store next will report that it has closed.
	if q.scheduler.Run() && q.consumer.transport.Backend.InStore {
		q.markBroken(q.topic)
	}
}

// Receive implements [scheduler.Receiver].
func (q *queue) Receive(d *scheduler.Delivery) {
	if d.HasWorker && q.limits.rate != nil {
		q.unreserved.Add(1)
	}
	a := arrival{taken: d, held: d.Lease, leads: d.Followers > 0}
	if a.leads {
		q.forming, q.toCome = newParty(1+d.Followers), 1+d.Followers
	}
	if q.toCome > 0 {
		q.toCome--
		a.party = q.forming
	}
	q.pass(d.Lease.Message, a)
}

// Room implements [scheduler.Queue].
func (q *queue) Room() (n int, wait time.Duration) {
	if q.consumer.runner.Gate.Paused(q.name) {
		return 0, driver.Forever
	}
	return q.limits.room(int(q.unreserved.Load()))
}

// Elsewhere implements [scheduler.Queue].
func (q *queue) Elsewhere() []string {
	runner := q.consumer.runner
	names := runner.Peers.Commands(q.name)
	if q.limits.lacksTx.Load() != nil {
		names = slices.Clone(names)
		for route := range runner.Routes.All() {
			if route.Tx {
				names = append(names, route.Names()...)
			}
		}
	}
	return names
}

// awaitTx returns nil if the delivery is not to begin a transaction here. A row waits only a moment for one.
// The queue then claims no tx command until one of its transactions has ended.
func (q *queue) awaitTx(d *delivery) (release func()) {
	if d.row == nil {
		return q.limits.awaitTx(d.waiting.Done())
	}
	ctx, cancel := context.WithTimeout(&d.waiting, txPatience)
	defer cancel()
	free := q.limits.awaitTx(ctx.Done())
	if free == nil && d.waiting.Err() == nil {
		q.limits.lacksTx.Store(q.scheduler)
		// The last transaction may have ended just before that.
		free = q.limits.awaitTx(ctx.Done())
	}
	return free
}

// followChanges has each scheduler look again after a change of the pauses, or of what the other workers can run.
func (c *Consumer) followChanges() {
	gate, peers := c.runner.Gate.Changed(), c.runner.Peers.Changed()
	for {
		for _, q := range c.queues {
			q.scheduler.Rewind()
		}
		select {
		case <-gate:
			gate = c.runner.Gate.Changed()
		case <-peers:
			peers = c.runner.Peers.Changed()
		case <-c.cfg.Closing.Done():
			return
		}
	}
}

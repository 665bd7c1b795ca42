package worker

import (
	"cmp"
	"context"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file takes a broker's message into the store, if it needs a row there for its keys or for its ticket.

// takeIn makes the envelope of such a message, or finds that the store has it already.
func (c *Consumer) takeIn(d *delivery) {
	if d.previous != nil {
		<-d.previous
	}
	e := &driver.Envelope{Topic: d.topic, Message: wire.Successor(d.msg), Own: true}
	if d.tracked {
		c.takeInTracked(d, e)
		return
	}
	err := c.runner.Flow.GiveKeys(c.tries, e, d.route)
	// A later message of its sequence could pass one that was put back.
	for misses := 0; errors.Is(err, encryption.ErrDown) && driver.Pause(c.cfg.Closing, misses); misses++ {
		err = c.runner.Flow.GiveKeys(c.tries, e, d.route)
	}
	if err != nil {
		d.result = undecodable(err)
		return
	}
	if !d.head.Sent.IsZero() {
		// A broker may deliver duplicates in any order.
		e.Keys.Stamp = d.head.Sent.UnixMicro()
	}
	d.intake = e
}

// takeInTracked has the message take the place of any row that stands for it.
func (c *Consumer) takeInTracked(d *delivery, e *driver.Envelope) {
	store := c.transport.Store
	e.Wait = d.head.Due.Sub(d.now)
	if err := c.read(d, func(ctx context.Context) error {
		rows, err := driver.Find(ctx, store, d.msg.UUID)
		switch {
		case err != nil:
			return err
		case len(rows) > 0 && rows[0].State == driver.InBroker && rows[0].Erased:
			return c.replaceRow(
				ctx,
				rows[0].Row,
				&driver.Envelope{Topic: d.topic, Message: rows[0].Message, Cancelled: true},
			)
		case len(rows) > 0 && rows[0].State == driver.InBroker:
			wire.Carry(rows[0].Message.Metadata, e.Message.Metadata, wire.DedupeRecord, wire.DedupeUntil)
			return c.replaceRow(ctx, rows[0].Row, e)
		case len(rows) > 0:
			return nil
		}
		ended, err := store.Ticket(ctx, d.msg.UUID)
		if err == nil && (ended == nil || d.head.Replays > 0) {
			d.intake = e
		}
		return err
	}); err != nil {
		d.lookUpError = guard.Text(err)
	} else if d.intake == nil {
		d.prior = new(prior)
	}
}

func (c *Consumer) replaceRow(ctx context.Context, row driver.Row, e *driver.Envelope) error {
	leases, err := driver.Take(ctx, c.transport.Store, []driver.Row{row})
	if err != nil || len(leases) == 0 {
		return cmp.Or(err, driver.ErrLocked)
	}
	defer leases[0].Keeper.Drop()
	settlement := &driver.Settlement{Lease: leases[0], Next: e, Erased: row.Erased}
	return c.transport.Store.Commit(ctx, driver.Write{Settle: settlement})
}

// checkKeys finds out why flow control has leased a row that lacks the keys of this worker's mark.
func (c *Consumer) checkKeys(d *delivery) {
	d.result = result{kind: interrupted}
	if err := c.runner.Flow.GiveKeys(c.tries, &driver.Envelope{Message: d.msg.Copy()}, d.route); err != nil {
		d.result = undecodable(err)
	}
}

// joining is the place of a message among those of its feed that have to join a sequence.
// They do so one at a time, in the order of their delivery.
type joining struct {
	// previous is nil for the first, and done for a message that joins none.
	previous <-chan struct{}
	done     chan struct{}
}

func (j *joining) end() {
	if j.done == nil {
		return
	}
	if j.previous != nil {
		<-j.previous
	}
	close(j.done)
}

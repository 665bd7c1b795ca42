package deadletters

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// letter is one that is being replayed or deleted.
type letter struct {
	topic string
	msg   *message.Message
	// row is nil unless the bus's store has it.
	row *driver.Row
}

// change returns what to write in a letter's place. Its Settle is that of the letter's row.
type change func(context.Context, letter) (driver.Write, error)

// Replay queues the matches again, and returns how many, also with an error.
func (l Letters) Replay(ctx context.Context, f report.Filter) (int, error) {
	return l.remove(ctx, f, l.replay)
}

func (l Letters) replay(ctx context.Context, dead letter) (w driver.Write, err error) {
	msg := wire.Replay(dead.msg)
	if msg.Metadata[wire.Tracked] == "" {
		delete(msg.Metadata, wire.Store)
	}
	next := driver.Envelope{Topic: dead.topic, Message: msg, Once: true}
	if dead.row == nil {
		next.Once = false
		return driver.Write{Put: []driver.Envelope{next}}, nil
	}
	w.Settle = new(driver.Settlement)
	if !dead.row.Own && !l.Transport.Backend.InStore {
		w.Put = []driver.Envelope{next}
		w.Expire = dedupe.Extend(msg, 0)
		return w, nil
	}
	// It keeps its row, by which its ticket, its sequence and its batch know it.
	w.Settle.Next = &next
	w.Expire = dedupe.Hold(msg)
	batch := msg.Metadata[wire.Batch]
	if batch == "" {
		return w, nil
	}
	isMember, err := l.Batches.Has(ctx, l.Name, batch)
	if isMember {
		w.Settle.Count = driver.MemberCount(l.Name, batch, wire.Replayed)
	} else {
		delete(msg.Metadata, wire.Batch)
	}
	return w, err
}

// Delete discards the matches, and returns how many, also with an error.
func (l Letters) Delete(ctx context.Context, f report.Filter) (int, error) {
	return l.remove(ctx, f, l.discard)
}

func (l Letters) discard(_ context.Context, dead letter) (w driver.Write, _ error) {
	// A malformed message may be anyone's, whatever its ID says.
	if l.Transport.Store != nil && wire.ReadDeath(dead.msg.Metadata).Reason != wire.Malformed {
		w.Expire = dedupe.Free(dead.msg)
		if dead.msg.Metadata[wire.HasProgress] != "" {
			w.Expire = append(w.Expire, progress.Drop(l.Name, dead.msg.UUID))
		}
	}
	if dead.row == nil {
		return w, nil
	}
	w.Settle = &driver.Settlement{Steps: wire.Count(dead.msg.Metadata, wire.Steps)}
	if dead.msg.Metadata[wire.Tracked] != "" {
		// Its ticket goes on saying that it is dead.
		o := outcomes.OfRow(dead.row, dead.msg, l.Transport.Now())
		const onlyTheTicket = -1
		w.Settle.Ending = l.Retention.Ending(l.Name, o, dead.msg.Metadata, onlyTheTicket, true)
	}
	return w, nil
}

// remove takes each match away, but no sooner than the write that instead gives for it has committed.
func (l Letters) remove(ctx context.Context, f report.Filter, instead change) (total int, err error) {
	err = l.visit(ctx, f, func(ctx context.Context, p place) (err error) {
		if f == (report.Filter{}) {
			return errors.New("the tracking number or command name is empty")
		}
		var n int
		if p.Store == nil {
			n, err = p.DeadLetters.Remove(ctx, p.topic(), p.match, func(dead *message.Message) error {
				return l.commit(ctx, letter{topic: p.from, msg: dead}, nil, instead)
			})
		} else {
			n, err = stored{p.Store, p.also}.take(ctx, p.topic(), p.match, func(lease *driver.Lease) error {
				return l.settle(ctx, p, lease, instead)
			})
		}
		total += n
		return err
	})
	return total, err
}

func (l Letters) settle(ctx context.Context, p place, lease *driver.Lease, instead change) error {
	dead := letter{topic: p.from, msg: lease.Message}
	if p.InStore {
		dead.row = &lease.Row
		return l.commit(ctx, dead, lease, instead)
	}
	// The backend is another store than the bus's.
	if err := l.commit(ctx, dead, nil, instead); err != nil {
		return err
	}
	return p.Store.Commit(ctx, driver.Write{Settle: &driver.Settlement{Lease: lease}})
}

// commit writes what is to take a letter's place, together with the end of any lease.
func (l Letters) commit(ctx context.Context, dead letter, lease *driver.Lease, instead change) error {
	ctx, cancel := context.WithTimeout(driver.Unbounded(ctx), l.CommitTimeout)
	defer cancel()
	w, err := instead(ctx, dead)
	switch {
	case err != nil || w.IsEmpty():
		return err
	case lease == nil:
		return l.Transport.Commit(ctx, w)
	}
	w.Settle.Lease = lease
	// A lease that is lost was ended by an earlier try of this commit.
	if err := l.Flow.Settle(ctx, l.Transport.ForStore(w)); !errors.Is(err, driver.ErrLeaseLost) {
		return err
	}
	return nil
}

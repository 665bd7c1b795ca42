package batches

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A reminder comes again after an eighth of its batch's age, within these bounds.
const minInterval, maxInterval = 2 * time.Second, 5 * time.Minute

type state = records.Versioned[wire.BatchState]

func (bs *Batches) load(ctx context.Context, id string) (state, error) {
	return records.Load[wire.BatchState](ctx, bs.Records, wire.BatchKey(bs.Queue, id))
}

// finish returns the commit that ends a batch.
func (bs *Batches) finish(id string, s *state) driver.Write {
	var b driver.Write
	now := bs.Now()
	if then := s.Value.Then; then != nil {
		msg := then.Message(now)
		msg.Metadata[wire.AfterBatch] = id
		b.Put = []driver.Envelope{{Topic: wire.Topic(bs.Queue, then.Queue), Message: msg}}
	}
	s.Value.Then, s.Value.Finished, s.Value.Expires = nil, now, now.Add(bs.Retention)
	b.Set = []driver.Record{s.Next(wire.BatchKey(bs.Queue, id), bs.Retention)}
	return b
}

// reminder has the batch's ID as its own, so that it can be found.
func (bs *Batches) reminder(id string, s *wire.BatchState) driver.Envelope {
	now := bs.Now()
	due := now.Add(min(max(now.Sub(s.Created)/8, minInterval), maxInterval))
	if !s.Finished.IsZero() && s.Expires.After(now) {
		due = s.Expires.Add(minInterval)
	}
	return driver.Envelope{Topic: wire.RemindersTopic(bs.Queue), Message: wire.Reminder(id, wire.Batch, id, due)}
}

// Remind finishes a batch whose end no worker has noticed, and drops the tally of one whose record has expired.
func (bs *Batches) Remind(ctx context.Context, reminder *message.Message) error {
	id := reminder.Metadata[wire.Batch]
	s, err := bs.load(ctx, id)
	if err != nil {
		return err
	}
	if s.Version == 0 {
		return bs.Tallies.Drop(ctx, wire.BatchKey(bs.Queue, id))
	}
	var b driver.Write
	if s.Value.Finished.IsZero() {
		over, err := bs.isOver(ctx, id, &s.Value)
		if err != nil {
			return err
		}
		if over {
			b = bs.finish(id, &s)
		}
	}
	next := bs.reminder(id, &s.Value)
	next.Successor = true
	b.Ack, b.Put = reminder.Context(), slices.Insert(b.Put, 0, next)
	return bs.Records.Commit(ctx, b)
}

// isOver reports whether no member is left, and sets Lost.
func (bs *Batches) isOver(ctx context.Context, id string, s *wire.BatchState) (bool, error) {
	before, err := bs.tally(ctx, bs.Queue, id)
	if err != nil || before.ended() >= s.Total {
		return err == nil, err
	}
	if found, err := bs.hasMember(ctx, id, s); err != nil || found {
		return false, err
	}
	// A member that has ended or come back during the search has changed the tally.
	after, err := bs.tally(ctx, bs.Queue, id)
	if err != nil || !maps.Equal(before, after) {
		return err == nil && after.ended() >= s.Total, err
	}
	s.Lost = s.Total - after.ended()
	return true, nil
}

func (bs *Batches) hasMember(ctx context.Context, id string, s *wire.BatchState) (bool, error) {
	// The last member is usually there, and an index finds it.
	rows, err := bs.Backlog.Find(ctx, s.Witness)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(rows, func(row driver.Unfinished) bool { return wire.IsStoreOnly(row.Topic) }) {
		return true, nil
	}
	for _, queue := range s.Queues {
		found, err := driver.HasAnchored(ctx, bs.Backlog, wire.Topic(bs.Queue, queue), driver.Filter{Batch: id})
		if err != nil || found {
			return found, err
		}
	}
	return false, nil
}

// restoreReminder makes up for one that was deleted by hand. A second one would do no harm.
func (bs *Batches) restoreReminder(ctx context.Context, id string) error {
	ctx, cancel := driver.WithDefaultTimeout(ctx, bs.Records.Timeout)
	defer cancel()
	rows, err := bs.Backlog.List(ctx, driver.Filter{
		Topic: wire.RemindersTopic(bs.Queue),
		Match: driver.Match{ID: id},
	}, "", 1)
	if err != nil || len(rows) > 0 {
		return err
	}
	return bs.Commit(ctx, driver.Write{Put: []driver.Envelope{bs.reminder(id, &wire.BatchState{Created: bs.Now()})}})
}

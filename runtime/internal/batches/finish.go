package batches

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/reminders"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// A sweep looks at sweepSize open batches at once, and starts again after sweepEvery or
	// restFactor times its length.
	sweepSize, restFactor = 200, 20
	sweepEvery            = 2 * time.Second
	// A batch that is still needed after its retention is looked at again after half the time
	// since, within these bounds.
	minPostponed, maxPostponed = time.Minute, 24 * time.Hour
)

type state = records.Versioned[wire.BatchState]

func (bs *Batches) load(ctx context.Context, id string) (state, error) {
	return records.Load[wire.BatchState](ctx, bs.Records, wire.BatchKey(bs.Queue, id))
}

// finish returns the commit that ends a batch: its record, its follower, and the reminder to forget it.
func (bs *Batches) finish(id string, s *state) (w driver.Write) {
	now := bs.Now()
	if then := s.Value.Then; then != nil {
		msg := then.Message(now)
		msg.Metadata[wire.AfterBatch] = id
		s.Value.Follower = msg.UUID
		w.Put = []driver.Envelope{{Topic: wire.Topic(bs.Queue, then.Queue), Message: msg}}
	}
	s.Value.Then = nil
	s.Value.Finished = now
	w.Put = append(w.Put, reminders.Envelope(bs.Queue, id, wire.Batch, id, now.Add(bs.Retention)))
	w.Set = []driver.Record{s.Next(wire.BatchKey(bs.Queue, id), driver.Forever)}
	return w
}

// commitFinish ends a batch that is open, unless another process has done so.
func (bs *Batches) commitFinish(ctx context.Context, id string, s *state) error {
	ctx, cancel := context.WithTimeout(driver.Unbounded(ctx), bs.Records.Timeout)
	defer cancel()
	w := bs.finish(id, s)
	w.Expire = []driver.Expiry{{Key: wire.OpenBatchKey(bs.Queue, id)}}
	if err := bs.Records.Commit(ctx, w); !errors.Is(err, driver.ErrConflict) {
		return err
	}
	// The other change may have been the erasure of its follower.
	latest, err := bs.load(ctx, id)
	if err != nil || latest.Version == 0 || !latest.Value.Finished.IsZero() {
		return err
	}
	latest.Value.Lost = s.Value.Lost
	return bs.commitFinish(ctx, id, &latest)
}

// keepSweeping finishes the batches whose end no worker has noticed, as after a crash or a
// deletion by hand, until ctx ends.
// In a store that dies with its process, it looks only once. The store logs any outage.
func (bs *Batches) keepSweeping(ctx context.Context) {
	for again := true; again; {
		began := time.Now()
		_ = bs.sweep(ctx)
		rest := min(max(sweepEvery, restFactor*time.Since(began)), time.Minute)
		again = bs.Store.Driver().Durable && driver.Sleep(rest, ctx.Done())
	}
}

func (bs *Batches) sweep(ctx context.Context) error {
	return bs.eachOpen(ctx, bs.Queue, func(ids []string) error {
		unended, err := bs.Store.Unended(ctx, ids)
		for _, id := range ids {
			if err == nil && !slices.Contains(unended, id) {
				err = bs.finishIfOver(ctx, id)
			}
		}
		return err
	})
}

// eachOpen visits the IDs of a service's open batches, some at a time.
func (bs *Batches) eachOpen(ctx context.Context, service string, visit func(ids []string) error) error {
	prefix := wire.OpenBatchKey(service, "")
	for after := ""; ; {
		open, err := bs.Store.Scan(ctx, prefix, after, sweepSize)
		if err != nil || len(open) == 0 {
			return err
		}
		ids := make([]string, len(open))
		for i, r := range open {
			ids[i] = r.Key[len(prefix):]
		}
		if err := visit(ids); err != nil || len(open) < sweepSize {
			return err
		}
		after = open[len(open)-1].Key
	}
}

// finishIfOver counts as lost the members that have neither a row nor an end.
func (bs *Batches) finishIfOver(ctx context.Context, id string) error {
	s, err := bs.load(ctx, id)
	if err != nil {
		return err
	}
	if s.Version == 0 || !s.Value.Finished.IsZero() {
		return bs.Store.Commit(ctx, driver.Write{Expire: []driver.Expiry{{Key: wire.OpenBatchKey(bs.Queue, id)}}})
	}
	before, err := bs.tally(ctx, bs.Queue, id)
	if err != nil {
		return err
	}
	unended, err := bs.Store.Unended(ctx, []string{id})
	if err != nil || len(unended) > 0 {
		return err
	}
	// A member that has ended or come back meanwhile has changed the tally.
	after, err := bs.tally(ctx, bs.Queue, id)
	if err != nil || !maps.Equal(before, after) {
		return err
	}
	s.Value.Lost = max(0, s.Value.Total-after.ended())
	return bs.commitFinish(ctx, id, &s)
}

// isNeeded reports whether a batch that has finished has a follower or a replayed member that may still ask for it.
func (bs *Batches) isNeeded(ctx context.Context, id string, s *wire.BatchState) (bool, error) {
	followers, err := driver.Find(ctx, bs.Store, s.Follower)
	if err != nil || len(followers) > 0 {
		return true, err
	}
	unended, err := bs.Store.Unended(ctx, []string{id})
	return len(unended) > 0, err
}

// Remind forgets a batch whose retention is over, once nothing needs it.
func (bs *Batches) Remind(ctx context.Context, reminder *message.Message) (w driver.Write, err error) {
	id := reminder.Metadata[wire.Batch]
	s, err := bs.load(ctx, id)
	if err != nil || s.Version > 0 && s.Value.Finished.IsZero() {
		return w, err
	}
	needed, err := bs.isNeeded(ctx, id, &s.Value)
	if err != nil {
		return w, err
	}
	now := bs.Now()
	if late := now.Sub(s.Value.Finished) - bs.Retention; needed || late < 0 {
		wait := max(min(max(late/2, minPostponed), maxPostponed), -late)
		w.Put = []driver.Envelope{reminders.Envelope(bs.Queue, id, wire.Batch, id, now.Add(wait))}
		return w, nil
	}
	w.Expire = []driver.Expiry{{Key: wire.BatchKey(bs.Queue, id)}}
	return w, bs.Store.DropTally(ctx, wire.TallyName(bs.Queue, id))
}

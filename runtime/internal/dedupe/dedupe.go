// Package dedupe drops the repeats of a call, by the key that its caller gave.
//
// A key is a record that commits together with the first call's message. It is taken until it
// expires, or until that command is cancelled or its dead letter deleted, and nothing of the command is left.
package dedupe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// minDeletedKeep allows for a sender whose keys last longer than those of the process that deletes.
const minDeletedKeep = 30 * 24 * time.Hour

// ErrKeyReused matches the error of a call whose key belongs to a different call.
var ErrKeyReused = errors.New("the dedupe key is in use")

// Keys is the keys in one store.
type Keys struct {
	Get    func(ctx context.Context, key string) (driver.Record, error)
	Commit func(context.Context, driver.Write) error
	// Find is [driver.Backlog.Find].
	Find      func(ctx context.Context, id string) ([]driver.Unfinished, error)
	Retention time.Duration
}

// Holder is the call that has a key, and the version of the key's record.
type Holder struct {
	wire.Dedupe
	Version int64
}

// Take commits write together with a key of a command, or returns the call that
// has the key. With a version, own takes the key from a record that has a lower one.
func (k *Keys) Take(ctx context.Context, queue, command, key string, own Holder, write driver.Write) (Holder, error) {
	own.Version = max(own.Version, 1)
	// The key comes first: in a caller's transaction, a conflict undoes nothing before it.
	write.Set = append([]driver.Record{
		{Key: wire.DedupeKey(queue, command, key), Value: wire.Marshal(&own.Dedupe), Keep: k.Retention},
	}, write.Set...)
	for misses := 0; ; misses++ {
		write.Set[0].Version = own.Version
		conflict := k.Commit(ctx, write)
		if !errors.Is(conflict, driver.ErrConflict) {
			return own, conflict
		}
		first, free, err := k.holder(ctx, queue, write.Set[0].Key)
		switch {
		case err != nil:
		case first.ID == own.ID || !free:
			return first, own.repeats(first)
		case first.Version >= own.Version:
			own.Version = first.Version + 1
			continue
		case driver.Pause(ctx, misses):
			// The key has just expired.
			continue
		}
		err = fmt.Errorf("read the dedupe key: %w", redact.Error(errors.Join(err, ctx.Err())))
		if driver.IsNotSent(conflict) {
			err = driver.NotSent(err)
		}
		return own, err
	}
}

// TakeFor is Take for a plain send that has its key in its envelope. It reports false for a repeat.
func (k *Keys) TakeFor(ctx context.Context, queue string, e driver.Envelope) (first bool, err error) {
	own := Holder{Dedupe: wire.Dedupe{ID: e.Message.UUID, Arguments: wire.Digest(e.Message.Payload)}}
	holder, err := k.Take(ctx, queue, e.Message.Metadata[wire.Command], e.DedupeKey, own,
		driver.Write{Put: []driver.Envelope{e}})
	return holder.ID == own.ID, err
}

func (k *Keys) holder(ctx context.Context, queue, key string) (h Holder, free bool, err error) {
	r, err := k.Get(ctx, key)
	if err != nil || r.Version == 0 {
		return h, true, err
	}
	h.Version = r.Version
	if err := json.Unmarshal(r.Value, &h.Dedupe); err != nil {
		return h, false, err
	}
	free, err = k.isGone(ctx, queue, h.ID)
	return h, free, err
}

// isGone reports a command that was cancelled or whose dead letter was deleted, and of which no other
// delivery is known to have lived on.
// It reads in the order in which a cancellation leaves its traces, so that it cannot miss all of them.
func (k *Keys) isGone(ctx context.Context, queue, id string) (bool, error) {
	rows, err := k.Find(ctx, id)
	if err != nil {
		return false, err
	}
	withdrawn := slices.ContainsFunc(rows, driver.Unfinished.IsWithdrawn)
	var found [3]driver.Record
	for i, key := range [...]string{wire.DeletedKey(queue, id), wire.OutcomeKey(queue, id), wire.DoneKey(queue, id)} {
		if found[i], err = k.Get(ctx, key); err != nil {
			return false, err
		}
	}
	deleted, outcome, done := found[0].Version > 0, found[1].Value, found[2].Version > 0
	if done || len(outcome) == 0 {
		return !done && (withdrawn || deleted), nil
	}
	var o wire.Outcome
	err = json.Unmarshal(outcome, &o)
	return o.State == wire.CancelledState || deleted && o.State == wire.Dead || withdrawn && !o.Final(), err
}

// Free returns the record that frees any key of a cancelled command, or of a dead letter which is being deleted. It
// goes by the tracking number, since the message does not say whether it had a key, or which.
func (k *Keys) Free(queue string, dead *message.Message) (r driver.Record, needed bool) {
	// Only our own producers use keys, and they always say when they sent.
	// A malformed message may be anyone's, whatever its ID says.
	needed = dead.Metadata[wire.Sent] != "" && wire.ReadDeath(dead.Metadata).Reason != wire.Malformed
	return driver.Record{
		Key:     wire.DeletedKey(queue, dead.UUID),
		Version: 1,
		Keep:    max(k.Retention, minDeletedKeep),
	}, needed
}

// repeats reports why first cannot stand in for h.
func (h Holder) repeats(first Holder) error {
	var why string
	switch {
	case h.Arguments != first.Arguments:
		why = "a call with other arguments"
	case h.Tracked && !first.Tracked:
		why = "a plain send, whose outcome is not recorded"
	case first.Waits && !h.Waits:
		why = "a call that waits, which is dropped once its caller gives up"
	default:
		return nil
	}
	return driver.NotSent(fmt.Errorf("%w by %s", ErrKeyReused, why))
}

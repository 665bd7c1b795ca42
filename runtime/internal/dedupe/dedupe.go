// Package dedupe drops the repeats of a call, by the key that the caller gave.
//
// A key is a record that commits together with the first call's message. The key stays taken for its retention, and for
// as long as the command is unfinished. It is free at once if the command is cancelled, or its dead letter is deleted.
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
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// ErrKeyReused matches the error of a call whose key belongs to a different call.
var ErrKeyReused = errors.New("the dedupe key is in use")

// Committer stores a write.
type Committer interface {
	Commit(context.Context, driver.Write) error
}

// Keys is the keys in one store.
type Keys struct {
	Store     driver.Store
	Transport Committer
	Box       *encryption.Box
	// Brokered says that a command which is not the store's own leaves it for a broker.
	Brokered  bool
	Now       func() time.Time
	Retention time.Duration
}

// Holder is the call that has a key, and the version of the key's record.
type Holder struct {
	wire.Dedupe
	Version int64
}

// Take commits an envelope together with its key, or returns the call that has the key. own says how the call was made,
// and has the digest of its arguments. With a version, it takes the key from a record that has a lower one.
func (k *Keys) Take(ctx context.Context, queue string, e driver.Envelope, own Holder) (Holder, error) {
	md, now := e.Message.Metadata, k.Now()
	own.ID = e.Message.UUID
	own.Version = max(own.Version, 1)
	record := driver.Record{Key: wire.DedupeKey(queue, md[wire.Command], e.DedupeKey), Owner: own.ID}
	md[wire.DedupeRecord] = record.Key
	wire.SetTime(md, wire.DedupeUntil, now.Add(k.Retention))
	record.Keep = k.Retention + max(0, wire.DueTime(md).Sub(now))
	if e.Own || !k.Brokered {
		own.Until = now.Add(k.Retention)
		record.Keep += unfinishedKeep
	}
	record.Value = wire.Marshal(&own.Dedupe)
	for misses := 0; ; misses++ {
		record.Version = own.Version
		conflict := k.Transport.Commit(ctx, driver.Write{Set: []driver.Record{record}, Put: []driver.Envelope{e}})
		if !errors.Is(conflict, driver.ErrConflict) {
			return own, conflict
		}
		first, free, err := k.holder(ctx, queue, record.Key)
		switch {
		case err != nil:
		case first.ID == own.ID || !free:
			return first, k.checkRepeat(own, first, e.Message)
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

func (k *Keys) holder(ctx context.Context, queue, key string) (h Holder, free bool, err error) {
	r, err := k.Store.Get(ctx, key)
	if err != nil || r.Version == 0 {
		return h, true, err
	}
	h.Version = r.Version
	if err := json.Unmarshal(r.Value, &h.Dedupe); err != nil {
		return h, false, err
	}
	rows, err := driver.Find(ctx, k.Store, h.ID)
	isLive := func(row driver.Found) bool { return row.State != driver.Dead && !row.IsWithdrawn() }
	isCancelled := func(row driver.Found) bool { return row.IsWithdrawn() && !row.Replaced && !row.Erased }
	switch {
	case err != nil || slices.ContainsFunc(rows, isLive):
		return h, false, err
	case !h.Until.IsZero() && !k.Now().Before(h.Until):
		return h, true, nil
	case slices.ContainsFunc(rows, isCancelled):
		// Its transaction may have committed just before its worker died.
		done, err := k.Store.Get(ctx, wire.DoneKey(queue, h.ID))
		return h, done.Version == 0, err
	}
	// The commit that removes a cancelled row also deletes its key, and may have come since the first read.
	again, err := k.Store.Get(ctx, key)
	return h, again.Version == 0, err
}

// checkRepeat reports why first cannot stand in for the call h, which has made msg.
func (k *Keys) checkRepeat(h, first Holder, msg *message.Message) error {
	if encryption.IsKeyed(h.Arguments) && !encryption.IsKeyed(first.Arguments) {
		// The first call was made before the service had a cipher.
		arguments, err := k.Box.Payload(msg)
		if err != nil {
			return driver.NotSent(err)
		}
		h.Arguments = wire.Digest(arguments)
	}
	var why string
	switch {
	case encryption.IsKeyed(first.Arguments) && !encryption.IsKeyed(h.Arguments):
		why = "a call whose arguments only a process with Config.Cipher can compare"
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

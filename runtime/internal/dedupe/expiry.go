package dedupe

import (
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Each function of this file returns how long the key of a message lasts from now on, or nil if it has no key.

// unfinishedKeep, past its retention, is how long the key of a command lasts whose row was deleted by hand.
// That key is free all the same.
const unfinishedKeep = 365 * 24 * time.Hour

func keepFor(msg *message.Message, keep time.Duration) []driver.Expiry {
	key := msg.Metadata[wire.DedupeRecord]
	if !wire.IsDedupeKey(key) {
		return nil
	}
	return []driver.Expiry{{Key: key, Owner: msg.UUID, Keep: keep}}
}

// Hold is for a command that has a row again, after a replay.
func Hold(msg *message.Message) []driver.Expiry { return keepFor(msg, unfinishedKeep) }

// Extend is for a command that will go to a broker after a wait. It gets its whole retention from then on.
func Extend(msg *message.Message, wait time.Duration) []driver.Expiry {
	retention := wire.Time(msg.Metadata, wire.DedupeUntil).Sub(wire.Time(msg.Metadata, wire.Sent))
	return keepFor(msg, wait+min(retention, driver.Forever))
}

// End is for a command that has ended at the time now. Its key lasts for what is left of its retention.
func End(msg *message.Message, now time.Time) []driver.Expiry {
	if msg.Metadata[wire.DedupeRecord] == "" {
		return nil
	}
	return keepFor(msg, min(wire.Time(msg.Metadata, wire.DedupeUntil).Sub(now), driver.Forever))
}

// Free is for a command that was cancelled, or whose dead letter is being deleted.
func Free(msg *message.Message) []driver.Expiry { return keepFor(msg, 0) }

// Package outcomes keeps the records behind tickets: how far each tracked command has come.
package outcomes

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// unfinishedKeep, past its due time, is how long the record of a command lasts
// that nothing moves on, as when it was purged from its queue.
const unfinishedKeep = 365 * 24 * time.Hour

// ErrNotFound matches the error for a tracking number that has no record.
var ErrNotFound = errors.New("no such tracking number")

// Record returns the record of an outcome at the time now. A final one lasts for retention.
func Record(queue string, o *wire.Outcome, replays int, retention time.Duration, now time.Time) driver.Record {
	if !o.Final() {
		retention = unfinishedKeep
		if !o.Due.IsZero() {
			retention += max(0, o.Due.Sub(now))
		}
	}
	return driver.Record{
		Key:     wire.OutcomeKey(queue, o.ID),
		Version: o.Rank(replays),
		Value:   wire.Marshal(o),
		Keep:    retention,
	}
}

// Read returns nil for a record that is missing or has no value.
func Read(r driver.Record) (*wire.Outcome, error) {
	if len(r.Value) == 0 {
		return nil, nil
	}
	o := new(wire.Outcome)
	if err := json.Unmarshal(r.Value, o); err != nil {
		return nil, fmt.Errorf("the stored outcome cannot be read: %w", err)
	}
	return o, nil
}

// Tracker begins and reads the records of a store.
type Tracker struct {
	// Store is nil without one. Only LookUp and Await may then be called.
	Store              driver.Store
	Now                func() time.Time
	Retention, Timeout time.Duration
	// Backlog is the store's, and InRow says that this has each message from the commit of its record
	// until its command has finished.
	Backlog driver.Backlog
	InRow   bool
}

// Track marks msg as a command with an outcome, and returns the record which says that it is queued.
func (t *Tracker) Track(queue string, msg *message.Message) driver.Record {
	msg.Metadata[wire.Tracked], msg.Metadata[wire.Store] = "true", t.Store.ID()
	o, replays := untried(msg, wire.Queued)
	o.Due, o.InRow = wire.DueTime(msg.Metadata), t.InRow
	return Record(queue, o, replays, t.Retention, t.Now())
}

// Dead returns the record of a tracked command that has become a dead letter on its way to a worker.
func (t *Tracker) Dead(queue string, msg *message.Message, why string) driver.Record {
	o, replays := untried(msg, wire.Dead)
	o.Finished, o.Error = t.Now(), &wire.Failure{Text: why}
	return Record(queue, o, replays, t.Retention, o.Finished)
}

func untried(msg *message.Message, state string) (o *wire.Outcome, replays int) {
	head, _ := wire.Read(msg.Metadata)
	return &wire.Outcome{
		ID: msg.UUID, Command: head.Command, Arguments: codec.Embeddable(msg.Payload), State: state,
		Attempts: head.Attempt - 1, Snoozes: head.Snoozes, Sent: head.Sent,
	}, head.Replays
}

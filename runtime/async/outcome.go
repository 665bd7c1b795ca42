package async

import (
	"context"
	"encoding/json"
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

// track marks msg as a command with an outcome, and returns the record which says that it is queued.
func (c *core) track(queue string, msg *message.Message) driver.Record {
	msg.Metadata[wire.Tracked], msg.Metadata[wire.Store] = "true", c.store.ID()
	j := job{core: c, msg: msg}
	j.head, _ = wire.Read(msg.Metadata)
	o := j.outcome(wire.Queued, nil, nil)
	o.Due = j.head.Due
	return j.recordIn(queue, o)
}

func (j *job) hasItsStore() bool { return j.store != nil && j.head.Store == j.store.ID() }

func (j *job) tracked() bool { return j.head.Tracked && j.hasItsStore() }

func (j *job) waits() bool { return j.head.ReplyTo != "" }

// callback returns the route of the command's [OnOutcome], or nil.
func (j *job) callback() *Route {
	if j.route == nil {
		return nil
	}
	return j.core.route(j.route.spec.Name + wire.OutcomeSuffix)
}

// observed reports whether anyone learns the command's outcome, which is otherwise not worth encoding.
func (j *job) observed() bool { return j.waits() || j.tracked() || j.callback() != nil }

func (j *job) outcome(state string, result any, err error) *wire.Outcome {
	var s spec
	if j.route != nil {
		s = j.route.spec
	}
	o := &wire.Outcome{
		ID: j.msg.UUID, Command: j.head.Command, State: state,
		Attempts: j.head.Attempt, Sent: j.head.Sent, Started: j.started, Reply: j.makeReply(s, result, err),
	}
	if j.head.Tracked || j.callback() != nil {
		o.Arguments = codec.Embeddable(j.msg.Payload)
	}
	if j.started.IsZero() {
		o.Attempts--
	}
	if o.Final() {
		o.Finished = j.driver.Now()
	}
	return o
}

func (j *job) record(o *wire.Outcome) driver.Record { return j.recordIn(j.cfg.Queue, o) }

func (j *job) recordIn(queue string, o *wire.Outcome) driver.Record {
	keep := j.cfg.OutcomeRetention
	if !o.Final() {
		keep = unfinishedKeep
		if !o.Due.IsZero() {
			keep += max(0, o.Due.Sub(j.driver.Now()))
		}
	}
	return driver.Record{Key: wire.OutcomeKey(queue, j.msg.UUID), Version: o.Rank(j.head.Replays), Value: wire.Marshal(o), Keep: keep}
}

// conclusion is what a final outcome writes: its record, and the command of its callback.
func (j *job) conclusion(o *wire.Outcome) driver.Batch {
	var b driver.Batch
	if j.tracked() {
		b.Set = append(b.Set, j.record(o))
	}
	if callback := j.callback(); callback != nil && o.Arguments != nil {
		msg := message.NewMessage(wire.NewID(), wire.Marshal(o))
		msg.Metadata = wire.Inherited(j.msg.Metadata)
		stamp(msg.Metadata, callback.spec.Name, j.driver.Now())
		b.Put = append(b.Put, j.parcel(wire.Topic(j.cfg.Queue, callback.spec.Queue), msg))
	}
	return b
}

// readOutcome returns nil for a record that is missing or has no value.
func readOutcome(r driver.Record) (*wire.Outcome, error) {
	if len(r.Value) == 0 {
		return nil, nil
	}
	o := new(wire.Outcome)
	if err := json.Unmarshal(r.Value, o); err != nil {
		return nil, fmt.Errorf("the stored outcome cannot be read: %w", err)
	}
	return o, nil
}

// lookUp reads an outcome, outside any transaction, and returns its record's version too.
func (b *Bus) lookUp(ctx context.Context, id string) (*wire.Outcome, int64, error) {
	if err := b.checkOpen(); err != nil {
		return nil, 0, err
	}
	if b.store == nil {
		return nil, 0, needsStore("tracking")
	}
	ctx, cancel := driver.WithDefaultTimeout(driver.WithTx(ctx, nil), b.cfg.SendTimeout)
	defer cancel()
	var r driver.Record
	var err error
	if len(id) <= wire.MaxID {
		if r, err = b.store.Get(ctx, wire.OutcomeKey(b.queue, id)); err != nil {
			return nil, 0, storeError{redact(err)}
		}
	}
	o, err := readOutcome(r)
	if o == nil && err == nil {
		err = fmt.Errorf("%w: it was not submitted to this queue, its transaction has not committed, or its outcome has expired", ErrNotFound)
	}
	return o, r.Version, err
}

// awaitOutcome waits for a final outcome, through any trouble with the store.
func (b *Bus) awaitOutcome(ctx context.Context, id string) (*wire.Outcome, error) {
	o, version, err := b.lookUp(ctx, id)
	if err != nil && !isStoreError(err) {
		return nil, err
	}
	ctx, cancel := driver.Either(ctx, b.life)
	defer cancel()
	for o == nil || !o.Final() {
		r, err := b.store.Await(ctx, wire.OutcomeKey(b.queue, id), version)
		if err == nil {
			o, err = readOutcome(r)
		} else if b.life.Err() != nil {
			err = ErrClosed
		}
		if version = r.Version; err != nil {
			return nil, &MayRunError{ID: id, Err: err}
		}
	}
	return o, nil
}

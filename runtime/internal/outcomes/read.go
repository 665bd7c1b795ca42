package outcomes

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// One who waits for an outcome looks for its message after a pause that doubles, between these.
const minLook, maxLook = 250 * time.Millisecond, 8 * time.Second

// storeTimeout bounds a write that a reader makes in passing.
const storeTimeout = time.Second

// entry is an outcome, and the version of the record that it was read from.
type entry struct {
	*wire.Outcome
	queue   string
	version int64
	// unstored says that its end follows from its message, and is not in the record.
	unstored bool
}

// LookUp reads an outcome, outside any transaction.
func (t *Tracker) LookUp(ctx context.Context, queue, id string) (*wire.Outcome, error) {
	ctx = driver.WithTx(ctx, nil)
	e, err := t.lookUp(ctx, queue, id)
	if err == nil && e.unstored && !e.Unsettled {
		// No worker will store this end.
		// If that fails, as behind the caller's own transaction, the next reader finds it again.
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		_ = t.store(ctx, e)
	}
	return e.Outcome, err
}

func (t *Tracker) lookUp(ctx context.Context, queue, id string) (entry, error) {
	ctx, cancel := driver.WithDefaultTimeout(ctx, t.Timeout)
	defer cancel()
	e, err := t.read(ctx, queue, id)
	for err == nil && !e.Final() {
		if err := t.reconcile(ctx, &e); err != nil || !e.unstored {
			return e, redact.Error(err)
		}
		// A worker writes the record no later than it removes the message.
		// So an end stands if the record has not moved meanwhile.
		var again entry
		if again, err = t.read(ctx, queue, id); err != nil || again.version != e.version {
			e = again
		}
	}
	return e, err
}

func (t *Tracker) read(ctx context.Context, queue, id string) (e entry, err error) {
	if t.Store == nil {
		return e, command.NeedsStore("tracking")
	}
	var r driver.Record
	if len(id) <= wire.MaxID {
		if r, err = t.Store.Get(ctx, wire.OutcomeKey(queue, id)); err != nil {
			return e, redact.Error(err)
		}
	}
	o, err := Read(r)
	if o == nil && err == nil {
		err = fmt.Errorf("%w: it was not submitted to this queue, its transaction has not committed, "+
			"or its outcome has expired", ErrNotFound)
	}
	return entry{Outcome: o, queue: queue, version: r.Version}, err
}

// reconcile brings an unfinished outcome in line with its message, which others than workers
// can reschedule, cancel or delete.
func (t *Tracker) reconcile(ctx context.Context, e *entry) error {
	rows, err := t.Backlog.Find(ctx, e.ID)
	if err != nil {
		return err
	}
	withdrawn := false
	for _, row := range rows {
		switch {
		case row.IsWithdrawn():
			withdrawn = true
		case wire.IsDead(row.Topic):
		default:
			if due := wire.DueTime(row.Message.Metadata); !row.Leased && e.State != wire.Running && !due.IsZero() {
				e.Due = due
			}
			return nil
		}
	}
	switch {
	case withdrawn && !e.Unsettled:
		e.cancel(t.Now())
	case len(rows) == 0 && e.InRow && t.InRow:
		e.end(wire.Dead, t.Now(), &wire.Failure{Text: "its message was deleted from the store before it had finished"})
	}
	e.unstored = e.Final()
	return nil
}

// store writes an end, which ranks below any that a worker has stored since the record was read.
func (t *Tracker) store(ctx context.Context, e entry) error {
	err := t.Store.Commit(ctx, driver.Write{Set: []driver.Record{t.recordOf(e)}})
	if !errors.Is(err, driver.ErrConflict) {
		return redact.Error(err)
	}
	return nil
}

func (e entry) end(state string, now time.Time, why *wire.Failure) {
	e.State, e.Finished, e.Due, e.InRow, e.Reply = state, now, time.Time{}, false, wire.Reply{Error: why}
}

func (t *Tracker) recordOf(e entry) driver.Record {
	keep := t.Retention
	if e.Unsettled {
		// The record is all that keeps a message in a broker from running, so it outlasts any delay.
		keep = max(keep, command.MaxDelay+unfinishedKeep)
	}
	return Record(e.queue, e.Outcome, wire.ReplaysIn(e.version), keep, t.Now())
}

// Await waits for a final outcome, through any trouble with the store, until ctx or life ends.
func (t *Tracker) Await(ctx, life context.Context, queue, id string) (*wire.Outcome, error) {
	ctx, cancel := driver.Either(driver.WithTx(ctx, nil), life)
	defer cancel()
	first, cancelFirst := driver.WithDefaultTimeout(ctx, t.Timeout)
	e, err := t.read(first, queue, id)
	cancelFirst()
	if err != nil && (t.Store == nil || e.version > 0 || errors.Is(err, ErrNotFound)) {
		return nil, err
	}
	for pause := minLook; e.Outcome == nil || !e.Final(); {
		wait, stop := context.WithTimeout(ctx, pause)
		r, err := t.Store.Await(wait, wire.OutcomeKey(queue, id), e.version)
		over := wait.Err() != nil
		stop()
		switch {
		case err == nil:
			e.version = r.Version
			e.Outcome, err = Read(r)
		case life.Err() != nil:
			err = context.Cause(life)
		case ctx.Err() == nil && over:
			if found, err := t.LookUp(ctx, queue, id); err == nil && found.Final() {
				return found, nil
			}
			pause, err = min(2*pause, maxLook), nil
		}
		if err != nil {
			return nil, &command.MayRunError{ID: id, Err: err}
		}
	}
	return e.Outcome, nil
}

// Package outcomes reads the status of a command for its ticket, and decides what the history keeps of a command's end.
//
// A ticket reads the command's row first, and then the history. The commit that removes the row appends to the history,
// so a reader that looks in that order cannot miss the command.
package outcomes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// One who waits for an outcome reads it again after a pause that doubles, between these. That finds the end of a
// tx command whose worker has died just after its commit.
const minLook, maxLook = time.Second, 8 * time.Second

// ErrNotFound matches the error for a tracking number that has no outcome.
var ErrNotFound = errors.New("no such tracking number")

// Tracker reads the outcomes in a store.
type Tracker struct {
	// Store is nil without one.
	Store   driver.Store
	Now     func() time.Time
	Timeout time.Duration
}

// LookUp reads an outcome, inside the context's transaction if it has one.
func (t *Tracker) LookUp(ctx context.Context, service, id string) (*wire.Outcome, error) {
	if t.Store == nil {
		return nil, command.NeedsStore("tracking")
	}
	ctx, cancel := driver.WithDefaultTimeout(ctx, t.Timeout)
	defer cancel()
	o, err := t.read(ctx, service, id)
	if o == nil && err == nil {
		return nil, fmt.Errorf("%w: it was not submitted to this queue, its transaction has not committed, "+
			"its outcome has expired, or its row was deleted by hand", ErrNotFound)
	}
	return o, redact.Error(err)
}

func (t *Tracker) read(ctx context.Context, service, id string) (*wire.Outcome, error) {
	if id == "" || len(id) > wire.MaxID {
		return nil, nil
	}
	rows, err := driver.Find(ctx, t.Store, id)
	if err != nil {
		return nil, err
	}
	rows = slices.DeleteFunc(rows, func(row driver.Found) bool {
		return row.Message.Metadata[wire.Tracked] == "" || !wire.IsTopicOf(service, row.Topic)
	})
	if len(rows) > 0 {
		return t.readRow(ctx, service, &rows[0])
	}
	return t.readHistory(ctx, service, id, 0)
}

// readHistory returns nil unless the command has ended since a time.
func (t *Tracker) readHistory(ctx context.Context, service, id string, since int64) (*wire.Outcome, error) {
	ended, err := t.Store.Ticket(ctx, id)
	if err != nil || ended == nil || ended.Service != service || ended.Due < since {
		return nil, err
	}
	return OfEnded(ended)
}

// readRow goes by the mark of a tx command that is done, whose row goes only after its commit.
// A row that was given back after a commit in doubt looks as if it had never started.
func (t *Tracker) readRow(ctx context.Context, service string, row *driver.Found) (*wire.Outcome, error) {
	o := OfRow(&row.Row, row.Message, t.Now())
	if row.Started != 0 {
		stored, err := t.Store.Get(ctx, wire.ProgressKey(service, o.ID))
		if err != nil {
			return nil, err
		}
		o.Progress = wire.ProgressIn(stored.Value, row.Message.Payload)
	}
	mark, err := t.Store.Get(ctx, wire.DoneKey(service, o.ID))
	if err != nil {
		return nil, err
	}
	if done := InMark(mark); done != nil {
		done.Arguments = o.Arguments
		done.Progress = o.Progress
		return done, nil
	}
	if row.Token == 0 {
		return o, nil
	}
	// A mark that an earlier look has found may just have gone, with the row.
	ended, err := t.readHistory(ctx, service, o.ID, row.Started)
	return cmp.Or(ended, o), err
}

// Await waits for a final outcome, through any trouble with the store, until ctx or life ends.
func (t *Tracker) Await(ctx, life context.Context, service, id string) (*wire.Outcome, error) {
	ctx, cancel := driver.Either(driver.WithTx(ctx, nil), life)
	defer cancel()
	for pause, misses := minLook, 0; ; pause = min(2*pause, maxLook) {
		o, err := t.LookUp(ctx, service, id)
		switch {
		case err == nil && o.Final():
			return o, nil
		case errors.Is(err, ErrNotFound) || t.Store == nil:
			return nil, err
		case err != nil:
			driver.Pause(ctx, misses)
			misses++
		default:
			wait, stop := context.WithTimeout(ctx, pause)
			err = t.Store.AwaitEnd(wait, id)
			stop()
		}
		switch {
		case life.Err() != nil:
			return nil, &command.MayRunError{ID: id, Err: context.Cause(life)}
		case ctx.Err() != nil:
			return nil, &command.MayRunError{ID: id, Err: ctx.Err()}
		case errors.Is(err, driver.ErrClosed):
			return nil, &command.MayRunError{ID: id, Err: err}
		}
	}
}

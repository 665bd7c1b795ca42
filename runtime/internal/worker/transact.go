package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

var errCommittedEarly = errors.New("the method has committed a part of its transaction, " +
	"with Commit or a statement such as CREATE TABLE or TRUNCATE; " +
	"it is not tried again, since that would repeat those writes")

// transact calls the method in a transaction, with its commands, its outcome and its done mark.
func (t *try) transact(ctx context.Context, payload []byte) (err error) {
	j, transport := t.job, t.runner.Transport
	tx, err := transport.Store.Begin(ctx)
	if err != nil {
		return t.note(notRun(storeDown, redact.Error(err)))
	}
	defer func() {
		tx.Rollback()
		if tx.CommittedEarly != nil && tx.CommittedEarly() {
			r := describe(&j.route.Spec, errCommittedEarly, false)
			r.permanent = true
			err = t.note(r)
		}
	}()
	ctx = driver.WithTx(ctx, tx)
	// The done mark comes first, so that a second delivery cannot run beside the first.
	if j.origin == delivered || j.row != nil {
		if err := t.markDone(ctx, tx.CommittedEarly != nil); err != nil {
			return t.note(notLocked(err))
		}
	}
	if err := t.callMethod(ctx, payload); err != nil {
		return err
	}

	j = new(t.lookForCallback())
	// What the transaction writes cannot be refused if the command has been erased meanwhile. Its settlement can.
	done := result{kind: committed, untold: j.row != nil && j.callback != nil}
	if done.reply, err = t.runner.encryptReply(j, t.encodeResult()); err != nil {
		return t.note(notRun(storeDown, err))
	}
	var batch driver.Write
	// Under the switch the callback runs here too, after the commit.
	for i, call := range j.calls() {
		var o *wire.Outcome
		if (call.outcomeWanted() || done.untold) && j.origin != inlineCall {
			now := transport.Now()
			o = call.outcome(wire.Succeeded, done.reply, now)
			if o.Untold = done.untold; !o.Untold {
				batch.Put = append(batch.Put, call.callbackOf(o, now)...)
			}
		}
		switch {
		case o != nil && (call.isAskedFor() || o.Untold):
			batch.Set = append(batch.Set, call.doneMark(driver.AnsweredMark, o))
		case i > 0 && tx.CommittedEarly != nil:
			batch.Set = append(batch.Set, call.doneMark(driver.BegunMark, nil))
		}
	}
	// A late nil is success, so the try's timeout does not apply.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.runner.Timeout)
	defer cancel()
	if !batch.IsEmpty() {
		err = transport.Commit(ctx, batch)
	}
	if j.row != nil && j.row.IsKeyed() && !j.lease.Keeper.Held() {
		// Its turn may be another's by now.
		return t.note(notRun(storeDown, driver.ErrLeaseLost))
	}
	if err == nil {
		err = tx.Commit(ctx)
	}
	if err != nil {
		return t.note(result{kind: inDoubt, err: fmt.Errorf("commit: %w", redact.Error(err))})
	}
	return t.note(done)
}

// markDone sets the mark of each call. Only the first soon tells of another transaction that has it.
// Where the method may commit early, the others have version 0 until the end, which locks them and counts as none.
func (t *try) markDone(ctx context.Context, mayCommitEarly bool) error {
	store, calls := t.runner.Transport.Store, t.job.calls()
	if err := store.MarkDone(ctx, calls[0].doneMark(driver.BegunMark, nil)); err != nil || len(calls) == 1 {
		return err
	}
	version := int64(driver.BegunMark)
	if mayCommitEarly {
		version = 0
	}
	var rest driver.Write
	for _, call := range calls[1:] {
		rest.Set = append(rest.Set, call.doneMark(version, nil))
	}
	ctx, cancel := context.WithTimeout(ctx, t.runner.Timeout)
	defer cancel()
	return store.Commit(ctx, rest)
}

// readDone returns the done mark of a tx command, which has version 0 if there is none. A
// transaction that is still open may yet commit one, so then it fails with a [*driver.LockedError].
func (r *Runner) readDone(ctx context.Context, j *job) (driver.Record, error) {
	store, done := r.Transport.Store, j.doneMark(driver.BegunMark, nil)
	if found, err := store.Get(ctx, done.Key); err != nil || found.Version > 0 {
		return found, err
	}
	tx, err := store.Begin(ctx)
	if err != nil {
		return driver.Record{}, err
	}
	err = store.MarkDone(driver.WithTx(ctx, tx), done)
	tx.Rollback()
	if errors.Is(err, driver.ErrConflict) {
		return store.Get(ctx, done.Key)
	}
	return driver.Record{}, err
}

func notLocked(err error) result {
	if errors.Is(err, driver.ErrConflict) {
		return result{kind: alreadyDone, text: "its done mark has just expired"}
	}
	if holder, ok := errors.AsType[*driver.LockedError](err); ok {
		r := notRun(locked, holder)
		r.wait = holder.Age
		return r
	}
	return notRun(storeDown, redact.Error(err))
}

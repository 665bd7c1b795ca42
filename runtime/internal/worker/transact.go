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
		if err := t.markDone(ctx); err != nil {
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
	for _, call := range j.calls() {
		if !call.outcomeWanted() && !done.untold || j.origin == inlineCall {
			continue
		}
		now := transport.Now()
		o := call.outcome(wire.Succeeded, done.reply, now)
		o.Untold = done.untold
		if !o.Untold {
			batch.Put = append(batch.Put, call.callbackOf(o, now)...)
		}
		if call.isAskedFor() || o.Untold {
			batch.Set = append(batch.Set, call.doneMark(driver.AnsweredMark, o))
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

func (t *try) markDone(ctx context.Context) error {
	var marks []driver.Record
	for _, call := range t.job.calls() {
		marks = append(marks, call.doneMark(driver.BegunMark, nil))
	}
	return t.runner.Transport.Store.MarkDone(ctx, marks[0], marks[1:]...)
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

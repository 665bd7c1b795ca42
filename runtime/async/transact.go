package async

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// markKeep is how long a tx command is known to be done.
const markKeep = 30 * 24 * time.Hour

// committed is a tx command's transaction that has committed.
type committed struct {
	// outcome is nil if nobody asks for it.
	outcome *wire.Outcome
	// earlier says that another delivery committed it.
	earlier bool
}

// transact runs the method in a transaction, with its commands, its outcome and its done mark.
func (j *job) transact(ctx context.Context, payload []byte) verdict {
	tx, err := j.store.Begin(ctx)
	if err != nil {
		return verdict{err: storeError{redact(err)}}
	}
	defer tx.Rollback()
	inTx := driver.WithTx(ctx, tx)
	// The mark comes first, so that a second delivery cannot run beside the first.
	if !j.inline {
		if err := j.store.Lock(inTx, j.mark(1, nil)); err != nil {
			tx.Rollback()
			return j.checkMark(storeError{redact(err)})
		}
	}
	v := j.route.run(inTx, payload)
	if v.err != nil {
		return v
	}

	done := new(committed)
	var batch driver.Batch
	if j.observed() && !j.switched {
		done.outcome = j.outcome(wire.Succeeded, v.result, nil)
		if batch = j.conclusion(done.outcome); j.waits() || j.tracked() && !j.inline {
			batch.Set = append(batch.Set, j.mark(2, done.outcome))
		}
	}
	// A late nil is success, so the try's timeout does not apply.
	inTx, cancel := context.WithTimeout(context.WithoutCancel(inTx), j.cfg.SendTimeout)
	defer cancel()
	if len(batch.Set)+len(batch.Put) > 0 {
		err = j.commit(inTx, batch)
	}
	if err == nil {
		err = tx.Commit(inTx)
	}
	if err == nil {
		return verdict{result: v.result, done: done}
	}
	tx.Rollback()
	if err = fmt.Errorf("commit: %w", redact(err)); j.inline {
		return verdict{err: err}
	}
	return j.checkMark(err)
}

// mark says that the message is done. It keeps the outcome for a delivery that has to answer in this one's place.
func (j *job) mark(version int64, o *wire.Outcome) driver.Record {
	r := driver.Record{Key: wire.DoneKey(j.cfg.Queue, j.msg.UUID), Version: version, Keep: markKeep}
	if o != nil {
		brief := *o
		brief.Arguments = nil
		r.Value = wire.Marshal(&brief)
	}
	return r
}

// checkMark finds out whether the command is done in spite of failure.
func (j *job) checkMark(failure error) verdict {
	r, err := j.get(wire.DoneKey(j.cfg.Queue, j.msg.UUID))
	var o *wire.Outcome
	if err == nil {
		o, err = readOutcome(r)
	}
	switch {
	case err != nil:
		return verdict{err: storeError{errors.Join(failure, err)}}
	case r.Version == 0:
		return verdict{err: failure}
	}
	return verdict{done: &committed{outcome: o, earlier: true}}
}

func isStoreError(err error) bool { return errors.As(err, &storeError{}) }

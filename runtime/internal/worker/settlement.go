package worker

import (
	"maps"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// This file turns what a job writes into the settlement of its row. Like [decide], it only computes.

// settlement returns w as the end of the job's lease. The row goes on as the successor in w. If there is none, it is
// removed, and the history gets the outcome. o is nil unless the command has ended.
// p is what the store has told of another delivery, or nil.
func (j *job) settlement(w driver.Write, o *wire.Outcome, r *result, p *prior) driver.Write {
	w.Settle = &driver.Settlement{
		Ran: r.ran(), SnoozesAll: r.snoozesAll, Snooze: min(r.wait, command.MaxDelay), Erased: j.erased,
		Steps: j.steps(),
	}
	if at := slices.IndexFunc(w.Put, func(e driver.Envelope) bool { return e.Successor }); at >= 0 {
		next := w.Put[at]
		next.Once = j.isAlone()
		w.Settle.Next = &next
		// It may be the call that has killed the workers of its runs.
		w.Settle.Alone = wire.Count(next.Message.Metadata, wire.Redeliveries) >= suspectCrashes
		w.Put = slices.Delete(slices.Clone(w.Put), at, at+1)
	}
	if o == nil {
		return w
	}
	if wake := workflow.WakeFor(j.service, j.msg.Metadata, o, j.erased); wake != nil {
		w.Wake = wake
	}
	if j.head.Batch != "" {
		w.Settle.Count = driver.MemberCount(j.service, j.head.Batch, o.State)
	}
	if w.Settle.Next != nil {
		return w
	}
	w.Settle.Ending = j.ending(o, r)
	isAnswered, isUntold := r.kind == committed, r.untold
	if p != nil && p.outcome != nil {
		isAnswered, isUntold = true, p.outcome.Untold
	}
	switch {
	case j.route == nil || !j.route.Tx:
	case j.isAlone():
		w.Expire = append(slices.Clip(w.Expire), driver.Expiry{Key: wire.DoneKey(j.service, o.ID), Owner: o.ID})
	case isAnswered && j.isIndexed():
		w.Set = append(slices.Clip(w.Set), j.doneMark(driver.EmptiedMark, nil))
	case isUntold:
		told := *o
		told.Untold = false
		w.Set = append(slices.Clip(w.Set), j.doneMark(driver.ToldMark, &told))
	}
	return w
}

// ending is what the history gets of the job, or nil.
func (j *job) ending(o *wire.Outcome, r *result) *driver.Ending {
	// No erasure could find a command whose index could not be read.
	if j.erased || j.route != nil && !j.route.Indexes.AreIn(j.msg.Metadata) {
		return nil
	}
	e := j.retention.Ending(j.service, o, j.msg.Metadata, j.keep(), j.tracked)
	if e == nil {
		return nil
	}
	e.Amended = j.amended
	if j.progress != nil {
		e.Metadata = maps.Clone(e.Metadata)
		e.Metadata[wire.LastProgress] = string(wire.Marshal(j.progress))
		e.Amended = true
	}
	// A method that gives up since it is cancelled has not failed.
	if r.hasFailed() && (o.State == wire.Dead || o.State == wire.Expired) {
		e.Metadata = maps.Clone(e.Metadata)
		e.Amended = true
		j.noteFailure(e.Metadata, r, o.Finished)
	}
	return e
}

// isAlone reports that the command cannot come again once its row has gone. No other message has its ID, and no worker
// that has lost its lease may still be running it. A tx command then needs no mark that it is done.
func (j *job) isAlone() bool { return j.row != nil && j.row.Once && j.row.Token == 0 }

// expiries is how long the command's records last, once it is in a state and put is stored.
func (j *job) expiries(state string, put []driver.Envelope, now time.Time) []driver.Expiry {
	return append(j.keyExpiry(state, put, now), j.progressExpiry(state, put)...)
}

// keyExpiry is how long the command's dedupe key lasts, once it is in a state and put is stored.
func (j *job) keyExpiry(state string, put []driver.Envelope, now time.Time) []driver.Expiry {
	switch {
	case !j.stored:
	case (state == wire.CancelledState || state == wire.Expired) && !j.erased && (j.row == nil || !j.row.Replaced):
		return dedupe.Free(j.msg)
	case wire.IsFinal(state) && (j.row != nil || !j.head.Due.IsZero()):
		return dedupe.End(j.msg, now)
	case wire.IsFinal(state) || j.row != nil || len(put) == 0:
	case put[0].Own:
		return dedupe.Hold(j.msg)
	case wire.DueTime(put[0].Message.Metadata).After(now):
		return dedupe.Extend(j.msg, wire.DueTime(put[0].Message.Metadata).Sub(now))
	}
	return nil
}

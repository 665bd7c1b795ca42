package sqlq

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// work is one caller's part of a group. It happens whole, or not at all.
type work struct {
	// ack and set are conditions: the lease must be held, and each record written.
	ack *leased
	set []driver.Record
	// successor, if set, is what the row of ack becomes. Otherwise that is deleted.
	successor *Row
	// count is that of ack, as it was when the work was asked for.
	count     *driver.Count
	impatient bool

	insert      []Row
	acks, nacks []Lease
	claim       Claim
}

// attempt is how one try of some work ended.
type attempt struct {
	// claimed has leases that began after since.
	claimed []Row
	since   time.Time
	// locked has the tokens of acks and nacks, the whole group's, that have to be tried again.
	locked []int64

	err   error
	fault Fault
	// maybe says that it may have committed, and shared that the error may be due to another caller in its group.
	maybe, shared bool
}

func (a attempt) unmet() bool {
	return errors.Is(a.err, driver.ErrConflict) || errors.Is(a.err, driver.ErrLeaseLost)
}

var errLocked = errors.New("another transaction has locked the message's row")

// stillLocked moves the acks and nacks that found their rows locked out of w, and returns them.
func (w *work) stillLocked(a attempt) (locked work) {
	if len(a.locked) == 0 {
		return locked
	}
	tokens := setOf(a.locked)
	split := func(leases []Lease) (done, rest []Lease) {
		for _, l := range leases {
			if tokens[l.Token] {
				rest = append(rest, l)
			} else {
				done = append(done, l)
			}
		}
		return done, rest
	}
	w.acks, locked.acks = split(w.acks)
	w.nacks, locked.nacks = split(w.nacks)
	return locked
}

func (w *work) settles() bool { return len(w.acks)+len(w.nacks) > 0 }

// add takes on the acks and nacks of other.
func (w *work) add(other work) {
	w.acks, w.nacks = append(w.acks, other.acks...), append(w.nacks, other.nacks...)
}

// size is the bytes that w writes, about.
func (w *work) size() (bytes int) {
	for _, rec := range w.set {
		bytes += len(rec.Value)
	}
	for i := range w.insert {
		bytes += w.insert[i].size()
	}
	return bytes
}

// timeout is how long the database gets for work that writes so many bytes.
func timeout(bytes int) time.Duration {
	return statementTimeout + time.Duration(bytes>>20)*time.Second
}

// commitGroup gives each request its attempt, and closes w.
func (e *Engine) commitGroup(ctx context.Context, w Writer, group []*request) {
	shared := len(group) > 1
	fail := func(err error, committing bool) {
		fault := e.db.Classify(err)
		// Only a record can be locked for one caller.
		// Any other lock is in the way of all, who would gain nothing by trying one at a time.
		everyones := fault == Busy && (committing ||
			!slices.ContainsFunc(group, func(r *request) bool { return len(r.set) > 0 }))
		for _, r := range group {
			r.attempt = attempt{
				err:    err,
				fault:  fault,
				maybe:  committing && fault == Lost,
				shared: shared && !everyones,
			}
		}
	}
	for {
		var spoiled bool
		var err error
		if group, spoiled, err = meetConditions(ctx, w, group); err == nil && !spoiled {
			break
		}
		w.Close()
		if err == nil && len(group) > 0 {
			w, err = e.db.Writer(ctx)
		}
		if err != nil || len(group) == 0 {
			fail(cmp.Or(err, driver.ErrConflict), false)
			return
		}
	}
	defer w.Close()
	var step Step
	var added additions
	for _, r := range group {
		added.add(r.count)
		step.Delete = append(step.Delete, r.acks...)
		step.Release = append(step.Release, r.nacks...)
		step.Insert = append(step.Insert, r.insert...)
		if r.claim.Limit > 0 {
			step.Claims = append(step.Claims, r.claim)
		}
	}
	since := time.Now()
	result, err := e.applyCounting(ctx, w, step, added)
	if err != nil {
		fail(err, true)
		return
	}
	for _, r := range group {
		if r.since, r.locked = since, result.Locked; r.claim.Limit > 0 {
			r.claimed, result.Claimed = result.Claimed[0], result.Claimed[1:]
		}
	}
}

// meetConditions applies the group's conditions, and returns the requests that
// met theirs. If another met some but not all, the transaction is spoiled.
func meetConditions(ctx context.Context, w Writer, group []*request) (met []*request, spoiled bool, err error) {
	var step Step
	for _, r := range group {
		if r.successor != nil {
			step.Update = append(step.Update, Update{r.ack.Lease, r.successor})
		} else if r.ack != nil {
			step.Delete = append(step.Delete, r.ack.Lease)
		}
		step.Set = append(step.Set, r.set...)
	}
	if len(step.Delete)+len(step.Update)+len(step.Set) == 0 {
		return group, false, nil
	}
	// One order for all processes keeps groups from deadlocking.
	slices.SortFunc(step.Set, func(a, b driver.Record) int { return cmp.Compare(a.Key, b.Key) })
	for i := range step.Set {
		step.Set[i].Value = orEmpty(step.Set[i].Value)
	}
	result, err := w.Apply(ctx, step, false)
	if err != nil {
		return group, false, err
	}
	settled, written := setOf(result.Settled), setOf(result.Written)
	for _, r := range group {
		changed := false
		for _, rec := range r.set {
			if written[rec.Key] {
				changed = true
			} else {
				r.err = driver.ErrConflict
			}
		}
		switch {
		case r.ack == nil:
		case settled[r.ack.Token]:
			changed = true
		case slices.Contains(result.Locked, r.ack.Token):
			r.err, r.fault = errLocked, Busy
		default:
			r.err = driver.ErrLeaseLost
		}
		if r.err == nil {
			met = append(met, r)
		} else if changed {
			spoiled = true
		}
	}
	return met, spoiled, nil
}

func setOf[T comparable](list []T) map[T]bool {
	set := make(map[T]bool, len(list))
	for _, v := range list {
		set[v] = true
	}
	return set
}

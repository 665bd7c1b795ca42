package sqlq

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// work is one caller's part of a group. It happens whole, or not at all.
type work struct {
	// The lease and the records of Write are conditions: the first must be held, and each of the others written.
	driver.Write
	// keep is how long its messages last, or 0 for ever.
	keep time.Duration

	// remove and claims are an exchange, whose rows each fare by themselves.
	remove []*driver.Settlement
	claims []Claim
}

// attempt is how one try of some work ended.
type attempt struct {
	// claimed has leases that began after since.
	claimed [][]Row
	since   time.Time
	// removed and locked are the whole group's, as in a [Result].
	removed, locked []int64
	// changed has the rows that it changes and keeps, as of the time now.
	changed []driver.Change
	now     int64
	// woken tells of a workflow that it has made due.
	woken []driver.Notice

	err   error
	fault Fault
	// maybe says that it may have committed, and receipt then names any record that would show that.
	maybe   bool
	receipt string
	// shared says that the error may be due to another caller in its group.
	shared bool
}

func (a attempt) unmet() bool { return driver.IsOvertaken(a.err) }

// size is the bytes that w writes, about.
func (w *work) size() (bytes int) {
	for _, rec := range w.Set {
		bytes += len(rec.Value)
	}
	for i := range w.Put {
		bytes += sizeOf(w.Put[i].Message)
	}
	for _, s := range w.remove {
		bytes += len(s.Lease.Message.Payload)
	}
	for _, e := range w.Entries() {
		bytes += len(e.Head) + len(e.Body)
	}
	if w.Settle != nil {
		bytes += len(w.Settle.Lease.Message.Payload)
	}
	return bytes
}

// isLarge reports work that others should not have to wait for.
func (w *work) isLarge() bool { return len(w.Put) > maxGroup || w.size() > 2*maxGroupBytes }

// timeout is how long the database gets for work that writes so many bytes.
func timeout(bytes int) time.Duration {
	return statementTimeout + time.Duration(bytes>>20)*time.Second
}

// commitGroup gives each request its attempt, and closes w.
func (e *Engine) commitGroup(ctx context.Context, w Writer, group []*request) {
	shared := len(group) > 1
	isOneStep := onlySets(group)
	fail := func(err error, committing bool, receipt string) {
		fault := e.db.Classify(err)
		// Only a record can be locked for one caller.
		// Any other lock is in the way of all, who would gain nothing by trying one at a time.
		everyones := fault == Busy && (committing && !isOneStep ||
			!slices.ContainsFunc(group, func(r *request) bool { return len(r.Set) > 0 }))
		for _, r := range group {
			r.attempt = attempt{
				err:     err,
				fault:   fault,
				maybe:   committing && fault == Lost,
				receipt: receipt,
				shared:  shared && !everyones,
			}
		}
	}
	for {
		var spoiled bool
		var err error
		if group, err = checkRows(ctx, w, group); err == nil && !isOneStep {
			group, spoiled, err = setRecords(ctx, w, group)
		}
		if err == nil && !spoiled && len(group) > 0 {
			break
		}
		w.Close()
		if err == nil && len(group) > 0 {
			w, err = e.db.Writer(ctx)
		}
		if err != nil || len(group) == 0 {
			fail(cmp.Or(err, driver.ErrConflict), false, "")
			return
		}
	}
	defer w.Close()
	step, receipt := e.stepOf(group)
	if isOneStep {
		step.Set = recordsOf(group)
	}
	since := time.Now()
	result, err := w.Apply(ctx, step, true)
	if err != nil {
		fail(err, true, receipt)
		return
	}
	if isOneStep {
		checkWritten(group, result.Written)
	}
	for _, r := range group {
		r.since = since
		r.removed = result.Removed
		r.locked = result.Locked
		r.claimed, result.Claimed = result.Claimed[:len(r.claims)], result.Claimed[len(r.claims):]
	}
}

// stepOf returns all of a group's work but its conditions.
func (e *Engine) stepOf(group []*request) (step Step, receipt string) {
	all := writes{put: make([]driver.Envelope, 0, len(group))}
	var exchanged []*driver.Settlement
	isOnce := false
	for _, r := range group {
		if r.keep > 0 {
			kept := Messages(r.Put)
			kept.Columns = append(kept.Columns, Column{
				Name: "keep_until", Expression: `{now} + @`, Ints: slices.Repeat([]int64{Micros(r.keep)}, kept.Len),
			})
			step.Insert = append(step.Insert, kept)
			continue
		}
		all.add(r.Write)
		all.changes = append(all.changes, r.changed...)
		step.Tell = append(step.Tell, r.woken...)
		isOnce = isOnce || r.Note != nil && len(r.Put) > 0
		exchanged = append(exchanged, r.remove...)
		step.Claims = append(step.Claims, r.claims...)
	}
	step.Checked = len(exchanged) == 0
	all.remove = append(all.remove, exchanged...)
	all.changes = merged(all.changes)
	all.addTo(&step, e.shard)
	if isOnce || slices.ContainsFunc(all.put, func(e driver.Envelope) bool { return e.Once }) {
		receipt = addReceipt(&step)
	}
	return step, receipt
}

// writes sums up several, whose conditions have been met.
type writes struct {
	remove  []*driver.Settlement
	changes []driver.Change
	put     []driver.Envelope
	expire  []driver.Expiry
	counts  additions
	entries []driver.JournalEntry
	dropped []string
}

func (all *writes) add(w driver.Write) {
	all.put = append(all.put, w.Put...)
	all.expire = append(all.expire, w.Expire...)
	all.entries = append(all.entries, w.Entries()...)
	if w.Settle == nil {
		return
	}
	if w.Settle.DropsJournal() {
		all.dropped = append(all.dropped, w.Settle.Lease.Row.Journal())
	}
	all.counts.add(w.Settle.Count)
	if w.Settle.Removes() {
		all.remove = append(all.remove, w.Settle)
	}
}

func (all *writes) addTo(step *Step, shard string) {
	if len(all.remove) > 0 {
		step.Remove = removalOf(all.remove)
	}
	if len(all.changes) > 0 {
		step.Update = updateOf(all.changes)
	}
	if len(all.put) > 0 {
		step.Insert = append(step.Insert, Messages(all.put))
	}
	if len(all.entries) > 0 {
		step.Insert = append(step.Insert, entriesOf(all.entries))
	}
	step.Drop = all.dropped
	step.Expire = all.expire
	step.Add = all.counts.records(shard)
}

// onlySets reports a group whose requests each set one record, and do nothing that depends on that.
// It needs no round trip before its commit.
func onlySets(group []*request) bool {
	return !slices.ContainsFunc(group, func(r *request) bool {
		rest := r.Write
		rest.Set = nil
		return len(r.Set) != 1 || !rest.IsEmpty()
	})
}

// recordsOf returns a group's records in the one order that keeps the groups of all processes from deadlocking.
func recordsOf(group []*request) (records []driver.Record) {
	for _, r := range group {
		records = append(records, r.Set...)
	}
	slices.SortFunc(records, func(a, b driver.Record) int { return cmp.Compare(a.Key, b.Key) })
	return records
}

// setRecords writes a group's records, and returns what checkWritten does.
func setRecords(ctx context.Context, w Writer, group []*request) (met []*request, spoiled bool, err error) {
	step := Step{Set: recordsOf(group)}
	if len(step.Set) == 0 {
		return group, false, nil
	}
	result, err := w.Apply(ctx, step, false)
	if err != nil {
		return group, false, err
	}
	met, spoiled = checkWritten(group, result.Written)
	return met, spoiled, nil
}

// checkWritten returns the requests that have had all of their records written, and gives the others their error.
// If one of those has had some written, the transaction is spoiled.
func checkWritten(group []*request, keys []string) (met []*request, spoiled bool) {
	written := setOf(keys)
	for _, r := range group {
		if !slices.ContainsFunc(r.Set, func(rec driver.Record) bool { return !written[rec.Key] }) {
			met = append(met, r)
			continue
		}
		r.err = driver.ErrConflict
		spoiled = spoiled || slices.ContainsFunc(r.Set, func(rec driver.Record) bool { return written[rec.Key] })
	}
	return met, spoiled
}

func setOf[T comparable](list []T) map[T]bool {
	set := make(map[T]bool, len(list))
	for _, v := range list {
		set[v] = true
	}
	return set
}

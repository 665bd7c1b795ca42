package flow

import (
	"cmp"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// maxDebounces is how many times its wait a debounced command may be put off.
const maxDebounces = 10

// byAge orders duplicates, the oldest first. Only those that have come through a broker need a clock.
func byAge(a, b *row) int {
	switch {
	case a.Stamp == 0 && b.Stamp == 0:
		return cmp.Compare(a.Seq, b.Seq)
	case a.Stamp == b.Stamp:
		// One sender's tracking numbers rise.
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Seq, b.Seq))
	}
	return cmp.Or(cmp.Compare(cmp.Or(a.Stamp, a.Sent), cmp.Or(b.Stamp, b.Sent)), cmp.Compare(a.Seq, b.Seq))
}

func (c *row) isCancelled() bool { return c.State == driver.Cancelled || c.Flagged }

// mayReplace reports a row that takes the place of older duplicates. One that has started may have read the database
// before a send that has committed late. One that was cancelled before any round saw it has still replaced the others.
func (c *row) mayReplace() bool {
	if c.isCancelled() {
		return !c.Compared && !c.Replaced
	}
	return c.Started == 0 && !c.Replaced
}

func (r *round) isDue(c *row) bool {
	return c.Running || c.State == driver.Blocked || c.Line != "" || max(c.Due, c.StartAt) <= r.now
}

// replaces reports whether a row replaces an older one. A send for later leaves one that is already due.
func (r *round) replaces(newer, older *row) bool {
	return newer.Debounced || newer.StartAt <= r.now || !r.isDue(older)
}

// replaceDuplicates has each row that has a newer duplicate give way to that.
// If another transaction has one of them, the round leaves the key alone.
func (r *round) replaceDuplicates(k *key) {
	var heirs []*row
	var pairs [][2]*row
	for _, c := range slices.Backward(slices.SortedStableFunc(slices.Values(k.rows), byAge)) {
		at := slices.IndexFunc(heirs, func(heir *row) bool { return r.replaces(heir, c) })
		if at >= 0 && !c.isCancelled() && !c.Replaced {
			pairs = append(pairs, [2]*row{heirs[at], c})
		} else if c.mayReplace() {
			heirs = append(heirs, c)
		}
	}
	for _, pair := range pairs {
		if heir, older := pair[0], pair[1]; !older.Locked || !heir.Locked && !heir.isCancelled() {
			k.locked = false
			return
		}
	}
	for _, pair := range pairs {
		r.replace(pair[0], pair[1])
	}
	for _, heir := range heirs {
		if heir.Locked && !heir.isCancelled() {
			heir.Compared = true
			r.debounce(heir)
		}
	}
}

// replace cancels the older row. If that is running, its settlement does so, should it come back.
func (r *round) replace(heir, older *row) {
	older.Replaced = true
	if older.Token != 0 {
		return
	}
	if !heir.isCancelled() {
		r.inherit(heir, older)
	}
	if older.State != driver.New && r.isDue(older) {
		r.heirs = append(r.heirs, heir)
	}
	older.Row = older.CancelledAt(r.now)
}

// considerHeirs lets them go on at once. Under a steady stream of sends, each would be replaced in the next round.
func (r *round) considerHeirs() {
	for _, c := range r.heirs {
		if c.active || c.leased || !c.Locked || !r.mayStart(c) {
			continue
		}
		if c.State == driver.New {
			r.takeIn(c)
		}
		if c.State.Starts() && c.Due <= r.now {
			c.active = true
			r.named = append(r.named, c)
			r.advance(c)
		}
	}
}

// inherit gives a row the best priority of those that it replaces, and their place, so that a steady stream of sends
// cannot put it off for ever. In a sequence it keeps its own place, so that it passes nobody.
func (r *round) inherit(heir, older *row) {
	heir.Priority = max(heir.Priority, older.Priority)
	if heir.State.Starts() {
		heir.State = driver.ReadyAt(heir.Level())
	}
	switch {
	case heir.Debounced && older.Started == 0:
		heir.Since = min(cmp.Or(heir.Since, heir.Sent), cmp.Or(older.Since, older.Sent))
	case heir.Order == "" && r.isDue(heir) && r.isDue(older):
		// Its number is higher, so at the very same time it would come after those that were sent with the older.
		heir.Due = min(heir.Due, max(older.Due, older.StartAt)-1)
		heir.Since = min(cmp.Or(heir.Since, heir.Due), cmp.Or(older.Since, heir.Due))
		heir.StartAt = 0
	}
}

// debounce gives a row the wait of this worker's mark, within the bound that the first of its duplicates has set.
func (r *round) debounce(c *row) {
	if !c.Debounced || c.rule == nil || c.State != driver.New {
		return
	}
	wait := c.rule.Debounce.Microseconds()
	c.Since = cmp.Or(c.Since, c.Sent)
	c.StartAt = min(c.Sent+wait, c.Since+maxDebounces*wait)
	if c.Order != "" {
		// It joins its sequence at that time, and must pass none that was sent before it.
		c.StartAt = max(c.StartAt, c.Sent+1)
	}
}

package flow

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has what a limit and a rate have in common: waiters, which are served by priority and then by age.

const (
	// precedence is how long an unblocked waiter of another queue keeps its claim to a place, in microseconds.
	// That queue may have no worker.
	precedence = 1_500_000
	// snoozeKeep is how long after its end a SnoozeAll is remembered while nothing waits.
	snoozeKeep = time.Hour
	// busyKeep is how long a gate that has holders or waiters lasts. A round renews it once half of that has passed,
	// and no method runs for the other half.
	busyKeep = 365 * 24 * time.Hour
)

// gate is the part of a key that only a limit or a rate has.
type gate struct {
	driver.Gate
	stored driver.Gate
	// rule is nil while no command of the key is known here. numbers are its numbers for this key.
	rule    *rule
	numbers wire.Limits
	// stalled says that a waiter has gone on to another key, where all the others would have to wait too.
	stalled bool
}

// ifItHas returns nil unless the rule has a row's mark. The numbers of another mark may be those of other keys.
func (u *rule) ifItHas(mark string) *rule {
	if u == nil || u.mark != mark {
		return nil
	}
	return u
}

func (r *round) learn(k *key, rule *rule) {
	if k.rule == nil && rule != nil && k.isGate() {
		k.rule = rule
		k.numbers = r.flow.numbersOf(rule, k.name)
	}
}

// mostAtOnce bounds how many rows a round can start through the key.
func (k *key) mostAtOnce() int {
	switch {
	case k.kind() == wire.Limit && k.numbers.Limit > 0:
		return k.numbers.Limit
	case k.kind() == wire.Rate && k.numbers.Rate > 0:
		return k.numbers.Burst + int(k.numbers.Rate*maxLead.Seconds())
	}
	return math.MaxInt
}

// room returns how many more rows may start through a key now.
func (r *round) room(k *key) int {
	room := math.MaxInt
	switch {
	case k.SnoozedUntil > r.now || k.Probe != 0:
		return 0
	case k.rule == nil:
		// Its worker will hold the waiter back, or give it up.
		return 1
	case k.kind() == wire.Limit && k.numbers.Limit > 0:
		room = max(0, k.numbers.Limit-k.Running)
	case k.kind() == wire.Rate && k.numbers.Rate > 0:
		room = r.tokens(k)
	}
	if k.SnoozedUntil != 0 {
		return min(room, 1)
	}
	return room
}

// opensAt returns when a key that has no room should be looked at again, or 0 if only a settlement can make room.
func (r *round) opensAt(k *key) int64 {
	switch {
	case k.Probe != 0:
		return 0
	case k.kind() == wire.Rate && k.numbers.Rate > 0:
		return max(k.SnoozedUntil, r.nextToken(k))
	case k.SnoozedUntil > r.now:
		return k.SnoozedUntil
	}
	return 0
}

// countHolders corrects a limit for the holders that were deleted by hand, or whose leases have run out.
// Their own queue may have no worker left to find that.
func (r *round) countHolders(k *key) {
	if !k.audit {
		return
	}
	k.Running = 0
	for _, c := range k.rows {
		switch {
		case c.Line != wire.HoldersOf(k.name):
		case c.Running || !c.Locked:
			k.Running++
		default:
			c.Line = ""
		}
	}
}

// isWaiter reports a row that may yet start.
func (c *row) isWaiter() bool {
	return !c.gone && !c.leased && c.Token == 0 && !c.Flagged && (c.State.Starts() || c.State == driver.Blocked)
}

// waitersOf returns those of a key in the order in which they are to start.
// It leaves out a queue that is paused, and another queue that has not taken up its last place.
func (r *round) waitersOf(k *key) []*row {
	idle := map[string]bool{}
	for _, queue := range r.flow.cfg.Controls.Current().Paused {
		idle[wire.Topic(r.flow.cfg.Service, queue)] = true
	}
	waiters := slices.DeleteFunc(slices.Clone(k.rows), func(c *row) bool { return c.Line != k.name || !c.isWaiter() })
	for _, c := range waiters {
		idle[c.Topic] = idle[c.Topic] || c.Topic != r.Topic && c.State != driver.Blocked && c.Due+precedence <= r.now
	}
	slices.SortStableFunc(waiters, func(a, b *row) int { return cmp.Compare(a.Since, b.Since) })
	var byLevel [wire.Levels][]*row
	for _, c := range waiters {
		if !idle[c.Topic] {
			byLevel[c.Level()] = append(byLevel[c.Level()], c)
		}
	}
	waiters = waiters[:0]
	for passed := k.passed(); ; {
		waiting := [wire.Levels]bool{len(byLevel[0]) > 0, len(byLevel[1]) > 0, len(byLevel[2]) > 0}
		if waiting == [wire.Levels]bool{} {
			return waiters
		}
		l := passed.Next(waiting)
		passed.Served(l, waiting)
		waiters = append(waiters, byLevel[l][0])
		byLevel[l] = byLevel[l][1:]
	}
}

func (k *key) passed() scheduler.Passed {
	return scheduler.Passed{wire.Normal: k.PassedNormal, wire.Low: k.PassedLow}
}

// serveGate unblocks the waiters for which there is room, and blocks the others.
func (r *round) serveGate(k *key) {
	if probe := r.rows[k.Probe]; k.Probe != 0 && k.ends == 0 && (probe == nil || !probe.Running) {
		k.Probe = 0
	}
	r.returnOvertaken(k)
	waiters := r.waitersOf(k)
	room := min(r.room(k), len(waiters))
	for _, c := range waiters[room:] {
		if c.active {
			r.block(c, k.name)
		}
	}
	for _, c := range waiters[:room] {
		switch {
		case !c.Locked || !r.unblock(c):
		case k.kind() == wire.Limit && c.Rate != "":
			r.enter(c, c.Rate)
			k.stalled = isDecidedBy(c.rule.RateKey.Path, c.rule.LimitKey.Path)
		default:
			r.runnable = append(r.runnable, c)
		}
	}
}

// returnOvertaken sends a waiter back to its sequence if an earlier row has turned up there, as by a late commit.
// Without the sequence's lock a waiter cannot start in this round, and the claim that finds it checks again.
func (r *round) returnOvertaken(k *key) {
	for _, c := range k.rows {
		if c.Line != k.name || !c.Locked || !c.isWaiter() {
			continue
		}
		if sequence := r.keys[c.Order]; sequence != nil && sequence.locked && r.nextOf(sequence) != c {
			r.block(c, c.Order)
		}
	}
}

// isDecidedBy reports whether commands that agree on one key also agree on another, by the paths of the two.
func isDecidedBy(other, own string) bool { return other == "" || other == own }

// leave notes that a row which its rate has let through finds no room at its limit.
func (r *round) leave(c *row, full *key) {
	if rate := r.keys[c.Rate]; rate != nil && rate != full {
		rate.stalled = isDecidedBy(c.rule.LimitKey.Path, c.rule.RateKey.Path)
	}
}

// pass counts the start of a row, before which others may have been waiting.
func (r *round) pass(k *key, c *row) {
	var waiting [wire.Levels]bool
	for i := 0; k.Topics != "" && i < len(k.rows); i++ {
		other := k.rows[i]
		waiting[other.Level()] = waiting[other.Level()] || other.Line == k.name && other.isWaiter()
	}
	passed := k.passed()
	passed.Served(c.Level(), waiting)
	k.PassedNormal = passed[wire.Normal]
	k.PassedLow = passed[wire.Low]
	if k.SnoozedUntil != 0 {
		k.Probe = c.Seq
	}
}

// closeGate sees to it that the waiters who are left will be served, and stores the gate.
func (r *round) closeGate(k *key) {
	r.keepServing(k)
	topics := r.topicsOf(k)
	k.Topics = strings.Join(topics, " ")
	switch {
	case k.Running > 0 || len(topics) > 0:
		k.Expires = r.busyUntil(k)
	case k.SnoozedUntil != 0:
		k.Expires = max(k.Spent, k.SnoozedUntil+snoozeKeep.Microseconds())
	case k.Spent > r.now:
		k.Expires = k.Spent
	default:
		k.Gate = driver.Gate{Key: k.name}
	}
	if k.Gate != k.stored {
		r.changes.Gates = append(r.changes.Gates, k.Gate)
	}
}

// busyUntil returns when a gate that has holders or waiters expires. If the last of them is deleted by hand,
// no line leads the sweep to the gate, and only its expiry removes it.
func (r *round) busyUntil(k *key) int64 {
	from, keep := max(r.now, k.Spent, k.SnoozedUntil), busyKeep.Microseconds()
	switch {
	case !r.flow.durable:
		return math.MaxInt64
	case k.Expires > from+keep/2:
		return k.Expires
	}
	return from + keep
}

// keepServing leaves no waiter without something that will have a round look at its key: a settlement,
// an unblocked waiter of its queue, a waiter that sleeps until the key opens, or a visit.
func (r *round) keepServing(k *key) {
	waiters, room := r.waitersOf(k), r.room(k)
	// first has the best waiter of each queue, and awake the queues that have one which is due.
	first, awake := map[string]*row{}, map[string]bool{}
	for _, c := range waiters {
		first[c.Topic] = cmp.Or(first[c.Topic], c)
		awake[c.Topic] = awake[c.Topic] || c.State != driver.Blocked && c.Due <= r.now
	}
	if opens := r.opensAt(k); room == 0 && opens != 0 {
		for _, c := range waiters {
			if first[c.Topic] == c && !awake[c.Topic] {
				r.sleep(k, c, opens)
			}
		}
	}
	switch {
	case k.stalled && room > 0 || awake[r.Topic]:
	case first[r.Topic] == nil && !r.isCut(k, r.Topic):
	case first[r.Topic] == nil:
		r.revisit(k.name, r.pauseAfter(k))
	case room == 0:
	case waiters[0].Topic != r.Topic || waiters[0].Nested:
		r.revisit(k.name, min(micros(precedence), max(micros(k.Interval/1000), busyPause)))
	default:
		r.revisit(k.name, r.pauseAfter(k))
	}
}

// pauseAfter is the time until the next visit of a key, which is none if this round has got any of its rows further.
func (r *round) pauseAfter(k *key) time.Duration {
	if slices.ContainsFunc(k.rows, func(c *row) bool { return c.gone || c.Row != c.read }) {
		return 0
	}
	return 4 * busyPause
}

// sleep makes a waiter due when its key opens.
func (r *round) sleep(k *key, c *row, until int64) {
	if c.Nested {
		// Its caller keeps asking.
		until += offerTime.Microseconds()
	}
	switch {
	case c.Locked:
		c.State = driver.ReadyAt(c.Level())
		c.Due = until
	case c.State == driver.Blocked || c.Due > until:
		r.revisit(k.name, busyPause)
	}
}

// isCut reports whether a topic may have more waiters for a key than the round has read.
func (r *round) isCut(k *key, topic string) bool {
	var read [wire.Levels]int
	for _, c := range k.rows {
		if c.read.Line == k.name && c.read.Topic == topic {
			read[c.read.Level()]++
		}
	}
	return slices.Max(read[:]) >= k.head
}

// topicsOf returns those that may still have waiters for a key.
func (r *round) topicsOf(k *key) []string {
	topics := slices.DeleteFunc(strings.Fields(k.Topics), func(topic string) bool { return !r.isCut(k, topic) })
	for _, c := range k.rows {
		if c.Line == k.name && !c.gone {
			topics = append(topics, c.Topic)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(topics)))
}

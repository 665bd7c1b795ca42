package simulation

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The rules of flow control. A method counts as running while it has its lease.
//
//  9. A sequence runs one command at a time. None starts while one is unfinished, or holds it as a
//     dead letter, whose send had returned before its own began.
//  10. No more run at once than a limit says, also after SetLimit, and no more start in any time than a rate and its
//     burst. None starts while a SnoozeAll holds its key back.
//  11. A duplicate is replaced only by one that starts after its send has committed, or that ends without a try.
//     That one was sent later, and is not for later if the duplicate is due.
//  12. A command waits in a line only for its own key, and only while another has that key or is about to.
//  13. When all have ended, the store forgets each limit and rate.
//     One whose row was deleted by hand may have to expire.
//
// Rule 1 says that no holder outlives its worker or its command, and that no waiter is forgotten.

const (
	// limitedGroup is the group of the commands that have limit=2 for each key.
	limitedGroup, limitedLimit = "pair", 2
	// bothLimit is for all keys. Each key has a rate of 1 a second, with bothBurst.
	bothLimit, bothBurst = 3, 2
)

// flowTraits are those of a command under flow control.
type flowTraits struct {
	// sequence, limited, both and unique are its keys, or empty. A command with both has a limit and a rate.
	sequence, limited, both, unique string
	skips, delayed                  bool
}

// flowFacts is what has become of one.
type flowFacts struct {
	began, returned, storedAt, lastStart time.Time
	replays                              int
	deletedByHand                        bool
}

// flowModel is what is known of the keys.
type flowModel struct {
	// live has the tries that run, and rated the starts of each key that has a rate.
	live  []liveTry
	rated map[string][]time.Time
	// limits has what SetLimit was given for each key.
	limits map[string]int
	// snoozedUntil has the end of each gate's last SnoozeAll, and lastLeased each rate's last lease.
	// Both go by the store's names for the keys.
	snoozedUntil, lastLeased map[string]time.Time
	// orphaned has the keys of the rows that were deleted by hand.
	orphaned []string
}

// liveTry is a method that has not returned.
type liveTry struct {
	*command
	ctx   context.Context
	lease *lease
}

func newFlowModel() flowModel {
	return flowModel{
		rated:        map[string][]time.Time{},
		limits:       map[string]int{},
		snoozedUntil: map[string]time.Time{},
		lastLeased:   map[string]time.Time{},
	}
}

func keysOf(r *driver.Row) []string {
	return slices.DeleteFunc([]string{r.Order, r.Limit, r.Rate, r.Unique}, func(key string) bool { return key == "" })
}

// limitOf returns the number that is in force for a command which has a limit.
func (m *flowModel) limitOf(c *command) int {
	if c.both != "" {
		return bothLimit
	}
	return cmp.Or(m.limits[c.limited], m.limits[""], limitedLimit)
}

// leased notes the numbers under which a row was leased, since they may change before its method starts.
func (m *model) leased(l *lease) {
	r := &l.given.Row
	if r.Limit == "" {
		return
	}
	l.limit = m.limitOf(m.own(l.msg))
	l.snoozed = time.Now().Before(m.snoozedUntil[cmp.Or(r.Rate, r.Limit)])
	m.lastLeased[r.Rate] = time.Now()
}

func (m *flowModel) settled(s *driver.Settlement) {
	if s.SnoozesAll && s.Next != nil {
		gate := cmp.Or(s.Lease.Row.Rate, s.Lease.Row.Limit)
		// A successor that the store has refused for long becomes a dead letter, which has no due time.
		ends := []time.Time{m.snoozedUntil[gate], s.Next.Due, time.Now()}
		m.snoozedUntil[gate] = slices.MaxFunc(ends, time.Time.Compare)
	}
}

// gatesKeep is how long a limit or a rate may be remembered once nothing waits for it.
func (m *flowModel) gatesKeep() time.Duration {
	if len(m.snoozedUntil) > 0 {
		return time.Hour + time.Minute
	}
	return time.Minute
}

// checkStart holds a start against rules 9 and 10.
func (w *world) checkStart(ctx context.Context, p *process, c *command) {
	m := &w.model
	c.lastStart = time.Now()
	if c.both != "" {
		m.checkRate(c)
	}
	leases := w.leasesOf(p, c.id)
	if ctx.Err() != nil || len(leases) == 0 {
		return
	}
	own := leases[len(leases)-1]
	if own.snoozed {
		m.violate("#%d was leased and started while a SnoozeAll held its key back", c.n)
	}
	m.live = slices.DeleteFunc(m.live, func(t liveTry) bool {
		return t.ctx.Err() != nil && !errors.Is(context.Cause(t.ctx), async.ErrCancelled) ||
			!slices.Contains(w.leases, t.lease)
	})
	m.live = append(m.live, liveTry{c, ctx, own})
	if c.limited != "" || c.both != "" {
		m.checkLimit(c)
	}
	if c.sequence != "" {
		w.checkTurn(c)
	}
}

func (m *model) checkRate(c *command) {
	m.rated[c.both] = append(m.rated[c.both], time.Now())
	for i, at := range m.rated[c.both] {
		starts := len(m.rated[c.both]) - i
		if time.Since(at) < time.Duration(starts-bothBurst)*time.Second {
			m.violate("#%d is start %d within %v, which is over its rate", c.n, starts, time.Since(at))
		}
	}
}

// checkLimit goes by the number under which the last of the running commands was leased.
func (m *model) checkLimit(c *command) {
	sharing := slices.DeleteFunc(slices.Clone(m.live), func(t liveTry) bool {
		return t.limited != c.limited || (t.both == "") != (c.both == "")
	})
	last := slices.MaxFunc(sharing, func(a, b liveTry) int { return a.lease.since.Compare(b.lease.since) })
	if len(sharing) > last.lease.limit {
		m.violate("#%d runs over its limit", c.n)
	}
}

func (w *world) checkTurn(c *command) {
	m := &w.model
	others := m.live[:len(m.live)-1]
	if slices.ContainsFunc(others, func(t liveTry) bool { return t.sequence == c.sequence }) {
		m.violate("#%d runs beside another of its sequence", c.n)
	}
	for _, r := range w.rows() {
		if c.delayed || r.State == driver.Cancelled || r.Flagged {
			continue
		}
		b := m.own(r.Message)
		earlier := b != nil && b != c && b.sequence == c.sequence && !b.delayed && !b.returned.IsZero() &&
			b.returned.Before(c.began)
		if earlier && (!b.skips || b.replays == 0 && r.State != driver.Dead) {
			m.violate("#%d has passed #%d of its sequence, which is %s", c.n, b.n, stateName(r.State))
		}
	}
}

// checkRound has the parts of rules 2, 7, 11 and 12 that hold for each change of a round.
func (w *world) checkRound(r *round) {
	now := time.Now().UnixMicro()
	for _, c := range slices.Concat(r.changes.Update, r.changes.Leases) {
		if c.To.State == driver.Blocked && !slices.Contains(keysOf(&c.To), c.To.Line) {
			w.model.violate("row %d waits for %q, which is not its key", c.To.Seq, c.To.Line)
		}
		if !c.From.State.IsUnfinished() && c.From.Token == 0 && c.To.State.IsUnfinished() {
			w.model.violate("row %d was %s, and a round has queued it again", c.To.Seq, stateName(c.From.State))
		}
		if c.From.Replaced || !c.To.Replaced {
			continue
		}
		isDue := c.From.Running || max(c.From.Due, c.From.StartAt) <= now
		if !slices.ContainsFunc(slices.Collect(maps.Values(r.seen)), func(heir driver.Row) bool {
			return heir.Unique == c.From.Unique && heir.Seq > c.From.Seq && (!isDue || heir.StartAt <= now)
		}) {
			w.model.violate("row %d was replaced, with no newer duplicate that is as due", c.To.Seq)
		}
	}
}

// checkDuplicates has the rest of rule 11.
func (m *model) checkDuplicates() {
	for _, c := range m.commands {
		if c.unique == "" || c.cancelAsked ||
			!slices.Contains(slices.Collect(maps.Values(c.ends)), wire.CancelledState) {
			continue
		}
		if !slices.ContainsFunc(m.commands, func(d *command) bool {
			return d != c && d.unique == c.unique && (d.lastStart.After(c.storedAt) || d.cancelAsked ||
				d.deletedByHand || d.deadLetters > 0 && d.copies >= 10)
		}) {
			m.violate("#%d was lost to a duplicate that had started", c.n)
		}
	}
}

package flow

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// busyPause is the time until a key is visited again that another transaction has kept from being served.
const busyPause = 50 * time.Millisecond

// round is one transaction's decisions. Each row changes any number of times here, and once in the store.
type round struct {
	scheduler.Request
	flow   *Flow
	tx     driver.Round
	now    int64
	timing timing

	rows map[int64]*row
	keys map[string]*key
	// inOrder has the keys in the order in which they were asked for, and visited the names that were to be visited.
	inOrder []*key
	visited []string
	// claimed has the rows of each claim, and named those that the request has named.
	claimed [][]*row
	named   []*row
	// heirs has the rows that have replaced one which was due.
	heirs []*row

	// runnable has the rows that have passed their keys, and starts those that have been leased.
	runnable []*row
	starts   []start
	// misfits has rows that lack the keys of this worker's mark, and offered the nested calls whose turn has come.
	misfits []driver.Row
	offered []int64
	changes driver.Changes
	outcome scheduler.Outcome
}

type start struct {
	*row
	hasWorker bool
	window    scheduler.Window
	followers int
}

func newRound(f *Flow, request scheduler.Request, tx driver.Round) *round {
	r := &round{Request: request, flow: f, tx: tx, rows: map[int64]*row{}, keys: map[string]*key{}}
	r.outcome.Revisit = map[string]time.Duration{}
	return r
}

// decide only computes.
func (r *round) decide() {
	r.eachLocked(wire.Unique, r.replaceDuplicates)
	r.eachLocked(wire.Limit, r.countHolders)
	for _, w := range r.Settle {
		r.outcome.Settled = append(r.outcome.Settled, r.settle(w))
	}
	considered := make([][]*row, len(r.claimed))
	for i, rows := range r.claimed {
		considered[i] = r.considerAll(rows)
	}
	r.considerAll(r.named)
	r.considerHeirs()
	r.eachLocked(wire.Order, r.serveSequence)
	r.eachLocked(wire.Limit, r.serveGate)
	r.eachLocked(wire.Rate, r.serveGate)
	r.startRunnable(considered)
	r.eachLocked(wire.Gather, r.closeGathering)
	r.eachLocked(wire.Limit, r.closeGate)
	r.eachLocked(wire.Rate, r.closeGate)
	for i := range r.claimed {
		r.outcome.Claims = append(r.outcome.Claims, r.progress(i, considered[i]))
	}
	for _, name := range r.visited {
		if k := r.keys[name]; k == nil || !k.locked {
			r.revisit(name, busyPause)
		}
	}
}

func (r *round) eachLocked(kind string, fn func(*key)) {
	for _, k := range r.inOrder {
		if k.locked && k.kind() == kind {
			fn(k)
		}
	}
}

func (r *round) revisit(name string, wait time.Duration) {
	if earlier, ok := r.outcome.Revisit[name]; !ok || wait < earlier {
		r.outcome.Revisit[name] = wait
	}
}

// needsAdmission reports a row whose method may run if it is leased. The worker that gets any other only settles it:
// it is cancelled, has been in a crash, is unknown here, or is a nested call whose caller has gone.
func (r *round) needsAdmission(c *row) bool {
	return c.State != driver.Cancelled && !c.Flagged && c.Token == 0 && (!c.Nested || r.Calling) &&
		(c.rule != nil || c.State == driver.New)
}

// considerAll takes rows as far as their keys let them go, in order, and returns those that it has come to.
// It stops at one that has to be given its keys, since that may be ahead of the rest in a sequence.
func (r *round) considerAll(rows []*row) []*row {
	for i, c := range rows {
		switch {
		case c.settlement != nil:
			// Its lease had run out, so a claim has found it, but this round has settled it after all.
		case c.Running:
			// Its lease was renewed outside its row.
			c.Due = r.now + precedence
		case c.read.State != driver.Cancelled && c.State == driver.Cancelled:
		case !r.needsAdmission(c):
			r.lease(start{row: c})
		case c.rule != nil && c.rule.mark != c.Mark:
			r.misfits = append(r.misfits, c.read)
			return rows[:i]
		case len(r.keysOf(&c.Row)) < len(namesOf(&c.Keys)):
			return rows[:i]
		case !r.hasKeys(&c.Row):
		case c.State == driver.New:
			r.takeIn(c)
		default:
			c.active = true
			r.advance(c)
		}
	}
	return rows
}

// takeIn gives a new or a rescheduled row the time at which it is due.
func (r *round) takeIn(c *row) {
	c.State = driver.ReadyAt(c.Level())
	c.Line = ""
	c.Due = max(c.Due, c.StartAt)
	if c.Gather != "" {
		r.gather(c)
	}
	if c.Order == "" || c.Turn == driver.Holds || c.Turn == 0 && c.StartAt == 0 {
		return
	}
	if c.Turn == 0 || c.Debounced {
		sequence := r.keys[c.Order]
		sequence.reordered = sequence.reordered || c.StartAt > c.Turn
		c.Turn = c.StartAt
	}
	r.revisit(c.Order, 0)
}

// advance puts a row that is due in the line of the first key that it has yet to pass. The keys are served afterwards.
func (r *round) advance(c *row) {
	switch {
	case c.State == driver.Blocked:
		// It is a nested call that asks for its turn again.
	case c.Order != "" && r.nextOf(r.keys[c.Order]) != c:
		r.block(c, c.Order)
	case c.Line != "":
	case c.Limit != "" || c.Rate != "":
		r.enter(c, cmp.Or(c.Limit, c.Rate))
	default:
		r.runnable = append(r.runnable, c)
	}
}

// enter makes a row a waiter of a key. It keeps its place from one line to the next.
func (r *round) enter(c *row, line string) {
	c.Line = line
	c.Since = cmp.Or(c.Since, min(c.Due, r.now))
}

func (r *round) block(c *row, line string) {
	r.enter(c, line)
	c.State = driver.Blocked
}

// unblock makes a waiter that is locked due now. It goes behind the rows that are ready, so the keys take turns,
// however long each one's line is. It reports whether the row may go on in this round.
func (r *round) unblock(c *row) bool {
	if c.Nested && !c.active {
		r.offer(c)
		return false
	}
	if c.State == driver.Blocked || c.Due > r.now {
		c.State = driver.ReadyAt(c.Level())
		c.Due = r.now
	}
	c.active = c.active || r.mayStart(c)
	return c.active
}

// mayStart reports whether this round could start a row that it has not claimed.
func (r *round) mayStart(c *row) bool {
	return c.Topic == r.Topic && !r.Calling && r.needsAdmission(c) && c.rule.ifItHas(c.Mark) != nil && r.hasKeys(&c.Row)
}

// startRunnable gives the free workers first to the rows that were claimed for them, and then to the unblocked ones.
func (r *round) startRunnable(considered [][]*row) {
	claimed := map[*row]bool{}
	for _, c := range slices.Concat(append(slices.Clip(r.claimed), r.named)...) {
		claimed[c] = true
	}
	slices.SortStableFunc(r.runnable, func(a, b *row) int {
		return cmp.Or(cmp.Compare(a.State, b.State), a.Place().Compare(b.Place()))
	})
	for _, c := range r.runnable {
		if claimed[c] {
			r.tryStart(r.leaderFor(c), c.State.Level())
		}
	}
	// A claim that was cut short keeps a worker, so that a busy key cannot hold up the rows behind it.
	for i, claim := range r.Claims {
		if l := claim.State.Level(); claim.State.Starts() && r.hasMore(i, considered[i]) && r.Free[l] > 0 {
			r.Free[l]--
		}
	}
	for _, c := range r.runnable {
		for l := c.Level(); !claimed[c] && !c.leased && l < wire.Levels; l++ {
			r.tryStart(c, l)
		}
	}
}

func (r *round) hasMore(claim int, considered []*row) bool {
	return len(considered) < len(r.claimed[claim]) || len(r.claimed[claim]) >= r.Claims[claim].Limit
}

// tryStart leases a row if a worker of a level is free, and its limit and its rate still have room.
func (r *round) tryStart(c *row, worker wire.Level) {
	if c.State == driver.Blocked || c.leased || c.Due > r.now && c.Gather != "" || r.Free[worker] == 0 && !r.Calling {
		return
	}
	limit, rate := r.keys[c.Limit], r.keys[c.Rate]
	for _, k := range [...]*key{limit, rate} {
		if k != nil && r.room(k) == 0 {
			r.leave(c, k)
			r.block(c, k.name)
			return
		}
	}
	followers, mayStart := r.followersOf(c)
	if !mayStart {
		return
	}
	r.Free[worker]--
	s := start{row: c, hasWorker: true, followers: len(followers)}
	c.Standing = driver.Standing{Turn: c.Turn, Compared: c.Compared}
	if c.Order != "" {
		c.Turn = driver.Holds
	}
	if limit != nil {
		r.pass(limit, c)
		limit.Running++
		c.Line = wire.HoldersOf(c.Limit)
	}
	if rate != nil {
		r.pass(rate, c)
		s.window = r.spend(rate)
	}
	r.lease(s)
	for _, follower := range followers {
		follower.State = driver.ReadyAt(follower.Level())
		follower.Standing = driver.Standing{Turn: follower.Turn}
		r.lease(start{row: follower})
	}
}

func (r *round) lease(s start) {
	s.leased = true
	r.starts = append(r.starts, s)
}

// progress tells a claim's cursor which rows need another look.
func (r *round) progress(claim int, considered []*row) scheduler.Progress {
	p := scheduler.Progress{More: r.hasMore(claim, considered), Blocked: map[driver.Crowd]int{}}
	for _, c := range considered {
		stays := !c.leased && c.State == c.read.State && c.Due <= r.now
		if stays && c.active && !r.Scouting {
			// It lacks only a worker.
			p.More = true
			break
		}
		if stays && p.Passed == (driver.Place{}) {
			p.Passed = c.read.Place()
		}
		if !c.leased {
			p.Idle++
		}
		if c.State == driver.Blocked {
			p.Blocked[driver.Crowd{Command: c.Command, Mark: c.Mark, Key: c.Line}]++
		}
		p.Last = c.read.Place()
	}
	return p
}

// commit writes what differs from the store.
func (r *round) commit() error {
	c := &r.changes
	c.Leases = make([]driver.Change, 0, len(r.starts))
	for _, s := range r.starts {
		c.Leases = append(c.Leases, driver.Change{From: s.read, To: s.Row})
	}
	for _, seq := range slices.Sorted(maps.Keys(r.rows)) {
		row := r.rows[seq]
		if row.gone || row.leased || !row.Locked || row.Row == row.read && row.settlement == nil {
			continue
		}
		change := driver.Change{From: row.read, To: row.Row}
		if row.settlement != nil && row.settlement.Next != nil {
			change.Metadata = row.settlement.Next.Message.Metadata
		}
		c.Update = append(c.Update, change)
		r.tell(row)
	}
	if c.IsEmpty() {
		return nil
	}
	began := r.flow.cfg.Now()
	leases, err := r.tx.Commit(*c)
	if err != nil {
		return err
	}
	r.outcome.Changed = true
	for i, lease := range leases {
		s := r.starts[i]
		started := scheduler.Start{Lease: lease, HasWorker: s.hasWorker, Window: s.window, Followers: s.followers}
		r.outcome.Started = append(r.outcome.Started, started)
	}
	if len(leases) > 0 {
		r.flow.commitTime.see(r.flow.cfg.Now().Sub(began))
	}
	return nil
}

// tell has other processes hear of a row that is now due, and that this one is not about to start.
func (r *round) tell(c *row) {
	wasDue := c.read.State == c.State && c.read.Due <= r.now
	if c.State > driver.Low || c.Due > r.now || wasDue || c.Topic == r.Topic && r.Free[c.State.Level()] > 0 {
		return
	}
	notice := driver.Notice{Topic: c.Topic, State: c.State, Due: c.Due}
	if !slices.Contains(r.changes.Tell, notice) {
		r.changes.Tell = append(r.changes.Tell, notice)
	}
}

package flow

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file makes runs of the calls that have one gather key.
//
// A call is due when its wait is over. The key's gate counts the elements that come meanwhile, and the call that fills
// a run is due at once. The count may be too high, so the round that could start that call looks at the others
// themselves. A call that starts is the run's leader: it alone has passed a limit and a rate, and has a worker.
// Its followers are leased with it.

const (
	// maxRunSize bounds the bytes of the arguments of a run that has more than one call.
	maxRunSize = 4 << 20
	// maxMembers bounds the rows that are read for the further runs of one key.
	maxMembers = 2000
	// regroupTime is how long a call that comes back waits for those that have come back with it.
	regroupTime = 500 * time.Millisecond
)

// gathering is the part of a key that only a gather key has. Its head is 0 unless its members were read.
type gathering struct {
	// seen counts the key's first rows that need no other look, and runs those that the round has started.
	seen, runs int
}

// ungathered returns a row without the key that its settlement does not need.
func ungathered(r driver.Row) *driver.Row {
	r.Gather = ""
	return &r
}

// gather gives a new call the end of its wait, and counts it.
func (r *round) gather(c *row) {
	if c.rule == nil {
		return
	}
	c.Turn = cmp.Or(c.Turn, c.StartAt+driver.Micros(c.rule.GatherWait))
	c.Due = c.Turn
	k := r.keys[c.Gather]
	if c.Due <= r.now || c.StartAt > r.now+1 {
		return
	}
	if k.Running == 0 {
		k.Expires = c.Turn
	}
	if k.Running += c.Elements; k.Running >= c.rule.Gather || c.Size >= maxRunSize {
		k.Running = 0
		c.Due = r.now
	}
}

// members asks for the calls that may follow those which this round could start.
func (r *round) members() (heads []driver.Head) {
	free := r.Free[wire.High] + r.Free[wire.Normal] + r.Free[wire.Low]
	at := map[string]int{}
	for _, c := range slices.Concat(append(slices.Clip(r.claimed), r.named)...) {
		k := r.keys[c.Gather]
		if free == 0 || k == nil || !c.State.Starts() || !r.mayStart(c) {
			continue
		}
		i, isKnown := at[k.name]
		if r.isFull(c, k.runs) || isKnown && k.head+r.rowsOfRun(c) > maxMembers {
			continue
		}
		if !isKnown {
			i = len(heads)
			at[k.name] = i
			heads = append(heads, driver.Head{Key: k.name, From: r.now - driver.Micros(c.rule.GatherWait)})
			// That shows whether there are more.
			k.head = 1
		}
		free--
		k.runs++
		k.head += r.rowsOfRun(c)
		heads[i].Limit = k.head
		heads[i].From = min(heads[i].From, c.StartAt)
	}
	for name := range at {
		r.keys[name].runs = 0
	}
	return heads
}

// isFull reports that a call's limit or rate has room for no more than so many runs.
func (r *round) isFull(c *row, runs int) bool {
	return slices.ContainsFunc([]*key{r.keys[c.Limit], r.keys[c.Rate]}, func(k *key) bool {
		return k != nil && k.ends == 0 && !k.audit && k.Probe == 0 && r.room(k) <= runs
	})
}

// rowsOfRun returns how many calls a run may take. Unless the run must be full, it supposes that they are alike.
func (r *round) rowsOfRun(leader *row) int {
	size := leader.rule.Gather
	if leader.Turn > r.now {
		return size
	}
	return min(size, 8+2*size/leader.Elements, 8+2*maxRunSize/max(1, leader.Size))
}

func (r *round) mayJoin(c *row) bool {
	return !c.gone && !c.leased && c.Token == 0 && !c.Flagged && c.settlement == nil && c.State.IsUnfinished() &&
		c.StartAt <= r.now && !c.IsOverdue(r.now) && c.Topic == r.Topic && c.rule.ifItHas(c.Mark) != nil
}

// leaderFor passes the worker of a claimed row that has become a follower to the first call that is left of its key.
// Any other row keeps its worker, and so does one whose stand-in would first have to join the line of a limit or a
// rate.
func (r *round) leaderFor(claimed *row) *row {
	k := r.keys[claimed.Gather]
	if k == nil || !claimed.leased {
		return claimed
	}
	for _, c := range k.rows[k.seen:] {
		if !c.Locked || !r.mayJoin(c) {
			continue
		}
		if c.Limit != "" || c.Rate != "" || c.Level() != claimed.Level() || !r.mayStart(c) {
			break
		}
		if c.State == driver.New {
			r.takeIn(c)
		}
		c.Due = min(c.Due, r.now)
		return c
	}
	return claimed
}

// followersOf returns the calls that are to run with one which has a worker. It reports false if that is to wait.
func (r *round) followersOf(leader *row) (followers []*row, mayStart bool) {
	k := r.keys[leader.Gather]
	if k == nil || leader.IsOverdue(r.now) {
		return nil, true
	}
	if k.head == 0 {
		return nil, false
	}
	elements, size, turn := leader.Elements, leader.Size, leader.Turn
	isFull, next := false, k.seen
	for ; next < len(k.rows) && !isFull; next++ {
		c := k.rows[next]
		if c == leader || !c.Locked || !r.mayJoin(c) {
			continue
		}
		if isFull = elements+c.Elements > leader.rule.Gather || size+c.Size > maxRunSize; isFull {
			break
		}
		followers = append(followers, c)
		elements += c.Elements
		size += c.Size
		turn = min(turn, cmp.Or(c.Turn, c.StartAt+driver.Micros(leader.rule.GatherWait)))
	}
	switch {
	case isFull || elements >= leader.rule.Gather || size >= maxRunSize:
	case k.runs > 0 && len(k.rows) >= k.head:
		// The next round reads the rest.
		return nil, false
	case turn > r.now:
		leader.Line = ""
		leader.Due = leader.Turn
		k.Running = elements
		k.Expires = turn
		return nil, false
	}
	k.seen = next
	k.runs++
	return followers, true
}

// closeGathering stores the count. After a run that is unknown, so the first call that is left has it made anew.
func (r *round) closeGathering(k *key) {
	if k.runs > 0 {
		k.Running = 0
		at := slices.IndexFunc(k.rows, func(c *row) bool { return c.Locked && c.State.Starts() && r.mayJoin(c) })
		if at >= 0 && k.rows[at].Line == "" {
			k.rows[at].Due = min(k.rows[at].Due, r.now)
		}
	}
	if k.Running == 0 {
		k.Gate = driver.Gate{Key: k.name}
	}
	if k.Gate != k.stored {
		r.changes.Gates = append(r.changes.Gates, k.Gate)
	}
}

// regather lets a call whose lease has ended join another run.
func (r *round) regather(c *row, s *driver.Settlement) {
	switch {
	case s.Alone:
		c.Gather = ""
		c.Turn = 0
	case s.Release || c.rule == nil:
		c.StartAt = min(c.Due, r.now)
	default:
		c.StartAt = c.Due
		c.Due += driver.Micros(min(c.rule.GatherWait, regroupTime))
		c.Turn = c.Due
	}
}

var errSnoozed = errors.New("a SnoozeAll holds its key back")

// AwaitRate waits for another start of the rate of a row that is running, if it has one.
func (f *Flow) AwaitRate(ctx context.Context, of *driver.Row) error {
	for misses := 0; of.Rate != ""; misses++ {
		w, err := f.reserve(ctx, of)
		switch {
		case errors.Is(err, driver.ErrLocked) && driver.Pause(ctx, misses):
		case err != nil || w == nil:
			return err
		case !driver.Sleep(time.Until(w.(window).from), ctx.Done()):
			return ctx.Err()
		case w.Await(false):
			return nil
		}
	}
	return nil
}

// reserve takes a rate's next start, however far off that is.
func (f *Flow) reserve(ctx context.Context, of *driver.Row) (w scheduler.Window, err error) {
	err = f.cfg.Store.Round(ctx, func(tx driver.Round) error {
		r := newRound(f, scheduler.Request{Topic: of.Topic}, tx)
		k := r.ask(nil, of.Rate, f.ruleOf(of.Command))[0]
		switch _, err := r.look(driver.Look{Keys: []string{k.name}, Gates: []string{k.name}}); {
		case err != nil:
			return err
		case !k.locked:
			return driver.ErrLocked
		case k.SnoozedUntil > r.now:
			return errSnoozed
		}
		w = r.spend(k)
		k.Expires = max(k.Expires, k.Spent)
		_, err := tx.Commit(driver.Changes{Gates: []driver.Gate{k.Gate}})
		return err
	})
	return w, err
}

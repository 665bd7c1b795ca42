package scheduler

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// maxPerTurn bounds the settlements, the visits and the workerless rows of one turn.
	// It also bounds the commands that start, while all have the normal priority.
	maxPerTurn = 256
	// lockedPause is how soon a settlement whose row or key was locked is first tried again.
	lockedPause = 2 * time.Millisecond
)

// turn is a request, and whom it is for.
type turn struct {
	Request
	settling []*settling
	// cursors has that of each claim.
	cursors []*cursor
	// workers are those that the turn has set aside.
	workers *reservation
	// isShortcut says that it passes over the commands that have flow control.
	isShortcut bool
}

func (t *turn) isEmpty() bool { return len(t.Settle)+len(t.Claims)+len(t.Visit) == 0 }

func (s *Scheduler) room() (int, time.Duration) {
	switch {
	case s.fetching.Err() != nil:
		return 0, driver.Forever
	case s.cfg.Queue == nil:
		return math.MaxInt, driver.Forever
	}
	return s.cfg.Queue.Room()
}

// unsettled weighs the deliveries that only have to be settled. A follower counts for little, or one run would stop the
// claims until it is settled.
func (s *Scheduler) unsettled() int { return s.leaving + s.leavingFollowers/8 }

// gather takes the work that has come up. If there is none, wait is when there will be some.
func (s *Scheduler) gather() (t turn, wait time.Duration) {
	room, wait := s.room()
	s.mu.Lock()
	defer s.mu.Unlock()
	t.Topic = s.cfg.Topic
	wait = min(wait, s.takeSettlements(&t), s.takeVisits(&t))
	// A command gives its worker back before it is settled, so the workers alone would not bound those in hand.
	// Those that were fetched ahead may be of the turn that has just settled them, or of the one that is about to.
	spare := max(0, s.cfg.Slots.size+maxPerTurn+2*s.pace.ahead-s.unsettled())
	ahead := min(s.pace.ahead, room-s.cfg.Slots.size, spare-s.cfg.Slots.size)
	room = min(room, spare, s.cfg.Slots.size)
	t.isShortcut = s.pace.shortcuts > 0 && !s.hasKeys(t.Request)

	var wanted [wire.Levels]int
	for _, c := range s.cursors {
		wait = min(wait, c.comeBack())
		if !t.isShortcut {
			c.endShortcut()
		}
		// A claim is nearly free in a commit that settles anyway.
		c.wanted = c.wanted || c.state == driver.Ready && len(t.Settle) > 0 && (!s.controlled || t.isShortcut)
		if c.wanted && s.needsWorker(c.state) {
			wanted[c.state.Level()] = room
		}
	}
	for _, w := range t.Settle {
		// The next of its key may start in the same commit.
		if row := &w.Settle.Lease.Row; row.IsKeyed() {
			wanted[row.Level()] = min(wanted[row.Level()]+1, room)
		}
	}
	if !s.chooseWorkers(&t, wanted, room, ahead) {
		return t, 0
	}
	if s.fetching.Err() == nil {
		s.addClaims(&t, min(spare, maxPerTurn))
	}
	if t.isEmpty() {
		t.workers.end(0)
	}
	return t, wait
}

// chooseWorkers sets how many commands of each priority the turn may start, of which ahead may have no worker yet.
// It reports false if the turn cannot claim until the last turn's rows have been handed out.
func (s *Scheduler) chooseWorkers(t *turn, wanted [wire.Levels]int, room, ahead int) bool {
	isAllNormal := wanted[wire.High]+wanted[wire.Low] == 0
	if isAllNormal {
		// The store can then work on the next rows while these run.
		wanted[wire.Normal] = min(wanted[wire.Normal], maxPerTurn)
	}
	mayFetchAhead := ahead > 0 && isAllNormal
	switch {
	case s.overlap == nil:
		s.demand.want(&wanted)
		t.Free = s.demand.take(room)
		t.workers = s.cfg.Slots.reserve(t.Free)
	case mayFetchAhead:
		// The last turn's rows have the workers until this one is over.
		t.Free[wire.Normal] = wanted[wire.Normal]
	default:
		return false
	}
	if mayFetchAhead && t.Free[wire.Normal] > 0 {
		t.Free[wire.Normal] += ahead
	}
	return true
}

// addClaims has the turn claim from each state that may have due rows.
// It takes at most workerless of those that need no worker.
func (s *Scheduler) addClaims(t *turn, workerless int) {
	var except []string
	if s.cfg.Queue != nil {
		except = s.cfg.Queue.Elsewhere()
	}
	if t.isShortcut {
		except = slices.Concat(except, s.cfg.Controlled)
	}
	free := t.Free
	for _, c := range s.cursors {
		limit := workerless
		if s.needsWorker(c.state) {
			limit = free[c.state.Level()]
		}
		if !c.wanted || limit == 0 {
			continue
		}
		if !t.isShortcut {
			c = s.overtaking.instead(c)
		}
		if s.needsWorker(c.state) {
			free[c.state.Level()] = 0
			limit += c.lookAhead
		}
		t.cursors = append(t.cursors, c)
		claim := driver.Claim{Topic: t.Topic, State: c.state, After: c.begin(), Limit: limit, Except: except}
		if t.isShortcut {
			c.takeShortcut()
		}
		if c.state != driver.Cancelled {
			claim.Owning = s.cfg.Owning
		}
		t.Claims = append(t.Claims, claim)
	}
}

func (s *Scheduler) takeSettlements(t *turn) (wait time.Duration) {
	wait = driver.Forever
	most := maxPerTurn
	if !s.controlled {
		most = math.MaxInt
	}
	s.late = nil
	t.Settle = slices.Grow(t.Settle, min(most, len(s.pending)))
	s.pending = slices.DeleteFunc(s.pending, func(p *settling) bool {
		if early := time.Until(p.notBefore); !p.notBefore.IsZero() && early > 0 {
			wait = min(wait, early)
			return false
		}
		if len(t.settling) == most {
			return false
		}
		t.settling = append(t.settling, p)
		t.Settle = append(t.Settle, p.write)
		return true
	})
	return wait
}

func (s *Scheduler) takeVisits(t *turn) (wait time.Duration) {
	wait = driver.Forever
	if len(s.visits) == 0 || s.fetching.Err() != nil {
		return wait
	}
	for _, key := range slices.Sorted(maps.Keys(s.visits)) {
		if early := time.Until(s.visits[key]); early > 0 || len(t.Visit) == maxPerTurn/4 {
			wait = min(wait, early)
			continue
		}
		t.Visit = append(t.Visit, key)
		delete(s.visits, key)
	}
	return wait
}

// taken is a turn whose rows have yet to be handed out. So many of them have their workers.
type taken struct {
	outcome    Outcome
	workers    int
	isShortcut bool
}

// take carries out a turn. After an error, it has no rows.
func (s *Scheduler) take(t turn) (taken, error) {
	// Settlements are worth waiting for after a stop, and a claim alone is not.
	ctx := s.fetching
	if len(t.Settle) > 0 {
		ctx = s.alive
	}
	outcome, err := s.commit(ctx, t)
	needed := 0
	for _, start := range outcome.Started {
		if start.HasWorker {
			needed++
		}
	}
	workers := t.workers.end(needed)
	s.record(t, outcome, err)
	return taken{outcome, workers, t.isShortcut}, err
}

// record takes in what a turn has done, or gives back its work after an error.
func (s *Scheduler) record(t turn, outcome Outcome, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, p := range t.settling {
		switch {
		case p.abandoned:
		case errors.Is(err, driver.ErrRefused):
			// The fault may be a neighbour's.
			p.result <- errDirect
		case err != nil && !errors.Is(err, driver.ErrLocked):
			p.result <- err
		case err != nil || errors.Is(outcome.Settled[i], driver.ErrLocked):
			p.postpone()
			s.pending = append(s.pending, p)
		default:
			p.result <- outcome.Settled[i]
		}
	}
	for i, c := range t.cursors {
		if err != nil {
			c.wanted = true
		} else {
			c.advance(outcome.Claims[i])
			s.searchPast(c, outcome.Claims[i])
		}
	}
	now := time.Now()
	for i := 0; err != nil && i < len(t.Visit); i++ {
		s.visitAt(t.Visit[i], now)
	}
	for key, wait := range outcome.Revisit {
		s.visitAt(key, now.Add(wait))
	}
}

// commit has flow control decide, unless no row has keys or may need some.
func (s *Scheduler) commit(ctx context.Context, t turn) (Outcome, error) {
	r := t.Request
	if s.controlled && !t.isShortcut && len(r.Claims) > 0 || s.hasKeys(r) {
		return s.cfg.Control.Decide(ctx, r)
	}
	remove := make([]*driver.Settlement, len(r.Settle))
	for i, w := range r.Settle {
		remove[i] = w.Settle
	}
	exchanged, err := s.cfg.Store.Exchange(ctx, remove, r.Claims)
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{Settled: exchanged.Removed, Claims: make([]Progress, len(r.Claims))}
	for i, leases := range exchanged.Claimed {
		for _, lease := range leases {
			start := Start{Lease: lease, HasWorker: s.needsWorker(r.Claims[i].State)}
			// Another build has sent it, whose mark has flow control.
			start.unwanted = s.cfg.Control != nil && lease.Row.IsKeyed() && lease.Row.State != driver.Cancelled
			if start.unwanted {
				s.controlled = true
				s.pace.shortcuts = 0
			}
			outcome.Started = append(outcome.Started, start)
			outcome.Claims[i].Last = lease.Row.Place()
		}
		outcome.Claims[i].More = len(leases) == r.Claims[i].Limit
	}
	return outcome, nil
}

func (s *Scheduler) hasKeys(r Request) bool {
	return len(r.Visit) > 0 || slices.ContainsFunc(r.Settle, s.isKeyed)
}

// isKeyed reports a settlement that only flow control may make.
func (s *Scheduler) isKeyed(w driver.Write) bool {
	keys := w.Settle.Lease.Row
	if w.OnlyRemoves() {
		// A call that has ended frees nothing of its gather key.
		keys.Gather = ""
	}
	return s.cfg.Control != nil && keys.IsKeyed()
}

// needsWorker reports whether each row of a state takes a slot. In a subscription all do, dead letters too.
func (s *Scheduler) needsWorker(state driver.State) bool { return state.Starts() || s.cfg.Queue == nil }

// Package scheduler takes the rows of one queue from a store, as many as there are free workers, and settles them.
//
// A scheduler is one goroutine. Each of its turns is one commit, which carries the settlements so far, and claims rows
// for the workers that it has set aside. It claims more rows only while methods are so quick that
// those rows will start within moments, and it gives back any that do not.
// So a process holds no command that it cannot start.
//
// A queue without flow control needs only an exchange, which leases whatever is first. With flow control, a [Control]
// decides in a round which rows start.
package scheduler

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Config describes the consuming of one queue.
type Config struct {
	Store driver.Store
	Topic string
	// States has those whose rows are claimed. Owning chooses among them, apart from the cancelled ones.
	States   []driver.State
	Owning   driver.Owning
	Slots    *Slots
	Receiver Receiver
	// Control settles the rows that have keys. It also chooses which rows start, if Controlled names any commands
	// that have flow control, or from the first row with keys on. Queue tells when they may.
	// Control and Queue may be nil for a topic that has no commands.
	Control    Control
	Controlled []string
	Queue      Queue
	// Fetching ends the claims. Subscribed also ends the wait for the deliveries that are unsettled.
	Fetching, Subscribed context.Context
}

// Queue is what a bus knows of a queue.
type Queue interface {
	// Room returns how many more commands may be claimed now. If that is none, wait is when to ask again, unless
	// [Scheduler.Wake] is called first.
	Room() (n int, wait time.Duration)
	// Elsewhere names the commands that only other processes can run.
	Elsewhere() []string
}

// Receiver is given each delivery, and must not block.
type Receiver interface{ Receive(*Delivery) }

// Scheduler consumes one queue.
type Scheduler struct {
	cfg Config
	// alive ends with Subscribed, or when the store begins to close. fetching also ends with Fetching.
	alive, fetching context.Context
	done            func()
	changed         chan struct{}
	demand          *demand
	durable         bool
	stepper         driver.Stepper
	// controlled says that rows may have keys. Like the next three, it belongs to the goroutine that takes turns.
	controlled bool
	pace       pace
	// overlap is nil unless the last turn's rows are still being handed out.
	overlap *overlap
	// idleTime is how long it has waited for workers, less what it has spent of that on scouting.
	idleTime time.Duration
	searches sync.WaitGroup

	mu sync.Mutex
	// cursors has one for each of the states.
	cursors    []*cursor
	overtaking overtaking
	// visits has the keys that flow control has to look at, and when.
	visits map[string]time.Time
	// pending has the settlements for the next turn, and late is their channel from whenLate, or nil.
	pending []*settling
	late    chan struct{}
	// inHand counts the deliveries that are not done, and leaving those of them that need no worker any more.
	// The followers of runs have a count of their own.
	inHand, leaving, leavingFollowers int
	// ending counts those that have asked to be settled.
	ending int
	// direct says that no goroutine takes turns, so that each settlement has its own.
	direct bool
}

// Open returns a scheduler. Run must follow, or else Close.
func Open(cfg Config) (*Scheduler, error) {
	s := &Scheduler{cfg: cfg, changed: make(chan struct{}, 1), visits: map[string]time.Time{}}
	s.controlled = len(cfg.Controlled) > 0
	s.durable = cfg.Store.Driver().Durable
	s.stepper = cfg.Store.Driver().Stepper
	s.demand = cfg.Slots.newDemand(s.changed)
	for _, state := range cfg.States {
		s.cursors = append(s.cursors, newCursor(state))
	}
	open, unwatch, err := cfg.Store.Watch(cfg.Topic, cfg.States, s.notice)
	if err != nil {
		return nil, err
	}
	alive, end := driver.Either(driver.WithTx(cfg.Subscribed, nil), open)
	fetching, stop := driver.Either(alive, cfg.Fetching)
	s.alive, s.fetching = alive, fetching
	s.done = sync.OnceFunc(func() {
		stop()
		end()
		unwatch()
	})
	if s.stepper != nil {
		s.direct = true
		s.stepper.Consume(cfg.Topic, stepped{s})
	}
	return s, nil
}

// Close frees a scheduler that has never run.
func (s *Scheduler) Close() {
	if s.stepper != nil {
		s.stepper.Consume(s.cfg.Topic, nil)
	}
	s.done()
}

// Wake has the scheduler look again at what its [Queue] says.
func (s *Scheduler) Wake() { raise(s.changed) }

// Rewind has the scheduler look at all rows again, as when it may now run some that it has passed over.
func (s *Scheduler) Rewind() {
	for _, state := range s.cfg.States {
		s.notice(driver.Notice{State: state, Due: driver.Start().Due})
	}
}

// Visit has flow control look at a key soon.
func (s *Scheduler) Visit(key string) {
	s.mu.Lock()
	s.visitAt(key, time.Now())
	s.mu.Unlock()
	s.Wake()
}

func (s *Scheduler) visitAt(key string, at time.Time) {
	if earlier, ok := s.visits[key]; !ok || at.Before(earlier) {
		s.visits[key] = at
	}
}

func raise(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (s *Scheduler) notice(n driver.Notice) {
	s.mu.Lock()
	for _, c := range s.cursors {
		if c.state == n.State {
			c.want(n.Due)
		}
	}
	s.mu.Unlock()
	s.Wake()
}

// Run gives each delivery to the receiver. It returns when fetching has ended and all of them are done,
// or when the subscription or the store has ended. It reports whether that was the store's doing.
func (s *Scheduler) Run() (broken bool) {
	defer s.done()
	if s.stepper != nil {
		<-s.fetching.Done()
		s.stepper.Consume(s.cfg.Topic, nil)
	} else {
		s.takeTurns()
	}
	broken = s.cfg.Fetching.Err() == nil && s.cfg.Subscribed.Err() == nil
	s.demand.want(nil)
	s.settleDirectly()
	s.awaitDeliveries()
	return broken
}

func (s *Scheduler) takeTurns() {
	defer s.searches.Wait()
	defer s.endOverlap()
	defer context.AfterFunc(s.fetching, s.Wake)()
	for misses := 0; s.alive.Err() == nil; {
		t, wait := s.gather()
		if t.isEmpty() && s.overlap != nil {
			s.endOverlap()
			continue
		}
		if t.isEmpty() && t.isShortcut {
			s.pace.shortcuts = 0
			continue
		}
		if t.isEmpty() {
			if s.fetching.Err() != nil && s.isIdle() {
				return
			}
			s.idle(wait)
			continue
		}
		taken, err := s.take(t)
		if err != nil {
			// The store has logged any outage.
			s.endOverlap()
			s.pace = pace{}
			driver.Pause(s.alive, misses)
			misses++
			continue
		}
		misses = 0
		s.start(taken)
	}
}

func (s *Scheduler) isIdle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inHand == 0
}

// await returns when there may be something to do.
func (s *Scheduler) await(wait time.Duration) {
	var timeout <-chan time.Time
	if wait != driver.Forever {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-s.changed:
	case <-timeout:
	case <-s.alive.Done():
	}
}

// settleDirectly has each settlement from now on take a turn of its own, in its caller's goroutine.
func (s *Scheduler) settleDirectly() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.direct = true
	for _, p := range s.pending {
		p.result <- errDirect
	}
	s.pending = nil
}

var errDirect = errors.New("the scheduler takes no more turns")

// awaitDeliveries waits for those of a subscription in any case, since each is given back when that ends.
// A bus's method may go on for ever.
func (s *Scheduler) awaitDeliveries() {
	for !s.isIdle() && (s.cfg.Queue == nil || s.alive.Err() == nil) {
		if s.alive.Err() == nil {
			s.await(driver.Forever)
		} else {
			<-s.changed
		}
	}
}

// stepped is a scheduler whose turns a test takes.
type stepped struct{ *Scheduler }

func (s stepped) IsPaused() bool {
	room, _ := s.room()
	return room == 0
}

// Step runs one row, and waits until whatever that has started is done.
func (s stepped) Step(ctx context.Context, row driver.Row) bool {
	r := Request{Topic: s.cfg.Topic, Rows: []int64{row.Seq}}
	if row.State.Starts() {
		r.Free[row.State.Level()] = 1
	}
	outcome, err := s.cfg.Control.Decide(ctx, r)
	var started []*Delivery
	for _, start := range outcome.Started {
		// A nested call may have this test run another command, whose worker it has lent.
		start.HasWorker = false
		started = append(started, s.deliver(start))
	}
	for _, d := range started {
		<-d.finished
	}
	s.visitNow(ctx, outcome)
	return err == nil && outcome.Changed
}

// visitNow is in place of the later turns that an outcome asks for, where none will come.
func (s *Scheduler) visitNow(ctx context.Context, outcome Outcome) {
	for outcome.Changed {
		var keys []string
		for key, wait := range outcome.Revisit {
			if wait == 0 {
				keys = append(keys, key)
			}
		}
		if len(keys) == 0 {
			return
		}
		slices.Sort(keys)
		outcome, _ = s.cfg.Control.Decide(ctx, Request{Topic: s.cfg.Topic, Visit: keys})
	}
}

// Control is flow control, as a scheduler uses it.
type Control interface {
	// Decide carries out a request in one commit. After an error, nothing is known to have changed.
	Decide(ctx context.Context, r Request) (Outcome, error)
}

// Request is the work of one turn.
type Request struct {
	Topic string
	// Settle has writes that each end a lease.
	Settle []driver.Write
	// Claims and Rows give the rows to look at, and Visit the keys.
	Claims []driver.Claim
	Rows   []int64
	Visit  []string
	// Free is how many rows may start at each level.
	Free [wire.Levels]int
	// Calling says that Rows are nested calls, whose callers are asking for their turns.
	Calling bool
	// Scouting says that the claims have no workers, and go on past the rows that lack only one.
	Scouting bool
}

// Outcome is what a turn has done.
type Outcome struct {
	// Settled has, for each settlement, nil, [driver.ErrLeaseLost], or [driver.ErrLocked] if it has to be tried again.
	Settled []error
	Started []Start
	// Claims has how far each claim has come.
	Claims []Progress
	// Revisit has the keys to look at again, and how soon.
	Revisit map[string]time.Duration
	// Changed says that something was written, and MetKeys that a row was under flow control.
	Changed, MetKeys bool
}

// Start is a row that has been leased.
type Start struct {
	Lease *driver.Lease
	// HasWorker says that it has one of the turn's.
	HasWorker bool
	// Window is nil unless the command has a rate.
	Window Window
	// Followers counts the next starts, which are to run together with this one.
	Followers int
	// unwanted says that it is given back: it has got no worker, or has keys and was not chosen by flow control.
	unwanted bool
}

// Window is the time in which a command's rate lets it start.
type Window interface {
	// Await waits for that time, and reports false if it has passed.
	// With excused, the caller knows why it is late, so the next window need not be wider.
	Await(excused bool) bool
}

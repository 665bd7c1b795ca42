package simulation

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/memq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// wiring is how the processes are given the one simulated server.
type wiring int

const (
	// store acks in the same commit as it writes, as the SQL backends do.
	store wiring = iota
	// brokerAndStore and broker ack apart from their publishes, and take a nack for a crash, as RabbitMQ does.
	brokerAndStore
	broker
	wirings
)

const (
	processes, workers = 2, 2
	// stormSteps is the length of the part with sends and faults. calmSteps and calmTime bound the rest.
	stormSteps, calmSteps = 500, 20_000
	calmTime              = time.Hour
)

// world is one run. Its mutex guards everything, and the scheduler changes things only while all else waits.
type world struct {
	t      *testing.T
	wiring wiring
	// controlled says that most commands are under flow control.
	controlled bool
	// many says that there are batches and schedules too.
	many bool
	// pair says that the broker is like a Watermill pair: it tells nobody when it takes a
	// message back, and does not mark that.
	pair bool
	// sabotage, if set, is a fault of the server's that the rules must notice.
	sabotage sabotage
	memory   *memq.Queue
	began    time.Time
	// goroutines has the callers, and the processes that are closing.
	goroutines sync.WaitGroup

	mu          sync.Mutex
	random      *rand.Rand
	processes   [processes]*process
	started     int
	gates       []*gate
	rows        []*row
	leases      []*lease
	feeds       []*feed
	watches     []*watch
	gateRecords map[string]gateRecord
	tallies     map[string]map[string]int
	// places has the number and time that each message's row will have, if that is settled before its commit.
	places  map[*message.Message]row
	lastSeq int64
	// faulty is set during the storm, and downUntil during an outage. Once open, the gates let everything through.
	faulty, open bool
	downUntil    time.Time
	model        model
	trace        []string
}

// fault is what the scheduler does to a call.
type fault int

const (
	none fault = iota
	// refused has no effect and fails, and unanswered has its effect and fails.
	refused
	unanswered
)

// gate is a call that waits for the scheduler.
type gate struct {
	label string
	// fallible is false for a method.
	fallible bool
	process  *process
	opened   chan fault
}

// simulate runs a seed, and returns what happened and the rules that were broken.
func simulate(t *testing.T, seed uint64, s sabotage) (trace, broken []string) {
	// Tracking numbers, and through them all jitter, follow from the seed too.
	cryptotest.SetGlobalRandom(t, seed)
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t:        t,
			wiring:   wiring(seed % uint64(wirings)),
			sabotage: s,
			memory:   memq.New(math.MaxInt, time.Now),
			began:    time.Now(),
			random:   rand.New(rand.NewPCG(seed, 0)), faulty: true, controlled: seed/uint64(wirings)%2 == 1,
			gateRecords: map[string]gateRecord{},
			places:      map[*message.Message]row{},
			model:       model{rated: map[string][]time.Time{}},
		}
		w.many, w.tallies = w.wiring != broker && seed/uint64(2*wirings)%2 == 1, map[string]map[string]int{}
		w.pair = w.wiring != store && seed/uint64(4*wirings)%3 == 2
		w.memory.Store().Enqueue = w.enqueue
		for slot := range w.processes {
			w.start(slot)
		}
		for range stormSteps {
			w.step(w.storm)
		}
		w.step(func() {
			if w.faulty = false; w.many {
				w.endSchedules()
			}
		})
		steps, idle := 0, false
		for end := time.Now().Add(calmTime); !idle && steps < calmSteps && time.Now().Before(end); steps++ {
			w.step(func() { idle = w.calm() })
		}
		if !idle {
			w.model.violate("commands were still unfinished after %d steps with no faults", steps)
		}
		w.finish()
		trace, broken = w.trace, w.model.broken
	})
	return trace, broken
}

// step waits until nothing moves, and then makes one move.
func (w *world) step(move func()) {
	// No two moves share an instant, so neither do the timers that follow from them.
	time.Sleep(time.Microsecond)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	// The end of a feed may end a bus, which must not race with the move.
	for w.endFeeds() {
		w.pass(time.Nanosecond)
	}
	slices.SortStableFunc(w.gates, func(a, b *gate) int { return cmp.Compare(a.label, b.label) })
	move()
}

func (w *world) storm() {
	switch n := w.random.IntN(200); {
	case n < 5 && w.many:
		w.sendMany()
	case n < 7 && w.many:
		w.steerSchedule()
	case n < 9 || n < 16 && !w.many:
		w.send()
	case n < 16:
		w.work()
	case n < 18:
		w.crash(w.random.IntN(processes))
	case n < 20:
		w.restart(w.random.IntN(processes))
	case n < 22 && len(w.leases) > 0:
		w.takeBack(w.leases[w.random.IntN(len(w.leases))], "lease lost")
	case n < 23:
		w.downUntil = time.Now().Add(time.Duration(w.random.Int64N(int64(5 * time.Minute))))
		w.log("outage until %v", w.downUntil.Sub(w.began))
	case n < 29 && w.wiring != broker:
		w.cancel()
	case n < 32 && (w.controlled || w.many):
		w.meddle()
	case n < 34 && w.operate():
	case n < 36 || !w.work():
		w.pass(time.Duration(w.random.Int64N(int64(time.Millisecond << w.random.IntN(17)))))
	}
}

// calm lets the work go on, and reports whether none is left.
func (w *world) calm() (idle bool) {
	if w.work() || w.operate() {
		return false
	}
	w.pass(time.Second + time.Since(w.began)/100)
	// A finished batch has a reminder for a week.
	left := slices.ContainsFunc(w.rows, func(r *row) bool {
		return !wire.IsReminders(r.topic) || time.Until(r.due) < calmTime
	})
	for _, g := range w.gateRecords {
		// The sweep has yet to find that its command was deleted by hand.
		left = left || g.swept && time.Until(g.expires) > time.Minute
	}
	return !left && len(w.gates) == 0 && w.model.calling == 0
}

// work opens a gate or makes a delivery, and reports false if there is neither.
func (w *world) work() bool {
	due := slices.Concat(w.deliverable(), w.flagMoves(), w.watchMoves())
	if len(w.gates)+len(due) == 0 {
		return false
	}
	at := w.random.IntN(len(w.gates) + len(due))
	if at >= len(w.gates) {
		due[at-len(w.gates)]()
		return true
	}
	g, f := w.gates[at], none
	w.gates = slices.Delete(w.gates, at, at+1)
	switch n := w.random.IntN(25); {
	case !g.fallible:
	case time.Now().Before(w.downUntil) || w.faulty && n < 2:
		f = refused
	case w.faulty && n < 3:
		f = unanswered
	}
	w.log("%s%s", g.label, [...]string{"", ": refused", ": unanswered"}[f])
	g.opened <- f
	return true
}

func (w *world) pass(d time.Duration) {
	w.mu.Unlock()
	defer w.mu.Lock()
	time.Sleep(d)
	synctest.Wait()
}

// wait blocks a call until the scheduler opens its gate. One that times out, or whose process dies, is refused.
func (p *process) wait(ctx context.Context, fallible bool, format string, args ...any) fault {
	w := p.world
	g := &gate{
		label:    p.name + " " + fmt.Sprintf(format, args...),
		fallible: fallible,
		process:  p,
		opened:   make(chan fault, 1),
	}
	w.mu.Lock()
	switch {
	case p.dead:
		g.opened <- refused
	case w.open:
		g.opened <- none
	default:
		w.gates = append(w.gates, g)
	}
	w.mu.Unlock()
	select {
	case f := <-g.opened:
		return f
	case <-ctx.Done():
		w.mu.Lock()
		defer w.mu.Unlock()
		w.gates = slices.DeleteFunc(w.gates, func(other *gate) bool { return other == g })
		return refused
	}
}

func (w *world) log(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%14v ", time.Since(w.began))+fmt.Sprintf(format, args...))
}

// finish checks the rules about the end, and stops everything.
func (w *world) finish() {
	w.step(func() { w.open = true })
	w.check(w.processes[0].bus)
	w.step(func() {
		for _, p := range w.model.processes {
			w.kill(p)
		}
	})
	w.step(func() {})
	w.goroutines.Wait()
	_ = w.memory.Close()
}

package simulation

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// wiring is what the processes are given.
type wiring int

const (
	// storeOnly settles a command in the same commit as it writes, as the SQL backends do.
	storeOnly wiring = iota
	// brokerAndStore and brokerOnly ack apart from their publishes, and take a nack for a crash, as RabbitMQ does.
	brokerAndStore
	brokerOnly
	wirings
)

const (
	processes, workers = 2, 2
	// stormSteps is the length of the part with sends and faults. calmSteps and calmTime bound the rest.
	stormSteps, calmSteps = 500, 20_000
	calmTime              = time.Hour
)

// scenario is what a seed's number chooses, before any chance.
type scenario struct {
	wiring wiring
	// controlled says that most commands are under flow control.
	controlled bool
	// many says that there are batches and schedules too.
	many bool
	// pair says that the broker is like a Watermill pair: it tells nobody when it takes a
	// message back, and does not mark that.
	pair bool
	// erases says that half of the commands have a customer, and that customers are erased.
	erases bool
	// encrypts says that there is a cipher, which fails now and then.
	encrypts bool
	// hasWorkflows says that there are workflows too, and fewer other commands.
	hasWorkflows bool
	// gathers says that there are calls which are gathered, and which may expire. The calls of a run race to their
	// settlements, so such a seed may not replay exactly.
	gathers bool
}

func scenarioOf(seed uint64) scenario {
	s := scenario{wiring: wiring(seed % uint64(wirings))}
	rest := seed / uint64(wirings)
	s.controlled = s.wiring != brokerOnly && rest%2 == 1
	s.many = s.wiring != brokerOnly && rest/2%2 == 1
	s.pair = s.wiring != storeOnly && rest/4%3 == 2
	s.erases = s.wiring != brokerOnly && seed%5 < 2
	s.encrypts = seed%7 < 2
	s.hasWorkflows = s.wiring != brokerOnly && seed%11 < 4
	s.gathers = s.wiring != brokerOnly && seed%11 > 8
	return s
}

// world is one run. Its mutex guards everything. The simulation's own goroutine lets go of the mutex only to wait,
// and makes a move only once all other goroutines are blocked.
type world struct {
	scenario
	t *testing.T
	// sabotage, if set, is a planted fault that the rules must notice.
	sabotage sabotage
	memory   *memq.Store
	began    time.Time
	// goroutines has the callers, the broker's deliveries, and the processes that are closing.
	goroutines sync.WaitGroup
	// inStore is set while a call that has passed its gate is being carried out.
	inStore atomic.Bool
	cipher  cipher

	mu     sync.Mutex
	random *rand.Rand
	// live has the processes that take commands, and all those that were ever started.
	live    [processes]*process
	all     []*process
	gates   []*gate
	leases  []*lease
	watches []*watch
	locks   []*lock
	broker  broker
	// staged has the messages of each open transaction.
	staged map[*driver.Tx][]driver.Envelope
	// faulty is set during the storm, and downUntil during an outage. While open, the gates let everything through.
	faulty, open bool
	downUntil    time.Time
	model        model
	trace        []string
	// stopping says that the processes are being killed for good.
	stopping bool
}

// simulate runs a seed, and returns what happened and the rules that were broken.
func simulate(t *testing.T, seed uint64, s sabotage) (trace, broken []string) {
	seedTrackingNumbers(t, seed)
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			scenario: scenarioOf(seed),
			t:        t,
			sabotage: s,
			memory:   memq.New(math.MaxInt, time.Now),
			began:    time.Now(),
			random:   rand.New(rand.NewPCG(seed, 0)),
			staged:   map[*driver.Tx][]driver.Envelope{},
			model:    newModel(),
		}
		w.run()
		trace = w.trace
		broken = w.model.broken
	})
	return trace, broken
}

func (w *world) run() {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.stop()
	w.log("%+v", w.scenario)
	// The first process of all changes the controls as it starts, which races with its own sweep.
	w.start(0)
	w.kill(w.live[0])
	for slot := range w.live {
		w.start(slot)
	}
	w.faulty = true
	for range stormSteps {
		w.step()
		w.storm()
	}
	w.step()
	w.faulty = false
	if w.many {
		w.endSchedules()
	}
	finished := w.calm()
	w.checkEnds()
	if finished {
		w.checkBaseline()
	}
}

// step comes before each move. It waits until all other goroutines are blocked.
func (w *world) step() {
	// No two moves share an instant, so neither do the timers that follow from them.
	w.pass(time.Microsecond)
	// The end of a feed may end a bus, which must not race with the move.
	for w.broker.endFeeds() {
		w.pass(time.Microsecond)
	}
	w.sortGates()
	if w.model.dumpIsDue {
		w.checkDump()
	}
}

func (w *world) pass(d time.Duration) {
	w.unlocked(func() {
		time.Sleep(d)
		synctest.Wait()
	})
}

func (w *world) unlocked(fn func()) {
	w.mu.Unlock()
	defer w.mu.Lock()
	fn()
}

func (w *world) storm() {
	switch n := w.random.IntN(200); {
	case n >= 2 && n < 16 && w.hasWorkflows:
		w.steerWorkflows()
	case n >= 4 && n < 10 && w.gathers:
		w.sendBulk()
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
		w.takeBack(pick(w, w.leases))
	case n < 23:
		w.downUntil = time.Now().Add(time.Duration(w.random.Int64N(int64(5 * time.Minute))))
		w.log("outage until %v", w.downUntil.Sub(w.began))
	case n < 29 && w.wiring != brokerOnly:
		w.cancel()
	case n < 32 && (w.controlled || w.many):
		w.meddle()
	case n < 34 && w.operate():
	case n < 36:
		w.idle()
	case n < 37 && w.controlled:
		w.setLimit()
	case n < 39 && w.wiring != brokerOnly:
		w.lull()
	case n >= 197 && w.erases:
		w.erase()
	case n == 196 && w.encrypts:
		w.breakCipher()
	case !w.work():
		w.idle()
	}
}

// idle lets some time pass. The calls that wait at gates are then slow, and a lull often looks at what comes of that.
func (w *world) idle() {
	d := time.Duration(w.random.Int64N(int64(time.Millisecond << w.random.IntN(17))))
	looks := w.oneIn(4)
	w.pass(d)
	if looks && d > time.Second && w.wiring != brokerOnly {
		w.lull()
	}
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

func (w *world) isDown() bool { return time.Now().Before(w.downUntil) }

// calm lets the work go on without faults, and reports whether all of it has ended.
func (w *world) calm() bool {
	began := time.Now()
	steps := 0
	for ; steps < calmSteps && time.Since(began) < calmTime; steps++ {
		w.step()
		moved := w.work() || w.operate()
		if moved {
			continue
		}
		if w.isFinished() {
			return true
		}
		w.lull()
		w.pass(time.Second + time.Since(began)/100)
	}
	w.model.violate("commands were still unfinished after %d steps with no faults", steps)
	return false
}

func (w *world) isFinished() bool {
	if w.model.calling > 0 || len(w.broker.queued) > 0 {
		return false
	}
	open, _ := w.memory.Scan(context.Background(), wire.OpenBatchKey(queue, ""), "", 1)
	// A finished batch has a reminder for a week, and a signal stays for a month.
	return len(open) == 0 && !slices.ContainsFunc(w.rows(), func(r driver.Found) bool {
		mayStay := wire.IsReminders(r.Topic) || wire.IsSignalKey(r.WaitKey)
		return !mayStay || time.Until(time.UnixMicro(r.Due)) < calmTime
	})
}

// rows returns all that the store has.
func (w *world) rows() []driver.Found {
	found, _ := w.memory.List(context.Background(), driver.Filter{Part: driver.All}, "", math.MaxInt)
	return found
}

// calling runs a call beside the simulation, and then the function that it returns under the lock.
func (w *world) calling(call func() (after func())) {
	w.model.calling++
	w.goroutines.Go(func() {
		after := call()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.model.calling--
		after()
	})
}

func (w *world) log(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%14v ", time.Since(w.began))+fmt.Sprintf(format, args...))
}

// killAll returns once nothing is left of any process.
func (w *world) killAll() {
	w.stopping = true
	w.step()
	for _, p := range w.all {
		w.kill(p)
	}
	w.step()
	w.unlocked(w.goroutines.Wait)
}

func (w *world) stop() {
	w.killAll()
	w.unlocked(func() { _ = w.memory.Close() })
}

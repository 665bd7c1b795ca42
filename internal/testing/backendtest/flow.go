package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// FlowWorker returns a started bus that runs fn for each command under flow control, and for each
// plain job with the key "plain".
func (r *Rig) FlowWorker(cfg async.Config, fn testjobs.Keyed) *async.Bus {
	r.Helper()
	bus := r.Bus(cfg)
	plain := testjobs.Func(func(ctx context.Context, n int) error { return fn(ctx, "plain", n) })
	r.Must(errors.Join(testjobs.RegisterFlow(bus, fn), testjobs.RegisterJobs(bus, plain), bus.Start(r.Context())))
	return bus
}

// FlowProducer returns a bus with no routes, and its producer.
func (r *Rig) FlowProducer() (*async.Bus, testjobs.Flow) {
	bus := r.Bus(async.Config{})
	return bus, testjobs.NewFlowProducer(bus)
}

// Starts tells of the tries of keyed commands, and holds those that it is told to.
type Starts struct {
	r       *Rig
	started chan string

	mu    sync.Mutex
	held  map[string]chan error
	count map[string]int
}

// NewStarts returns one whose Run is a worker's function.
// It holds the first try of each command that is named, as in "a1".
func (r *Rig) NewStarts(hold ...string) *Starts {
	s := &Starts{r: r, started: make(chan string, 20000), held: map[string]chan error{}, count: map[string]int{}}
	for _, name := range hold {
		s.held[name] = make(chan error, 1)
	}
	return s
}

// Run is a [testjobs.Keyed].
func (s *Starts) Run(ctx context.Context, key string, n int) error {
	name := fmt.Sprint(key, n)
	s.mu.Lock()
	s.count[name]++
	held := s.held[name] != nil && s.count[name] == 1
	s.mu.Unlock()
	s.started <- name
	if !held {
		return nil
	}
	select {
	case err := <-s.held[name]:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.r.Context().Done():
		return nil
	}
}

// End has a held try return.
func (s *Starts) End(name string, err error) { s.held[name] <- err }

// Expect fails the test unless these are the next to start, in this order.
// Those that share an entry, with spaces, may come in any.
func (s *Starts) Expect(entries ...string) {
	s.r.Helper()
	for _, entry := range entries {
		want := slices.Sorted(strings.FieldsSeq(entry))
		var got []string
		for range want {
			got = append(got, Receive(s.r, s.started))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			s.r.Fatalf("%v started, and not %v", got, want)
		}
	}
}

// ExpectNoMore waits until the backlog is empty, and fails the test if another has started.
func (s *Starts) ExpectNoMore(bus *async.Bus) {
	s.r.Helper()
	s.r.Eventually("the backlog is empty", func() bool { return len(s.r.Backlog(bus, query{})) == 0 })
	if len(s.started) > 0 {
		s.r.Errorf("%s started too", <-s.started)
	}
}

// AwaitWaiting waits until so many of a query's commands wait for something whose words have a text.
func (r *Rig) AwaitWaiting(bus *async.Bus, q async.BacklogQuery, text string, want int) {
	r.Helper()
	q.Limit = 1000
	r.Eventually(fmt.Sprintf("%d wait for %q", want, text), func() bool {
		return len(slices.DeleteFunc(r.Backlog(bus, q), func(e async.BacklogEntry) bool {
			return e.State == async.StateRunning || !strings.Contains(e.WaitsFor, text)
		})) == want
	})
}

// gauge counts the commands of each key that run at once.
type gauge struct {
	mu        sync.Mutex
	now, most map[string]int
}

func newGauge() *gauge { return &gauge{now: map[string]int{}, most: map[string]int{}} }

func (g *gauge) enter(key string) (leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now[key]++
	g.most[key] = max(g.most[key], g.now[key])
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.now[key]--
	}
}

func (g *gauge) expectAtMost(r *Rig, limit int) {
	r.Helper()
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, most := range g.most {
		if most > limit {
			r.Errorf("%d of the key %s ran at once", most, key)
		}
	}
}

package sqltest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/mysql"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// watched is a process whose connections go through a proxy. direct has others.
type watched struct {
	*backendtest.Rig
	proxy      *testserver.Proxy
	direct     *process
	isPostgres bool
}

func TestWhatAServerIsAsked(t *testing.T) {
	t.Parallel()
	onDatabases(t, func(t *testing.T, fresh func(testing.TB) site) {
		if strings.HasSuffix(t.Name(), "SQLite") {
			return
		}
		for name, test := range map[string]func(watched){
			"ByEachKindOfCall":        byEachKindOfCall,
			"ByAnIdleProcess":         byAnIdleProcess,
			"WithTheLeastConnections": withTheLeastConnections,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				s := fresh(t)
				r, direct := s.own(t)
				w := watched{r, testserver.NewProxy(t, s.database), direct, strings.HasPrefix(s.database, "postgres")}
				test(w)
			})
		}
	})
}

// open gives the rig one backend through the proxy.
func (w *watched) open(opts ...backends.Option) error {
	url := w.proxy.URL
	if w.isPostgres {
		url += "?sslmode=disable"
	}
	backend, err := backends.Open(w.Context(), url, opts...)
	if err == nil {
		w.Rig = w.Sharing(backend)
		w.Patient = true
	}
	return err
}

// pollRate is the most round trips a second of an idle process. MySQL has no notifications.
func (w watched) pollRate() float64 {
	if w.isPostgres {
		return 6
	}
	return 28
}

// cost is from a call until its command's row has gone.
type cost struct{ roundTrips, statements int }

func (c cost) isWithin(most cost) bool {
	return c.roundTrips <= most.roundTrips && c.statements <= most.statements
}

// plain is a command that has a queue to itself.
type plain struct{}

func (plain) AsyncSpec() async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: "plain", Queue: "plain"}
}

func byEachKindOfCall(w watched) {
	w.Must(w.open())
	ctx, bus := w.Context(), w.Bus(async.Config{})
	record, tries := backendtest.Record(nil)
	keyed := testjobs.Keyed(func(ctx context.Context, _ string, n int) error { return record(ctx, n) })
	w.Must(errors.Join(testjobs.RegisterJobs(bus, record), testjobs.RegisterAtomic(bus, record),
		testjobs.RegisterFlow(bus, keyed),
		async.Register(bus, w, async.Handle(func(ctx context.Context, _ plain) error { return record(ctx, 0) })),
		bus.Start(ctx)))
	send := func(cmd async.Command[struct{}]) func(int) error {
		return func(int) error { return async.Send(ctx, bus, cmd) }
	}
	// Only the first has a queue without flow control.
	for _, kind := range []struct {
		name     string
		call     func(n int) error
		postgres cost
		// These servers count each round trip as one statement.
		mariaDB, mysql int
	}{
		{"a send", send(plain{}), cost{4, 15}, 11, 13},
		{"a send beside flow control", send(testjobs.JobsDoCommand{}), cost{5, 18}, 9, 12},
		{"Submit", func(int) error {
			_, err := async.Submit(ctx, bus, testjobs.JobsDoCommand{})
			return err
		}, cost{5, 19}, 9, 13},
		{"Dedupe", func(n int) error {
			return async.Send(ctx, bus, testjobs.JobsDoCommand{}, async.Dedupe(fmt.Sprint(n)))
		}, cost{6, 20}, 12, 18},
		{"a call that waits", func(int) error {
			_, err := async.Call(ctx, bus, testjobs.JobsAskCommand{})
			return err
		}, cost{5, 18}, 9, 12},
		{"tx", send(testjobs.AtomicDoCommand{}), cost{8, 27}, 21, 25},
		{"order", send(testjobs.FlowOrderedCommand{}), cost{6, 25}, 13, 17},
		{"limit", send(testjobs.FlowLimitedCommand{}), cost{6, 27}, 15, 21},
		{"unique", send(testjobs.FlowNewestCommand{}), cost{10, 35}, 20, 25},
	} {
		most := cost{kind.mysql, kind.mysql}
		if w.isPostgres {
			most = kind.postgres
		} else if strings.Contains(w.Name(), "MariaDB") {
			most = cost{kind.mariaDB, kind.mariaDB}
		}
		// Other work of the process adds to some of the calls.
		least := cost{math.MaxInt, math.MaxInt}
		for n := 0; !least.isWithin(most); n++ {
			if n == 200 {
				w.Fatalf("%s costs %+v, and may cost %+v", kind.name, least, most)
			}
			w.proxy.Traffic()
			began := time.Now()
			w.Must(kind.call(n))
			backendtest.Receive(w, tries)
			w.Eventually("its row has gone", func() bool {
				return w.direct.count(w.Rig, `SELECT count(*) FROM asyncgen_messages`) == 0
			})
			passed, polls := w.proxy.Traffic(), int(w.pollRate()*time.Since(began).Seconds())
			if passed.Statements == 0 {
				w.Fatal("the proxy counts nothing")
			}
			least.roundTrips = min(least.roundTrips, passed.RoundTrips-polls)
			least.statements = min(least.statements, passed.Statements-polls)
		}
	}
}

// idler is a command with whatever idlerSpec says when it is registered.
type idler struct{}

var (
	idlerSpec   async.Spec[struct{}]
	registering sync.Mutex
)

func (idler) AsyncSpec() async.Spec[struct{}] { return idlerSpec }

func idleRoutes(queues int) (routes []async.Route) {
	registering.Lock()
	defer registering.Unlock()
	for n := range queues {
		idlerSpec = async.Spec[struct{}]{Name: fmt.Sprint("idle", n), Queue: fmt.Sprint("q", n)}
		routes = append(routes, async.Handle(func(context.Context, idler) error { return nil }))
	}
	return routes
}

// It has 50 queues without flow control, and two with.
func byAnIdleProcess(w watched) {
	w.Must(w.open())
	bus := w.Bus(async.Config{})
	w.Must(errors.Join(async.Register(bus, w, idleRoutes(50)...),
		testjobs.RegisterFlow(bus, testjobs.Keyed(func(context.Context, string, int) error { return nil })),
		bus.Start(w.Context())))
	if most := w.proxy.Traffic().MostConnections; most > 4 {
		w.Errorf("it has had %d connections", most)
	}
	w.Eventually("it has come to rest", func() bool {
		began := time.Now()
		w.proxy.Traffic()
		time.Sleep(3 * time.Second)
		passed := w.proxy.Traffic()
		return float64(passed.RoundTrips) <= w.pollRate()*time.Since(began).Seconds() && passed.MostConnections <= 2
	})
}

func withTheLeastConnections(w watched) {
	least := func(n int) []backends.Option {
		return []backends.Option{
			backends.WithPostgres(postgres.WithMaxConns(n), postgres.WithLease(backendtest.LongLease)),
			backends.WithMySQL(mysql.WithMaxConns(n), mysql.WithLease(backendtest.LongLease)),
		}
	}
	expectError(w, w.open(least(2)...), "WithMaxConns(2) is under the least, 3")
	w.Must(w.open(least(3)...))
	w.Eventually("the first try has left", func() bool { return w.proxy.Traffic().MostConnections <= 3 })
	const commands = 300
	record, tries := backendtest.Record(nil)
	bus := w.FlowWorker(async.Config{}, func(ctx context.Context, _ string, n int) error { return record(ctx, n) })
	w.SendAll(w.Context(), testjobs.Func(func(ctx context.Context, n int) error {
		_, err := bus.Backlog().Count(ctx, async.BacklogQuery{})
		return errors.Join(err, testjobs.NewFlowProducer(bus).Limited(ctx, fmt.Sprint(n%7), n),
			testjobs.NewJobsProducer(bus).Heavy(ctx, n))
	}), 0, commands, 16)
	for range 2 * commands {
		backendtest.Receive(w, tries)
	}
	if most := w.proxy.Traffic().MostConnections; most > 3 {
		w.Errorf("it has had %d connections", most)
	}
}

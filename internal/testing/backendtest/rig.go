// Package backendtest is the one test suite that every backend passes, for the
// features that it declares, and the fault tests for the durable ones. It lies
// outside runtime so that other modules can run it too.
package backendtest

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"reflect"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// patience bounds each wait for something that must happen. It is no measure of speed.
const patience = 2 * time.Minute

// Opener returns a backend, which it closes with the test. All that it returns must share their queues.
type Opener func(t testing.TB) async.Backend

// At returns an Opener that connects to url.
func At(url string, open func(ctx context.Context, url string) (async.Backend, error)) Opener {
	return func(t testing.TB) async.Backend {
		t.Helper()
		backend, err := open(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = backend.Close() })
		return backend
	}
}

// Rig is one test's queue.
type Rig struct {
	testing.TB
	Open  Opener
	Queue string
	// OpenStore, if set, gives each bus its Config.Store.
	OpenStore func(testing.TB) async.Store
	// Dump, if set, returns all that the store holds.
	Dump func() string
	// Patient keeps sends from timing out on a busy machine, in a test that has no server fail.
	Patient bool
}

// NewRig returns a queue that no other test uses.
func NewRig(t testing.TB, open Opener) *Rig {
	return &Rig{TB: t, Open: open, Queue: "q" + rand.Text()[:10]}
}

// Sharing returns a rig on the same queue whose buses all use backend, which it closes with the test.
func (r *Rig) Sharing(backend async.Backend) *Rig {
	r.Cleanup(func() { _ = backend.Close() })
	return &Rig{TB: r.TB, Queue: r.Queue, Open: func(testing.TB) async.Backend { return backend }}
}

// Must fails the test on an error.
func (r *Rig) Must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// Bus returns a bus on a new connection, with a short backoff and no log unless cfg has them.
func (r *Rig) Bus(cfg async.Config) *async.Bus {
	r.Helper()
	cfg.Queue = r.Queue
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.Backoff == nil {
		cfg.Backoff = func(int) time.Duration { return 10 * time.Millisecond }
	}
	if cfg.SendTimeout == 0 && r.Patient {
		cfg.SendTimeout = patience
	}
	if cfg.Store == nil && r.OpenStore != nil {
		cfg.Store = r.OpenStore(r)
	}
	bus, err := async.New(r.Open(r), cfg)
	r.Must(err)
	r.Cleanup(func() { _ = bus.Close() })
	return bus
}

// Producer returns a producer on a bus of its own.
func (r *Rig) Producer() testjobs.Jobs { return testjobs.NewJobsProducer(r.Bus(async.Config{})) }

// Worker returns a started bus that runs fn for each job.
func (r *Rig) Worker(cfg async.Config, fn testjobs.Func) *async.Bus {
	r.Helper()
	bus := r.Bus(cfg)
	r.Must(testjobs.RegisterJobs(bus, fn))
	r.Must(bus.Start(r.Context()))
	return bus
}

// AtomicWorker is like Worker, and also runs fn for each job marked tx.
func (r *Rig) AtomicWorker(cfg async.Config, fn testjobs.Func) *async.Bus {
	r.Helper()
	bus := r.Bus(cfg)
	r.Must(errors.Join(testjobs.RegisterJobs(bus, fn), testjobs.RegisterAtomic(bus, fn), bus.Start(r.Context())))
	return bus
}

// Ticker returns a started bus that runs fn for each tick.
func (r *Rig) Ticker(cfg async.Config, fn testjobs.Func) *async.Bus {
	r.Helper()
	bus := r.Bus(cfg)
	r.Must(errors.Join(testjobs.RegisterClock(bus, fn), bus.Start(r.Context())))
	return bus
}

// Publish sends a message as a foreign producer would. metadata alternates keys and values.
func (r *Rig) Publish(backend async.Backend, id, payload string, metadata ...string) {
	r.Helper()
	msg := message.NewMessage(id, []byte(payload))
	for i := 0; i < len(metadata); i += 2 {
		msg.Metadata[metadata[i]] = metadata[i+1]
	}
	r.Must(backend.Publish(r.Queue, msg))
}

// Eventually polls for a state that gives no signal.
func (r *Rig) Eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

// AwaitDead waits until bus has n dead letters.
func (r *Rig) AwaitDead(bus *async.Bus, n int) {
	r.Helper()
	r.Eventually("the dead letters are there", func() bool {
		count, err := bus.DeadLetters().Count(r.Context(), "")
		r.Must(err)
		return count == n
	})
}

// Receive returns the next value of ch.
func Receive[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		t.Fatal("gave up waiting")
		panic("unreachable")
	}
}

// Try is one run of a job.
type Try struct {
	async.Info
	N  int
	At time.Time
}

// Record returns a job that reports each try, and then returns what fn does, or nil without one.
func Record(fn testjobs.Func) (testjobs.Func, <-chan Try) {
	tries := make(chan Try, 20000)
	return func(ctx context.Context, n int) error {
		info, _ := async.InfoFrom(ctx)
		tries <- Try{Info: info, N: n, At: time.Now()}
		if fn == nil {
			return nil
		}
		return fn(ctx, n)
	}, tries
}

// declares reports whether a field of the backend's driver is set. The driver's type is internal to runtime.
func declares(backend async.Backend, feature string) bool {
	driver := reflect.ValueOf(backend).MethodByName("AsyncDriver")
	return driver.IsValid() && !driver.Call(nil)[0].FieldByName(feature).IsZero()
}

// Package roster knows which processes consume a service's queues, and which queues have none.
//
// Each started bus keeps a record of itself in the store.
package roster

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// A worker writes its record every beat, and within a look of any change. It is alive for aliveFor after that.
	look, beat, aliveFor = time.Second, 10 * time.Second, 45 * time.Second
	// One that runs commands writes every busyBeat. It is silent once it has missed its beat by so much.
	busyBeat, slack = 2 * time.Second, 6 * time.Second
	// absence is how long a queue may have no worker. A record is kept for longer, to tell.
	absence, keep = time.Minute, 2 * time.Minute
)

// Config is what a [Roster] is given.
type Config struct {
	// ID is that of this bus.
	ID string
	// Queue is the service's.
	Queue     string
	Transport *transport.Transport
	// Control reads a service's control record, and names its queues.
	Control func(ctx context.Context, service string) (*wire.Control, []string, error)
	Logger  *slog.Logger
	// Timeout bounds one call to the store.
	Timeout time.Duration
	// Life ends when the bus has drained.
	Life context.Context
}

// Roster is one bus's view of the workers, of which it may be one.
type Roster struct {
	cfg   Config
	since time.Time
	// self is nil until this process works.
	self atomic.Pointer[self]
	// sentTo has a *destination for each topic that this process has sent to.
	sentTo   sync.Map
	sent     chan struct{}
	watching sync.Once

	// mu keeps a goroutine from starting once Wait has begun.
	mu         sync.Mutex
	goroutines sync.WaitGroup
}

// New returns a roster, which does nothing until it is used.
func New(cfg Config) *Roster {
	return &Roster{cfg: cfg, since: cfg.Transport.Now(), sent: make(chan struct{}, 1)}
}

// inBackground reports whether it has started fn. It does not where there is nobody else to tell or to ask.
func (r *Roster) inBackground(fn func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.cfg.Transport
	ok := t.Store != nil && t.Stepper == nil && r.cfg.Life.Err() == nil
	if ok {
		r.goroutines.Go(fn)
	}
	return ok
}

// Wait returns, after Life has ended, when this process has taken itself off the list.
func (r *Roster) Wait() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.goroutines.Wait()
	inProcess.Delete(r.self.Load())
}

// List returns the workers of a service that are alive, the oldest first.
func (r *Roster) List(ctx context.Context, service string) ([]wire.Worker, error) {
	all, err := r.read(ctx, service)
	now := r.cfg.Transport.Now()
	all = slices.DeleteFunc(all, func(w wire.Worker) bool { return w.Stopped || now.Sub(w.Seen) > aliveFor })
	for i := range all {
		if w := &all[i]; now.Sub(w.Seen) > beatOf(w)+slack {
			w.Silent, w.Busy, w.Running = true, 0, nil
		}
	}
	slices.SortFunc(all, func(a, b wire.Worker) int {
		return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
	})
	return all, err
}

func beatOf(w *wire.Worker) time.Duration {
	if w.Busy > 0 {
		return busyBeat
	}
	return beat
}

// read returns those that have lately stopped or vanished too.
func (r *Roster) read(ctx context.Context, service string) (all []wire.Worker, err error) {
	store := r.cfg.Transport.Store
	if store == nil {
		return nil, command.NeedsStore("the list of workers")
	}
	ctx, cancel := driver.WithDefaultTimeout(driver.WithTx(ctx, nil), r.cfg.Timeout)
	defer cancel()
	records, err := store.Scan(ctx, wire.WorkersPrefix(service), "", math.MaxInt32)
	if err != nil {
		return nil, redact.Error(err)
	}
	live := map[string]bool{}
	for key := range inProcess.Range {
		if s := key.(*self); s.store == store.ID() && s.service == service {
			all, live[s.fixed.ID] = append(all, s.report(r.cfg.Transport.Now())), true
		}
	}
	for _, record := range records {
		var w wire.Worker
		// One that cannot be read soon expires.
		if json.Unmarshal(record.Value, &w) == nil && !live[w.ID] {
			all = append(all, w)
		}
	}
	return all, nil
}

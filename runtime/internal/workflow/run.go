package workflow

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Run is a workflow under one lease.
type Run struct {
	*Workflows
	*journal
	spec    *command.Spec
	lease   *driver.Lease
	message *message.Message
	// loaded is the number of steps that it began with.
	loaded int
	// inDoubt says that a commit has failed, and may have recorded more.
	inDoubt bool
	// asked ends when somebody asks for its cancellation.
	asked context.Context
	ask   context.CancelFunc

	// isCallHere says that its last call has begun in this process.
	isCallHere atomic.Bool

	mu sync.Mutex
	// heard has the answers that this process has recorded, and hears is raised with each.
	heard []driver.JournalEntry
	hears chan struct{}
}

// NewRun returns the run of a workflow that has no steps, until Load says otherwise. route may be nil, if it is not to
// be tried.
func (w *Workflows) NewRun(route *command.Route, lease *driver.Lease) *Run {
	r := &Run{
		Workflows: w, journal: newJournal(lease.Row.Journal()), lease: lease, message: lease.Message,
		hears: make(chan struct{}, 1),
	}
	if route != nil {
		r.spec = &route.Spec
	}
	r.asked, r.ask = context.WithCancel(context.Background())
	if lease.Row.Cancelling {
		r.ask()
	}
	return r
}

// Load reads the journal.
func (r *Run) Load(ctx context.Context) error {
	err := r.load(ctx, r.store())
	r.loaded = len(r.steps)
	return err
}

// Steps returns the number of steps that are recorded. After a commit that is in doubt it counts one more, so that the
// next run reads the journal.
func (r *Run) Steps() int {
	if r.inDoubt {
		return len(r.steps) + 1
	}
	return len(r.steps)
}

// Cancel asks for the cancellation, which the workflow meets at a step. Any goroutine may call it.
func (r *Run) Cancel() { r.ask() }

func (r *Run) replays() int { return wire.Count(r.message.Metadata, wire.Replays) }

// End is how a run has ended.
type End struct {
	// Err is what the method has returned, unless Aside or Diverged is set.
	Err   error
	Aside *Aside
	// Diverged says how the method has differed from its journal.
	Diverged string
	// GivesUp says that it was cancelled, and that Err calls for no other try.
	GivesUp bool
}

// Aside is why a workflow is put aside.
type Aside struct {
	// Key is its wait key, or empty if it is to run again as soon as it can.
	Key string
	// Wait is the time until it is due, and For completes the sentence "It waits for".
	Wait time.Duration
	For  string
	// Trouble is set if something of ours has failed.
	Trouble error
}

// Do calls the method, on a goroutine of its own. ctx ends with the lease, and when the drain does.
// yield lets others have the worker until resume.
func (r *Run) Do(ctx context.Context, yield func() (resume func()), method func(context.Context) error) End {
	r.running.Store(r.name, r)
	defer r.running.CompareAndDelete(r.name, r)
	var before []place
	for {
		p := newPass(ctx, r, yield)
		p.before = before
		end, again := p.call(method)
		if !again {
			return end
		}
		before = p.visited
	}
}

// givesUp reports whether an error ends a workflow that is cancelled. A function that has failed is tried again, since
// it may be a compensation, and so is a panic.
func (p *Pass) givesUp(err error) bool {
	isPanic, isFailure := false, false
	// The error's own methods may panic.
	_ = guard.Call(func() error {
		isPanic = errors.As(err, new(*guard.Panic))
		isFailure = errors.As(err, new(*Failure)) || errors.As(err, new(FunctionFailure))
		return nil
	})
	return err != nil && p.asked.Err() != nil && !p.hasUnrecordedError && !isPanic && !isFailure
}

package workflow

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
)

// troublePause is how long a workflow is put aside after something of ours has failed.
const troublePause = time.Second

var (
	errTimedOut = errors.New("timed out")
	errInTx     = errors.New("a workflow cannot do that inside a transaction; " +
		"have a method marked tx do it, or run the transaction inside async.Step")
	errBusy = errors.New("the workflow is in another step; use its context from one goroutine at a time, " +
		"and inside async.Step or Batch use the context that the function gets")
	errTooManySteps = command.PermanentError{Err: fmt.Errorf("the workflow has %d steps, which is the limit; "+
		"have it send another workflow for the rest", maxSteps)}
)

// Pass is one call of a workflow's method, from the top. Only the goroutine that is in a step uses its state.
type Pass struct {
	*Run
	yield func() (resume func())
	// try is the worker's context. ctx is the method's, which end ends.
	try, ctx context.Context
	end      context.CancelCauseFunc
	// live ends, before ctx does, when the pass is to go no further.
	live context.Context
	halt context.CancelCauseFunc
	// timer halts it at the deadline, which is that of the running since its last wait.
	timer    *time.Timer
	deadline time.Time

	inStep atomic.Bool
	// stop is set once a step has stopped it or its method has returned, and stopped is then closed.
	stop    atomic.Pointer[stop]
	stopped chan struct{}

	// counts has how many steps of each name it has come to.
	counts map[identity]int
	// cancelled says that it has met the cancellation.
	cancelled bool
	catchingUp
	// told has the numbers of the failed calls that it was told of, and that no step has followed yet.
	told []int
	unrecorded
	repetition
}

// stop is why a pass has ended.
type stop struct {
	End
	// again asks for another pass at once.
	again bool
}

type passKey struct{}

// From returns the pass that ctx belongs to, or nil.
func From(ctx context.Context) *Pass {
	p, _ := ctx.Value(passKey{}).(*Pass)
	return p
}

func newPass(try context.Context, r *Run, yield func() (resume func())) *Pass {
	p := &Pass{
		Run: r, yield: yield, try: try, stopped: make(chan struct{}),
		counts: map[identity]int{}, catchingUp: newCatchingUp(r.journal),
	}
	p.ctx, p.end = context.WithCancelCause(context.WithValue(context.WithoutCancel(try), passKey{}, p))
	p.live, p.halt = context.WithCancelCause(context.Background())
	return p
}

// call runs the method until it has returned or been stopped.
func (p *Pass) call(method func(context.Context) error) (_ End, again bool) {
	defer p.interrupt(ErrSuspended)
	defer context.AfterFunc(p.try, func() { p.interrupt(context.Cause(p.try)) })()
	p.deadline = time.Now().Add(p.spec.Timeout)
	p.timer = time.AfterFunc(p.spec.Timeout, func() { p.interrupt(errTimedOut) })
	defer p.timer.Stop()

	returned := make(chan struct{})
	go guard.Run(func() error { return method(p.ctx) }, func(err error) {
		defer close(returned)
		p.stopWith(p.afterReturn(err))
	})
	<-p.stopped
	// Its deferred functions are waited for. It may also be waiting for another goroutine, which a step has ended.
	select {
	case <-returned:
	case <-p.live.Done():
	}
	s := p.stop.Load()
	return s.End, s.again
}

// interrupt may be called from any goroutine.
func (p *Pass) interrupt(cause error) {
	p.halt(cause)
	p.end(cause)
}

func (p *Pass) afterReturn(err error) stop {
	switch {
	case p.stop.Load() != nil:
		return stop{}
	case p.live.Err() != nil:
		// It may have seen its context end, which it would not be told again.
		return p.afterHalt()
	case !p.inStep.CompareAndSwap(false, true):
		return stop{End: End{Err: errors.New("the workflow has returned while another goroutine was in one of its " +
			"steps; start goroutines only inside async.Step")}}
	case p.hasLeftOut() != "":
		return stop{End: End{Diverged: p.hasLeftOut()}}
	}
	givesUp := p.givesUp(err)
	if missed := p.missedByCancellation(); missed != nil && (err == nil || givesUp) {
		return diverged("it was cancelled before it came to the step %v again, and so has not undone that; "+
			"see to that by hand, and replay it to end it", missed.place())
	}
	return stop{End: End{Err: err, GivesUp: givesUp}}
}

// afterHalt counts a timeout as a failure if nothing was recorded, or the workflow might time out for ever.
func (p *Pass) afterHalt() stop {
	switch cause := context.Cause(p.live); {
	case p.Steps() != p.loaded:
	case errors.Is(cause, errTimedOut):
		return stop{End: End{Err: fmt.Errorf("timed out after %v, with no new step: %w",
			p.spec.Timeout, context.DeadlineExceeded)}}
	case errors.Is(p.try.Err(), context.DeadlineExceeded):
		return stop{End: End{Err: fmt.Errorf("a middleware's deadline has passed, with no new step: %w", cause)}}
	}
	return stop{End: End{Aside: new(Aside)}}
}

func (p *Pass) stopWith(s stop) {
	if p.stop.CompareAndSwap(nil, &s) {
		p.end(ErrSuspended)
		close(p.stopped)
	}
}

// exit stops the pass from within a step. It does not return.
func (p *Pass) exit(s stop) {
	p.stopWith(s)
	runtime.Goexit()
}

// putAside does not return.
func (p *Pass) putAside(a Aside) { p.exit(stop{End: End{Aside: &a}}) }

// must puts the workflow aside after an error, which another run may not have.
func (p *Pass) must(err error) {
	if err != nil {
		wait := driver.Jitter(troublePause, driver.Chance(p.message.UUID, p.Transport.Now()))
		p.putAside(Aside{Wait: wait, Trouble: redact.Error(err)})
	}
}

// checkLive stops a pass that has been halted.
func (p *Pass) checkLive() {
	if p.live.Err() != nil {
		p.exit(p.afterHalt())
	}
}

// enter begins a step. After nil, leave must follow.
func (p *Pass) enter(ctx context.Context) error {
	switch {
	case p.stop.Load() != nil:
		return ErrSuspended
	case driver.TxFrom(ctx) != nil:
		return errInTx
	case !p.inStep.CompareAndSwap(false, true):
		return errBusy
	}
	p.checkLive()
	return nil
}

func (p *Pass) leave() { p.inStep.Store(false) }

// count returns the place of the next step of a name.
func (p *Pass) count(kind string, names []string) place {
	at := place{kind: kind, names: names}
	name := at.identity(names[0])
	at.nth = p.counts[name]
	p.counts[name]++
	p.visit(at)
	return at
}

// reach comes to the next step of a name, and returns that if it is recorded.
func (p *Pass) reach(kind string, names []string) (place, *step) {
	at := p.count(kind, names)
	s := p.find(at)
	p.comeTo(s)
	if s != nil {
		p.recordErrors()
	}
	p.meet(at, s)
	return at, s
}

// admit reports why a step that is not recorded is not to be made.
func (p *Pass) admit(ctx context.Context) error {
	switch {
	case p.isCancelled(ctx):
		return errCancelled
	case p.nextNumber() >= maxSteps:
		return errTooManySteps
	case p.Closing.Err() != nil:
		p.putAside(Aside{})
	}
	p.checkLive()
	return nil
}

// Report stores the workflow's progress through set, unless the workflow has been further before.
func (p *Pass) Report(ctx context.Context, set func() error) error {
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.leave()
	if p.last == nil {
		p.must(set())
	}
	return nil
}

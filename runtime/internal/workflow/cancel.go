package workflow

import (
	"context"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// errCancelled is that of a step which a cancellation has kept from being made, or from waiting.
var errCancelled error = cancelledError{}

type cancelledError struct{}

func (cancelledError) Error() string   { return "the workflow was cancelled" }
func (cancelledError) Unwrap() []error { return []error{driver.ErrCancelled, context.Canceled} }

// maxAdded is the number of added steps in a row after which the recorded ones are taken to have been removed.
const maxAdded = 10

// catchingUp is how far a pass has come through the journal.
type catchingUp struct {
	// frontier is the journal's, and last its last step. Each is nil once the pass has come to it.
	// last is also nil once the pass has come to a new step.
	frontier, last *step
	// caughtUp says that the pass has come to the frontier, or is not going to.
	caughtUp    bool
	addedInARow int
}

func newCatchingUp(j *journal) (c catchingUp) {
	c.frontier = j.frontier()
	c.caughtUp = c.frontier == nil
	if len(j.steps) > 0 {
		c.last = j.steps[len(j.steps)-1]
	}
	return c
}

// comeTo is given nil for a step that is not recorded.
func (c *catchingUp) comeTo(s *step) {
	if s == nil || s == c.last {
		c.last = nil
	}
	if s == c.frontier {
		c.frontier = nil
	}
	c.addedInARow++
	if s != nil && !s.Added {
		c.addedInARow = 0
	}
	c.caughtUp = c.caughtUp || c.frontier == nil || c.addedInARow > maxAdded
}

// missedByCancellation returns a step of which the workflow has not heard since its cancellation, or nil.
func (p *Pass) missedByCancellation() *step {
	if !p.cancelled || p.cancel == nil || !p.cancel.Added || p.isAccepted() {
		return nil
	}
	return p.frontier
}

// meet ends the workflow's context if the cancellation is at a place. s is the step there, or nil.
//
// A cancellation meets only a step that has told the workflow nothing yet. It passes one that a deploy has added before
// the recorded ones, or the workflow would never hear what those have done, and so not compensate. It passes no sleep
// and no wait for a signal, though, since the recorded ones may have been removed. A person then has to look.
func (p *Pass) meet(at place, s *step) {
	isOpen := s == nil || !s.isOver() && s.Kind != wire.StepSubmit
	if s != nil && s.Kind == wire.StepSleep && !p.now().Before(s.Until) {
		isOpen = false
	}
	p.meetIf(at, s, isOpen && (p.caughtUp || at.kind == wire.StepSleep || at.kind == wire.StepAwait))
}

// meetIf is meet, for a caller that knows whether a cancellation may meet the place.
func (p *Pass) meetIf(at place, s *step, mayMeet bool) {
	switch {
	case p.cancelled:
		return
	case p.cancel != nil:
		isLater := s != nil && s.number > p.cancel.number && !s.Added
		if !mayMeet && !isLater && !at.is(p.cancel.place()) {
			return
		}
	case !mayMeet || p.asked.Err() == nil:
		return
	default:
		p.stageCancellation(at)
		p.record("")
	}
	p.endCancelled()
}

func (p *Pass) stageCancellation(at place) {
	s := &step{number: p.nextNumber()}
	s.Step = wire.Step{Kind: wire.StepCancel, Met: at.kind, Names: at.names, Nth: at.nth, Started: p.now()}
	s.Added = p.frontier != nil
	p.stage(s)
}

func (p *Pass) endCancelled() {
	p.cancelled = true
	p.end(driver.ErrCancelled)
}

// isCancelled is false for a context from [context.WithoutCancel]. A deadline of the workflow's own making does not
// count either, since another run would not have it.
func (p *Pass) isCancelled(ctx context.Context) bool {
	p.checkLive()
	return p.cancelled && errors.Is(context.Cause(ctx), driver.ErrCancelled)
}

// cancelDuring has a cancellation end the context while a function runs at a place.
// The function that it returns reports whether one has, and then stages that.
func (p *Pass) cancelDuring(at place) (done func() bool) {
	if p.cancelled || !p.caughtUp {
		return func() bool { return false }
	}
	stop := context.AfterFunc(p.asked, func() { p.end(driver.ErrCancelled) })
	return func() bool {
		if stop() {
			return false
		}
		p.stageCancellation(at)
		p.endCancelled()
		return true
	}
}

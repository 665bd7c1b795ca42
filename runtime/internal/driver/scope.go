package driver

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// WithDefaultTimeout bounds ctx by timeout, unless it has a deadline of its own.
func WithDefaultTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return WithTimeout(ctx, timeout)
}

// WithTimeout is [context.WithTimeout], with a [Scope].
func WithTimeout(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	s := new(Scope)
	s.BeginFor(parent, timeout)
	return s, func() { s.End(nil) }
}

// Scope is a context that can be ended, for the path of every command. It can lie within its owner, and it
// allocates, sets a timer and takes its parent's lock only once somebody waits for it or asks why it has ended.
// One of the Begin methods comes first, and End last.
type Scope struct {
	parent context.Context
	// At most one of deadline and lease is set.
	deadline time.Time
	lease    context.Context

	mu           sync.Mutex
	armed, ended atomic.Bool
	cause        error
	// real and stop are set before armed is.
	real context.Context
	stop context.CancelCauseFunc
}

// Begin makes s like a context from [context.WithCancelCause].
func (s *Scope) Begin(parent context.Context) { s.parent = parent }

// BeginFor makes s like a context from [context.WithTimeout]. End gives it no cause.
func (s *Scope) BeginFor(parent context.Context, timeout time.Duration) {
	s.parent, s.deadline = parent, time.Now().Add(timeout)
}

// BeginUnder is Begin for a scope that also ends with a lease, if that is not nil. The cause is then [ErrLeaseLost].
func (s *Scope) BeginUnder(parent, lease context.Context) { s.parent, s.lease = parent, lease }

// End is its [context.CancelCauseFunc].
func (s *Scope) End(cause error) {
	if !s.armed.Load() && !s.ended.Load() && s.isOver() {
		// The first reason stands.
		s.arm()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop != nil {
		s.stop(cause)
	} else if !s.ended.Load() {
		s.cause = cause
	}
	s.ended.Store(true)
}

func (s *Scope) isOver() bool {
	return s.parent.Err() != nil || s.lease != nil && s.lease.Err() != nil ||
		!s.deadline.IsZero() && time.Until(s.deadline) <= 0
}

func (s *Scope) arm() context.Context {
	if s.armed.Load() {
		return s.real
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.real == nil {
		s.real, s.stop = s.standard()
		s.armed.Store(true)
	}
	return s.real
}

// standard returns the context that s stands for.
func (s *Scope) standard() (context.Context, context.CancelCauseFunc) {
	switch {
	case s.ended.Load():
		ctx, stop := context.WithCancelCause(context.WithoutCancel(s.parent))
		stop(s.cause)
		return ctx, stop
	case !s.deadline.IsZero():
		ctx, stop := context.WithDeadline(s.parent, s.deadline)
		return ctx, func(error) { stop() }
	}
	ctx, stop := context.WithCancelCause(s.parent)
	switch {
	case s.lease == nil:
		return ctx, stop
	case s.lease.Err() != nil:
		stop(ErrLeaseLost)
	}
	unbind := context.AfterFunc(s.lease, func() { stop(ErrLeaseLost) })
	return ctx, func(cause error) {
		unbind()
		stop(cause)
	}
}

// Deadline implements [context.Context].
func (s *Scope) Deadline() (time.Time, bool) {
	if earlier, ok := s.parent.Deadline(); s.deadline.IsZero() || ok && earlier.Before(s.deadline) {
		return earlier, ok
	}
	return s.deadline, true
}

// Done implements [context.Context].
func (s *Scope) Done() <-chan struct{} { return s.arm().Done() }

// Err implements [context.Context].
func (s *Scope) Err() error {
	if s.armed.Load() || s.ended.Load() || s.isOver() {
		return s.arm().Err()
	}
	return nil
}

// Value also lets the context package find the real context, for children and for Cause. Each asks Done or Err first.
func (s *Scope) Value(key any) any {
	if s.armed.Load() {
		return s.real.Value(key)
	}
	return s.parent.Value(key)
}

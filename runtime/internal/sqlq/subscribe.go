package sqlq

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// NoticeHorizon is the longest wait that gets a notice, and a timer of its own.
	NoticeHorizon = 5 * time.Second
	maxLinger     = time.Millisecond
	// lockedPause is how soon an ack whose row was locked is tried again.
	lockedPause = 50 * time.Millisecond
)

// subscription leases a topic's rows, as many as its prefetch has room for. Each
// of its transactions carries all the acks so far, and claims for their places.
type subscription struct {
	*Engine
	*watch
	prefetch int
	out      chan *message.Message
	// ctx ends the subscription at once. fetching, which ends with it or on the
	// options' Stop, only ends the taking of messages.
	ctx, fetching context.Context
	// locked has the acks and nacks whose rows were locked. They go with each later transaction, and hold up none.
	locked work

	mu          sync.Mutex
	unsettled   int
	acks, nacks []Lease
}

// Subscribe implements [driver.Store]. Subscriptions to one topic compete.
func (e *Engine) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	in := driver.SubscribeOptionsFrom(ctx)
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := context.Cause(e.open); err != nil {
		return nil, e.named(err)
	}
	ctx, cancel := driver.Either(driver.WithTx(ctx, nil), e.open)
	fetching, stopFetching := context.WithCancel(ctx)
	s := &subscription{
		Engine:   e,
		watch:    e.startWatch(topic),
		prefetch: in.Prefetch,
		out:      make(chan *message.Message, in.Prefetch),
		ctx:      ctx,
		fetching: fetching,
	}
	e.subscribers.Go(func() {
		defer stopFetching()
		select {
		case <-in.Stop:
		case <-ctx.Done():
		}
	})
	e.subscribers.Go(func() {
		defer close(s.out)
		defer cancel()
		defer e.endWatch(s.watch)
		s.run()
	})
	return s.out, nil
}

func (s *subscription) run() {
	defer s.giveUp()
	consuming := "consume " + s.topic
	for misses := 0; s.ctx.Err() == nil; {
		fetch := s.fetching.Err() == nil
		w, unsettled := s.gather(fetch)
		// Acks are worth waiting for after a stop, and a claim alone is not.
		ctx := s.fetching
		if w.settles() || s.locked.settles() || !fetch {
			ctx = s.ctx
		}
		switch {
		case w.settles() || w.claim.Limit > 0:
		case s.locked.settles():
			if !driver.Sleep(lockedPause, s.changed) {
				continue
			}
		case !fetch && unsettled == 0:
			return
		default:
			select {
			case <-s.changed:
			case <-ctx.Done():
			}
			continue
		}
		if err := s.exchange(ctx, w); err == nil {
			misses = 0
			s.report(consuming, nil)
		} else if ctx.Err() == nil {
			s.report(consuming, err)
			driver.Pause(ctx, misses)
			misses++
		}
	}
}

// gather takes the work that has come up.
func (s *subscription) gather(fetch bool) (w work, unsettled int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.acks, w.nacks, s.acks, s.nacks = s.acks, s.nacks, nil, nil
	if room := s.prefetch - s.unsettled; fetch && room > 0 {
		// A claim is nearly free in a transaction that has acks anyway.
		if from, wanted := s.start(); wanted || w.settles() {
			w.claim = Claim{
				Topic: s.topic,
				From:  from,
				UpTo:  math.MaxInt64,
				Limit: room,
				Salt:  newSalt(),
				Lease: s.settings.Lease,
			}
		}
	}
	return w, s.unsettled
}

func (s *subscription) exchange(ctx context.Context, w work) error {
	w.add(s.locked)
	a, err := s.do(ctx, s.fetches, w)
	s.locked = w.stillLocked(a)
	rows := a.claimed
	full := len(rows) > 0 && len(rows) == w.claim.Limit
	s.mu.Lock()
	s.unsettled += len(rows)
	if err != nil {
		s.acks, s.nacks = append(s.acks, w.acks...), append(s.nacks, w.nacks...)
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	s.leases.drop(w.acks...)
	s.leases.drop(w.nacks...)
	for i := range rows {
		s.deliver(&rows[i], w.claim.Salt, a.since)
	}
	s.took(rows, full)
	if full && len(rows) > max(1, s.prefetch/2) {
		s.linger()
	}
	return nil
}

// linger lets a backlog's quick commands finish together. The first of them would
// otherwise get a transaction to itself, and the rest would wait for that.
func (s *subscription) linger() {
	timeout := time.NewTimer(maxLinger)
	defer timeout.Stop()
	for busy := true; busy; {
		select {
		case <-s.changed:
		case <-timeout.C:
			return
		}
		s.mu.Lock()
		busy = s.unsettled > 0
		s.mu.Unlock()
	}
}

func (s *subscription) deliver(row *Row, salt int64, since time.Time) {
	h, msg := s.take(s.ctx, row, salt, since)
	if row.Token != 0 {
		msg.Metadata[wire.Redelivered] = "true"
	}
	s.out <- msg
	go func() {
		acked := driver.Await(s.ctx, msg)
		// A lease that lapsed is left to run out, so that it counts as a crash and cannot repeat for ever.
		over := h.settled.Load() || !acked && h.lapsed.Load()
		if over {
			s.leases.drop(h.Lease)
		}
		s.mu.Lock()
		s.unsettled--
		switch {
		case over:
		case acked:
			s.acks = append(s.acks, h.Lease)
		default:
			s.nacks = append(s.nacks, h.Lease)
		}
		s.mu.Unlock()
		s.changed.raise()
	}()
}

// giveUp stores the last acks and frees the other rows. If that fails, their leases run out.
func (s *subscription) giveUp() {
	last := s.locked
	for {
		w, unsettled := s.gather(false)
		last.add(w)
		if unsettled == 0 {
			break
		}
		<-s.changed
	}
	for len(s.out) > 0 {
		select {
		case <-s.out:
		default:
		}
	}
	_ = s.settle(closeGrace, last)
}

// settle stores acks and nacks, waiting up to timeout for rows that are locked, and drops their leases.
func (e *Engine) settle(timeout time.Duration, w work) error {
	defer e.leases.drop(slices.Concat(w.acks, w.nacks)...)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	for w.settles() {
		a, err := e.do(ctx, e.fetches, w)
		if err != nil {
			return err
		}
		if w = w.stillLocked(a); w.settles() && !driver.Sleep(lockedPause, ctx.Done()) {
			return errLocked
		}
	}
	return nil
}

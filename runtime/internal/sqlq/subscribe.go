package sqlq

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// poll finds what no notice told of: long delays, expired leases, and all messages behind a pooler.
	poll = 500 * time.Millisecond
	// noticeHorizon is the longest wait that gets a timer of its own.
	noticeHorizon = 5 * time.Second
	maxLinger     = time.Millisecond
	// anyDue is the due time of a notice that does not know it.
	anyDue = math.MinInt64
)

// subscription leases a topic's rows, as many as its window has room for. Each
// of its transactions carries all the acks so far, and claims for their places.
type subscription struct {
	*Engine
	topic  string
	window int
	out    chan *message.Message
	// ctx ends the subscription at once. fetching, which ends with it or on the
	// intake's Stop, only ends the taking of messages.
	ctx, fetching context.Context
	changed       signal
	// cursor is the due time up to which rows have been taken.
	cursor int64

	mu          sync.Mutex
	unsettled   int
	acks, nacks []Lease
	// wanted says that rows may be due, none of them before the cursor or floor.
	wanted bool
	floor  int64
}

// Subscribe implements [driver.Store]. Subscriptions to one topic compete.
func (e *Engine) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	in := driver.IntakeFrom(ctx)
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := context.Cause(e.open); err != nil {
		return nil, e.named(err)
	}
	ctx, cancel := driver.Either(driver.WithTx(ctx, nil), e.open)
	fetching, stopFetching := context.WithCancel(ctx)
	s := &subscription{
		Engine: e, topic: topic, window: in.Window, out: make(chan *message.Message, in.Window),
		ctx: ctx, fetching: fetching, changed: newSignal(), wanted: true, floor: anyDue,
	}
	e.subscriptions[s] = struct{}{}
	e.listenOnce.Do(func() { e.goroutines.Go(e.keepListening) })
	e.subscribers.Go(func() {
		defer stopFetching()
		s.pollUntil(in.Stop)
	})
	e.subscribers.Go(func() {
		defer close(s.out)
		defer cancel()
		s.run()
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.subscriptions, s)
	})
	return s.out, nil
}

func (s *subscription) pollUntil(stop <-chan struct{}) {
	ticker := time.NewTicker(poll)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.want(anyDue)
		case <-stop:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *subscription) want(due int64) {
	s.mu.Lock()
	s.wanted, s.floor = true, min(s.floor, due)
	s.mu.Unlock()
	s.changed.raise()
}

func (s *subscription) run() {
	defer s.giveUp()
	for misses := 0; s.ctx.Err() == nil; {
		fetch := s.fetching.Err() == nil
		w, unsettled := s.gather(fetch)
		// Acks are worth waiting for after a stop, and a claim alone is not.
		ctx, settles := s.fetching, len(w.acks)+len(w.nacks) > 0
		if settles || !fetch {
			ctx = s.ctx
		}
		switch {
		case settles || w.claim.Limit > 0:
			if err := s.exchange(ctx, w); err == nil {
				misses = 0
			} else if ctx.Err() == nil {
				s.report("consume "+s.topic, err)
				driver.Pause(ctx, misses)
				misses++
			}
		case !fetch && unsettled == 0:
			return
		default:
			select {
			case <-s.changed:
			case <-ctx.Done():
			}
		}
	}
}

// gather takes the work that has come up.
func (s *subscription) gather(fetch bool) (w work, unsettled int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.acks, w.nacks, s.acks, s.nacks = s.acks, s.nacks, nil, nil
	// A claim is nearly free in a transaction that has acks anyway.
	if room := s.window - s.unsettled; fetch && room > 0 && (s.wanted || len(w.acks)+len(w.nacks) > 0) {
		w.claim = Claim{Topic: s.topic, From: min(s.cursor, s.floor), Limit: room, Salt: newSalt(), Lease: s.settings.Lease}
		s.wanted, s.floor = false, math.MaxInt64
	}
	return w, s.unsettled
}

func (s *subscription) exchange(ctx context.Context, w work) error {
	rows, err := s.do(ctx, s.fetches, w)
	full := len(rows) > 0 && len(rows) == w.claim.Limit
	s.mu.Lock()
	s.unsettled += len(rows)
	s.wanted = s.wanted || full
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
		s.deliver(&rows[i], w.claim.Salt)
	}
	// After a full claim there may be more rows just behind its last, wherever the cursor was.
	if len(rows) > 0 && (full || rows[len(rows)-1].Due > s.cursor) {
		s.cursor = rows[len(rows)-1].Due
	}
	if full && len(rows) > max(1, s.window/2) {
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

func (s *subscription) deliver(row *Row, salt int64) {
	h, msg := s.leases.take(s.ctx, row, salt)
	if row.Token != 0 {
		msg.Metadata[wire.Redelivered] = "true"
	}
	s.out <- msg
	go func() {
		acked := driver.Await(s.ctx, msg)
		finished := h.finished.Load()
		if finished {
			s.leases.drop(h.Lease)
		}
		s.mu.Lock()
		s.unsettled--
		switch {
		case finished:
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
	var last work
	for {
		w, unsettled := s.gather(false)
		last.acks, last.nacks = append(last.acks, w.acks...), append(last.nacks, w.nacks...)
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
	if len(last.acks)+len(last.nacks) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
		defer cancel()
		_, _ = s.do(ctx, s.fetches, last)
		s.leases.drop(append(last.acks, last.nacks...)...)
	}
}

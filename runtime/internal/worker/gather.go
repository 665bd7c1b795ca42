package worker

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/gather"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// search makes the tries of one party: first of all its calls, and after an error of their halves.
// Its leader has the worker and any place within a limit until the last.
type search struct {
	*Consumer
	leader *guest
	guests []*guest
	// isAdmitted says that the next try has its start of any rates.
	isAdmitted bool
	// failure is that of the last try which has failed.
	failure result
	// waits has the time until the retry of each attempt. Calls that fail together come back together.
	waits map[int]time.Duration
}

func (s *search) runAll() {
	verdict := s.try(s.guests)
	guests := slices.DeleteFunc(slices.Clone(s.guests), (*guest).hasEnded)
	if verdict == gather.Stop || len(guests) == 0 {
		return
	}
	if gather.Halve(guests, s.care, s.try) {
		s.failure.kind = failed
		s.failure.permanent = false
		s.endAll(guests, s.failure)
	}
}

// care sees that no call becomes a dead letter for a neighbour's fault, or is retried for one that will not pass.
func (s *search) care() gather.Care {
	isLastTry := func(g *guest) bool { return !g.hasEnded() && g.head.Attempt >= g.maxAttempts() }
	switch {
	case s.failure.permanent || s.failure.kind == rejected:
		return gather.Complete
	case slices.ContainsFunc(s.guests, isLastTry):
		return gather.Thorough
	}
	return gather.Quick
}

// try ends some calls, unless they are several and one of them may be at fault.
func (s *search) try(guests []*guest) gather.Verdict {
	if !s.isAdmitted && !s.admitAgain() {
		return gather.Stop
	}
	s.isAdmitted = true
	if guests = s.present(guests); len(guests) == 0 {
		return gather.Void
	}
	r := s.call(guests)
	s.isAdmitted = !r.ran()
	verdict := gather.Passed
	switch {
	case r.kind == succeeded || r.kind == committed:
	case r.kind == snoozed:
		s.endAll(s.guests, r)
		return gather.Stop
	case r.kind == storeDown || errors.Is(r.err, errCommittedEarly) || s.isOver() && len(guests) == 1:
		s.endAll(guests, r)
		return gather.Stop
	case s.isOver():
		// It is not known whose error that was.
		return gather.Stop
	case r.ran():
		s.failure = r
		verdict = gather.Failed
	default:
		verdict = gather.Unclear
	}
	if verdict == gather.Passed || len(guests) == 1 {
		s.endAll(guests, r)
	}
	return verdict
}

// isOver reports that the drain or the loss of a lease has ended the tries.
func (s *search) isOver() bool { return s.tries.Err() != nil || s.leader.leased.Err() != nil }

// admitAgain waits for the rates, while another command has the worker.
func (s *search) admitAgain() bool {
	d := s.leader.delivery
	if d.row.Rate != "" || d.queue.limits.rate != nil {
		d.permit.lend(nil, nil)
		ok, _ := d.queue.limits.awaitRate(&d.waiting, true, false)
		ok = ok && s.runner.Flow.AwaitRate(&d.waiting, d.row) == nil
		d.permit.reclaim(&d.waiting, nil)
		if !ok {
			return false
		}
	}
	return d.waiting.Err() == nil && !s.isOver() && !s.runner.Gate.Paused(d.queue.name)
}

// present returns those of some calls that may still start, and ends the others.
func (s *search) present(guests []*guest) (left []*guest) {
	now := s.transport.Now()
	for _, g := range guests {
		switch {
		case g.hasEnded():
		case g.checkDeadline():
			s.end(g, result{kind: late})
		case g.told.Load() || g.leased.Err() != nil || g.isOverdueAt(now):
			s.end(g, result{kind: interrupted})
		default:
			g.started = now
			left = append(left, g)
		}
	}
	return left
}

// call makes one try, on a goroutine that the method may end.
func (s *search) call(guests []*guest) result {
	j, err := s.join(guests)
	if err != nil {
		return notRun(malformed, err)
	}
	var trying driver.Scope
	if s.runner.durable {
		trying.BeginUnder(s.leader.ctx, s.leader.leased)
	} else {
		trying.Begin(s.leader.ctx)
	}
	defer trying.End(nil)
	ended := make(chan result)
	go s.runner.try(&trying, j, &s.leader.permit, false, func(r result) { ended <- r })
	r := <-ended
	for i := 0; j.callback != nil && i < len(guests); i++ {
		s.runner.findCallback(&guests[i].job)
	}
	return r
}

// join returns the job of one try. It has only the context values and other metadata that all of its calls have.
func (s *search) join(guests []*guest) (*job, error) {
	j := guests[0].job
	j.takeLease(s.leader.lease)
	j.msg = message.NewMessage(j.msg.UUID, nil)
	j.msg.Metadata = maps.Clone(guests[0].msg.Metadata)
	var calls []any
	for _, g := range guests {
		calls = append(calls, g.args)
		j.gathered = append(j.gathered, &g.job)
		maps.DeleteFunc(j.msg.Metadata, func(key, value string) bool {
			return g.msg.Metadata[key] != value && wire.IsUsers(key)
		})
		if g.head.Batch != j.head.Batch {
			j.head.Batch = ""
		}
		j.head.Attempt = max(j.head.Attempt, g.head.Attempt)
	}
	return &j, guard.Isolate(func() (err error) {
		j.arguments, err = gather.Join(j.route.Codec, calls)
		return err
	})
}

func (g *guest) hasEnded() bool { return driver.Closed(g.ended) }

func (s *search) endAll(guests []*guest, r result) {
	for _, g := range guests {
		s.end(g, r)
	}
}

// end gives a call its result, unless it has one. Any but the leader then goes on by itself.
func (s *search) end(g *guest, r result) {
	if g.hasEnded() {
		return
	}
	if g.result = r; !r.ran() {
		g.started = time.Time{}
	}
	if g.mayRetry() && !r.waitSet {
		if _, isKnown := s.waits[g.head.Attempt]; !isKnown {
			s.askBackoff(g.delivery)
			s.waits[g.head.Attempt] = g.backoff()
		}
		g.result.wait, g.result.waitSet = s.waits[g.head.Attempt], true
	}
	close(g.ended)
}

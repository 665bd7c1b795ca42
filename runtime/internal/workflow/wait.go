package workflow

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has how a workflow waits for a command.

const (
	// A workflow first stays with its worker for a moment, which grows with the cost of running it again from the top.
	// So the cost of a call does not grow with the number of those before it.
	minLinger, lingerPerStep = 50 * time.Millisecond, time.Millisecond
	// firstLook is when it first asks the store meanwhile. The next look comes after as long again.
	firstLook = 10 * time.Millisecond
	// A command that does not answer is looked at after a tenth of the time that it has been waited for, within these.
	minPoll, maxPoll = 200 * time.Millisecond, time.Minute
)

// Wait returns the outcome of the command that has a ticket, which is one of the workflow's own service.
func (p *Pass) Wait(ctx context.Context, id string) (Answer, error) {
	if err := p.enter(ctx); err != nil {
		return Answer{}, err
	}
	defer p.leave()

	if s := p.byTicket[id]; s != nil {
		at := p.count(wire.StepTicket, []string{id})
		p.recordErrors()
		p.takeHeard()
		p.meetIf(at, nil, !s.isOver() && p.caughtUp)
		return p.answerOf(ctx, at, s, nil)
	}
	at, s := p.reach(wire.StepTicket, []string{id})
	if s == nil {
		if err := p.admit(ctx); err != nil {
			return Answer{}, err
		}
		s = p.newStep(at)
		s.ID = id
		s.Polled = true
		p.must(p.recording(s, nil)(ctx, driver.Write{}))
		p.recorded(s)
	}
	return p.answerOf(ctx, at, s, nil)
}

// answerOf waits for the answer to a step, at a place. c is nil unless that is a call.
func (p *Pass) answerOf(ctx context.Context, at place, s *step, c *Command) (Answer, error) {
	// What was submitted runs on, and its answer may have come since the workflow was first told this.
	if c == nil && p.isCancelled(ctx) {
		return Answer{}, errCancelled
	}
	if err := p.checkTurn(s.Order); err != nil && c == nil {
		return Answer{}, err
	}
	if p.mayMakeAgain(ctx, s) {
		p.makeAgain(s, c)
	}
	for lingered := false; ; lingered = true {
		p.takeHeard()
		if s.isOver() {
			// One cancellation may have reached both, and the command first.
			p.meetIf(at, nil, p.caughtUp && s.wasCancelled() && s.number == len(p.steps)-1)
			return p.tell(ctx, s)
		}
		p.meetIf(at, nil, p.caughtUp)
		switch {
		case !p.isCancelled(ctx):
		case c == nil:
			return Answer{}, errCancelled
		default:
			p.cancelCall(s)
		}
		if lingered {
			p.waitAside(s)
		} else {
			p.linger(s)
		}
	}
}

// tell returns the answer to a step that is over.
func (p *Pass) tell(ctx context.Context, s *step) (Answer, error) {
	if s.isErased() {
		return Answer{}, &Failure{driver.ErrErased}
	}
	a := Answer{ID: s.ID, Reply: p.mustOpen(s.answer.body), Failed: s.hasFailed()}
	if s.wasCancelled() && p.isCancelled(ctx) {
		return Answer{}, errCancelled
	}
	if a.Failed && !s.hasFollower {
		p.told = append(p.told, s.number)
	}
	return a, nil
}

// mayMakeAgain reports a failure from before a replay, after which the workflow has not gone on.
func (p *Pass) mayMakeAgain(ctx context.Context, s *step) bool {
	return s.hasFailed() && !s.isErased() && !s.stands && s.answer.Replays < p.replays() && !p.isCancelled(ctx)
}

// makeAgain queues a failed call again, under its tracking number. c is nil for a command that was submitted.
func (p *Pass) makeAgain(s *step, c *Command) {
	open := &answer{Answer: wire.Answer{Replays: p.replays()}}
	if c != nil && s.Kind == wire.StepCall && !s.Polled && !c.Spec.Workflow {
		p.callAgain(s, *c, open)
		return
	}
	// Any other has left a dead letter, which a person may have replayed already.
	if !s.Polled {
		ctx, cancel := p.detached(0)
		defer cancel()
		p.must(p.Replay(ctx, s.ID))
	}
	open.Polled = true
	p.must(p.recordAnswer(s, open, nil, driver.Write{}))
}

// callAgain gives a step an open answer, unless its command is refused now.
func (p *Pass) callAgain(s *step, c Command, open *answer) {
	draft, err := p.compose(c)
	if err != nil {
		return
	}
	md := draft.Message.Metadata
	draft.Message.UUID = s.ID
	p.askForAnswer(s, md)
	via := committer(func(_ context.Context, w driver.Write) error { return p.recordAnswer(s, open, nil, w) })
	holder, err := draft.Queue(via, false)
	switch {
	case errors.Is(err, dedupe.ErrKeyReused) || s.answer == open:
	case err != nil:
		p.must(err)
	case holder == s.ID:
		_, err = draft.Queue(via, true)
		p.must(err)
	default:
		// Another call has taken its dedupe key meanwhile.
		s.ID = holder
		s.Polled = true
		p.entries = append(p.entries, p.entryOf(s, md))
		p.must(via(p.ctx, driver.Write{}))
	}
}

func (s *step) wasCancelled() bool { return s.answer != nil && s.answer.State == wire.CancelledState }

func (s *step) isPolled() bool { return s.Polled || s.answer != nil && s.answer.Polled }

// cancelCall may be repeated. It leaves a command that another caller has sent.
func (p *Pass) cancelCall(s *step) {
	if s.Polled {
		return
	}
	ctx, cancel := p.detached(0)
	defer cancel()
	_, err := p.store().Cancel(ctx, driver.Filter{Match: driver.Match{ID: s.ID}})
	p.must(err)
}

// linger waits a moment for an answer, while another command has the worker. It does not where the workflow would
// meanwhile count against a limit.
func (p *Pass) linger(s *step) {
	if p.isTest() || p.lease.Row.Limit != "" || s.isPolled() {
		return
	}
	defer p.pauseTimeout()()
	defer p.yield()()
	asked := p.asked.Done()
	if p.cancelled || !p.caughtUp {
		asked = nil
	}
	began, length := time.Now(), minLinger+time.Duration(len(p.steps))*lingerPerStep
	look := time.NewTimer(firstLook)
	defer look.Stop()
	for !s.isOver() {
		select {
		case <-p.hears:
			p.takeHeard()
		case <-look.C:
			waited := time.Since(began)
			if waited >= length {
				return
			}
			if s.Kind != wire.StepCall || !p.isCallHere.Load() {
				p.readAnswers(s)
			}
			look.Reset(min(waited, length-waited))
		case <-asked:
			return
		case <-p.Closing.Done():
			return
		case <-p.live.Done():
			return
		}
	}
}

// pauseTimeout stops the clock of timeout= until resume, which starts it anew.
func (p *Pass) pauseTimeout() (resume func()) {
	p.timer.Stop()
	return func() {
		p.deadline = time.Now().Add(p.spec.Timeout)
		p.timer.Reset(p.spec.Timeout)
	}
}

// waitAside puts the workflow aside, unless it finds the answer.
func (p *Pass) waitAside(s *step) {
	aside := Aside{Key: wire.CallKey(s.number), Wait: driver.Forever, For: "the command " + describe(s)}
	if s.isPolled() {
		p.poll(s)
		aside.Key = wire.TimeKey
		aside.Wait = min(max(p.now().Sub(s.Started)/10, minPoll), maxPoll)
	} else {
		p.record(aside.Key)
		p.lookForAnswer(s)
	}
	if !s.isOver() {
		p.putAside(aside)
	}
}

// lookForAnswer also ends a step whose command was deleted by hand, if the workflow has come back without its answer.
func (p *Pass) lookForAnswer(s *step) {
	isThere := true
	if s.number < p.loaded {
		ctx, cancel := p.detached(0)
		defer cancel()
		rows, err := driver.Find(ctx, p.store(), s.ID)
		p.must(err)
		isThere = len(rows) > 0
	}
	p.readAnswers(s)
	if !isThere && !s.isOver() {
		p.recordOutcome(s, gone("its row was deleted by hand"), nil)
	}
}

func gone(why string) *wire.Outcome {
	return &wire.Outcome{
		State: wire.Dead, Reply: wire.Reply{Error: &wire.Failure{Text: "the command has gone: " + why}},
	}
}

// poll reads the ticket of a step's command, and records any final outcome.
func (p *Pass) poll(s *step) {
	ctx, cancel := p.detached(0)
	defer cancel()
	o, err := p.Outcomes.LookUp(ctx, p.Service, s.ID)
	if errors.Is(err, outcomes.ErrNotFound) {
		o, err = gone(err.Error()), nil
	}
	p.must(err)
	if !o.Final() {
		return
	}
	// An erasure finds the answer by the command's indexes.
	var md message.Metadata
	rows, err := driver.Find(ctx, p.store(), s.ID)
	p.must(err)
	ended, err := p.store().Ticket(ctx, s.ID)
	p.must(err)
	if len(rows) > 0 {
		md = rows[0].Message.Metadata
	} else if ended != nil {
		md = ended.Message.Metadata
	}
	p.recordOutcome(s, o, md)
}

func (p *Pass) recordOutcome(s *step, o *wire.Outcome, md message.Metadata) {
	a := &answer{Answer: wire.Answer{State: o.State, Ended: p.now(), Replays: p.replays()}}
	reply, err := p.Box.DecryptReply(o.Reply)
	p.must(err)
	a.body = p.mustSeal(reply)
	p.must(p.recordAnswer(s, a, md, driver.Write{}))
}

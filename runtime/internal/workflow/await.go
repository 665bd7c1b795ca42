package workflow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// takeTries is how often a signal that a worker has in hand is tried, after a pause that doubles from a
	// millisecond.
	takeTries = 8
	// lookAgain is how soon a workflow comes back for a signal that it could not take yet.
	lookAgain = 200 * time.Millisecond
)

// Signal is what a workflow awaits.
type Signal struct {
	Spec    *command.Spec
	Key     string
	Timeout time.Duration
	// Decode reads the signal's arguments.
	Decode func(payload []byte, lenient bool) error
}

func (p *Pass) checkSignal(signal *Signal) error {
	switch {
	case !signal.Spec.IsSignal():
		return errors.New("its mark has no signal=")
	case p.Routes.Route(signal.Spec.Name) == nil:
		return errors.New("the signal is not registered on this bus; call the Register function of its interface")
	case signal.Key == "":
		return errors.New("the key is empty")
	case signal.Timeout <= 0:
		return fmt.Errorf("the timeout is %v, and must be positive", signal.Timeout)
	case signal.Timeout > command.MaxDelay:
		return errors.New("the timeout is over the limit of ten years")
	}
	return nil
}

// Await takes the oldest signal that has a key, and decodes it, or else fails with [ErrNoSignal].
func (p *Pass) Await(ctx context.Context, signal Signal) error {
	if err := p.checkSignal(&signal); err != nil {
		return err
	}
	key, err := signal.Spec.Encode(&signal.Key, p.MaxPayload)
	if err == nil {
		err = p.enter(ctx)
	}
	if err != nil {
		return err
	}
	defer p.leave()

	digests := p.digestsOf(signal.Spec, signal.Key, p.message.Metadata)
	at, s := p.reach(wire.StepAwait, signal.Spec.Names())
	isNew := s == nil
	switch {
	case isNew:
		if err := p.admit(ctx); err != nil {
			return err
		}
		s = p.newStep(at)
		s.Until = s.Started.Add(signal.Timeout)
		s.body = p.mustSeal(wire.Reply{Result: key})
		note := &driver.Note{Entries: []driver.JournalEntry{p.entryOf(s, nil)}, WaitKey: wire.AwaitKey(digests[0])}
		p.must(p.commit(driver.Write{Note: note}))
		p.recorded(s)
	case !bytes.Equal(p.mustOpen(s.body).Result, key):
		p.diverge("the step %v has waited for another key", at)
		p.rewrite(s, key, nil)
	}
	if !s.isOver() {
		if p.isCancelled(ctx) {
			return errCancelled
		}
		p.receive(s, &signal, digests, isNew)
		p.repeat()
	}

	switch {
	case s.isErased():
		return p.tellErased(at, s)
	case s.answer.State != wire.Succeeded:
		return ErrNoSignal
	case signal.Decode(p.mustOpen(s.answer.body).Result, true) != nil:
		p.exit(diverged("the signal that the step %v has taken does not fit its present type", at))
	}
	return nil
}

// tellErased stops a workflow that has acted on the signal, since it would now act on the lack of that too.
func (p *Pass) tellErased(at place, s *step) error {
	if s.answer.State == wire.Succeeded && s.number < len(p.steps)-1 {
		if !p.isAccepted() {
			p.exit(diverged("the signal that the step %v has taken is erased; replay it to go on with ErrErased", at))
		}
		erased := &answer{Answer: wire.Answer{State: wire.CancelledState, Ended: p.now(), Erased: true}}
		p.must(p.recordAnswer(s, erased, nil, driver.Write{}))
	}
	return &Failure{driver.ErrErased}
}

// receive records the answer to a step, or puts the workflow aside. hasKey says that the row has its wait key.
func (p *Pass) receive(s *step, signal *Signal, digests []string, hasKey bool) {
	aside := Aside{Key: wire.AwaitKey(digests[0])}
	aside.For = fmt.Sprintf("the signal %s with the key %q", signal.Spec.Name, wire.KeyText(signal.Key))
	for ; ; hasKey = true {
		aside.Wait = s.Until.Sub(p.now())
		isLate := aside.Wait <= 0
		// This comes first, since a signal gets its key at any moment.
		mayCome := isLate && p.hasUnread(signal.Spec, s.Until)
		if p.takeSignal(s, signal, digests) {
			mayCome = true
		}
		switch {
		case s.isOver():
			return
		case mayCome:
			aside.Wait = lookAgain
		case isLate:
			timeout := &answer{Answer: wire.Answer{State: wire.Expired, Ended: s.Until}}
			p.must(p.recordAnswer(s, timeout, nil, driver.Write{}))
			return
		}
		if hasKey {
			p.putAside(aside)
		}
		p.record(aside.Key)
	}
}

// hasUnread reports whether a signal of another language was stored by a time, and no worker has read its key yet.
func (p *Pass) hasUnread(spec *command.Spec, by time.Time) bool {
	ctx, cancel := p.detached(0)
	defer cancel()
	unread := driver.Unindexed{Commands: spec.Names(), OnlyUnread: true}
	for _, queue := range spec.Listing().Queues() {
		unread.Topics = append(unread.Topics, wire.Topic(p.Service, queue))
	}
	seqs, err := p.store().Unindexed(ctx, unread)
	p.must(err)
	if len(seqs) == 0 {
		return false
	}
	rows, err := p.store().List(ctx, driver.Filter{Seqs: seqs, Match: driver.Match{NoPayloads: true}}, "", len(seqs))
	p.must(err)
	return slices.ContainsFunc(rows, func(r driver.Found) bool {
		isHeld := r.Message.Metadata[wire.Attempt] != "" && r.Token == 0
		isDue := r.Token != 0 || r.Due <= by.UnixMicro()
		return r.State.Starts() && r.WaitKey == "" && r.Sent <= by.UnixMicro() && isDue && !isHeld
	})
}

// takeSignal records the oldest signal, if there is one. That must have come before the step's deadline.
// It reports whether there is one that it could not take.
func (p *Pass) takeSignal(s *step, signal *Signal, digests []string) (isBusy bool) {
	ctx, cancel := p.detached(0)
	defer cancel()
	for tries := range takeTries {
		oldest := p.oldestSignal(ctx, digests, s.Until)
		if oldest == nil {
			return false
		}
		leases, err := driver.Take(ctx, p.store(), []driver.Row{oldest.Row})
		if !errors.Is(err, driver.ErrLocked) {
			p.must(err)
		}
		if len(leases) > 0 && p.consume(ctx, s, signal, leases[0]) {
			return false
		}
		driver.Sleep(time.Millisecond<<tries, ctx.Done())
	}
	return true
}

func (p *Pass) oldestSignal(ctx context.Context, digests []string, deadline time.Time) (oldest *driver.Found) {
	for _, digest := range digests {
		if first := p.firstSignal(ctx, digest, deadline); first != nil && (oldest == nil || first.Seq < oldest.Seq) {
			oldest = first
		}
	}
	return oldest
}

// firstSignal reads on only past the signals that were sent for later, or that have expired.
func (p *Pass) firstSignal(ctx context.Context, digest string, deadline time.Time) *driver.Found {
	all := driver.Filter{WaitKey: wire.SignalKey(digest), Match: driver.Match{NoPayloads: true}}
	for limit := 1; ; limit *= 16 {
		found, err := p.store().List(ctx, all, "", limit)
		p.must(err)
		for i, signal := range found {
			md := signal.Message.Metadata
			hasCome := !ArrivalOf(&signal.Row, md).After(deadline) && !wire.IsDelayedSignal(md, p.now())
			if hasCome && !signal.IsOverdue(p.now().UnixMicro()) {
				return &found[i]
			}
		}
		if len(found) < limit {
			return nil
		}
	}
}

// consume ends a signal in the commit that records it. It reports false for one that has been cancelled.
func (p *Pass) consume(ctx context.Context, s *step, signal *Signal, lease *driver.Lease) bool {
	defer func() {
		if !s.isOver() {
			// Otherwise its lease runs out.
			_ = p.store().Commit(ctx, driver.Write{Settle: &driver.Settlement{Lease: lease, Release: true}})
		}
		lease.Keeper.Drop()
	}()
	if lease.Row.Flagged || lease.IsErased() {
		return false
	}
	msg, now := lease.Message, p.now()
	arguments, err := p.Box.Payload(msg)
	p.must(err)
	// A newer build may be able to read it.
	p.must(signal.Decode(arguments, signal.Spec.Lenient))

	a := &answer{Answer: wire.Answer{State: wire.Succeeded, Ended: now, ID: msg.UUID}}
	a.body = p.mustSeal(wire.Reply{Result: codec.Embeddable(arguments)})
	o := &wire.Outcome{ID: msg.UUID, State: wire.Succeeded}
	ending := p.Retention.Ending(p.Service, o, msg.Metadata, signal.Spec.Keep, msg.Metadata[wire.Tracked] != "")
	w := driver.Write{Settle: &driver.Settlement{Lease: lease, Ending: ending}, Expire: dedupe.End(msg, now)}
	p.must(p.recordAnswer(s, a, msg.Metadata, w))

	p.Meter.Count(signal.Spec, p.Service, report.Activity{Succeeded: 1})
	p.Meter.Ended(signal.Spec, observe.Subject{Topic: lease.Row.Topic, Command: signal.Spec.Name}, wire.Succeeded, "")
	return true
}

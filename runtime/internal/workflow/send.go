package workflow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Command is one that a workflow sends, submits or calls.
type Command struct {
	// Kind is [wire.StepSend], [wire.StepSubmit] or [wire.StepCall].
	Kind string
	Spec *command.Spec
	// Name is nil unless the step has been given one.
	Name *string
	// Args points to the arguments.
	Args any
	// Compose makes its message. It is not called for a step that is recorded, unless that is to change.
	Compose func() (*Draft, error)
}

// Draft is a command that has not been queued.
type Draft struct {
	Message *message.Message
	// Order is the key of its sequence.
	Order string
	// Answers says that a worker of this service will end it.
	Answers bool
	// Queue commits it, and returns its tracking number, or that of the call which it repeats.
	// With hasKey it is made a second time, and has its dedupe key from the first.
	Queue func(via dedupe.Committer, hasKey bool) (id string, err error)
}

// Answer is what a workflow is told of a command.
type Answer struct {
	// ID is the tracking number.
	ID string
	// Reply is set for a call. Failed says that its error is to be wrapped in a [Failure].
	wire.Reply
	Failed bool
}

// Adopt gives the metadata of a command what the workflow passes on to all that it sends within its service.
// It reports whether the command then has to wait in the store.
func (p *Pass) Adopt(md message.Metadata) bool {
	if !wire.IsIndexed(p.message.Metadata) {
		return false
	}
	md[wire.Caller] = p.message.UUID
	return true
}

// LevelOfCalls is one above the workflow's own, so that those under way end before more begin.
func (p *Pass) LevelOfCalls() wire.Level { return max(wire.High, p.lease.Row.Level()-1) }

// Send queues a command unless that is recorded. For a call, it then waits for the answer.
func (p *Pass) Send(ctx context.Context, c Command) (Answer, error) {
	names := c.Spec.Names()
	if c.Name != nil {
		if err := checkName(*c.Name); err != nil {
			return Answer{}, err
		}
		names = []string{*c.Name}
	}
	if err := p.enter(ctx); err != nil {
		return Answer{}, err
	}
	defer p.leave()

	at, s := p.reach(c.Kind, names)
	arguments, err := c.Spec.Encode(c.Args, p.MaxPayload)
	switch {
	case s != nil:
		p.compare(at, s, c, arguments)
	case err != nil:
		return Answer{}, err
	default:
		if s, err = p.queue(ctx, at, c, arguments); err != nil {
			return Answer{}, err
		}
	}
	if err := s.refusal(); err != nil || c.Kind != wire.StepCall {
		return Answer{ID: s.ID}, err
	}
	return p.answerOf(ctx, at, s, &c)
}

// queue makes a new step.
func (p *Pass) queue(ctx context.Context, at place, c Command, arguments []byte) (*step, error) {
	if err := p.admit(ctx); err != nil {
		return nil, err
	}
	draft, err := p.compose(c)
	if err == nil && c.Kind == wire.StepCall {
		err = p.checkTurn(draft.Order)
	}
	if err != nil {
		return nil, err
	}

	s, md := p.newStep(at), draft.Message.Metadata
	s.ID = draft.Message.UUID
	s.Order = draft.Order
	s.body = p.mustSeal(wire.Reply{Result: arguments})
	if c.Name != nil {
		s.Commands = c.Spec.Names()
	}
	switch {
	case c.Kind == wire.StepSend:
		s.Answer = &wire.Answer{State: wire.Succeeded, Ended: s.Started}
	case draft.Answers:
		p.askForAnswer(s, md)
	default:
		s.Polled = true
	}

	id, err := draft.Queue(p.recording(s, md), false)
	if err != nil || id != s.ID {
		// Nothing is queued, and the step is recorded by itself.
		s.ID = id
		s.Polled = true
		p.noteRefusal(s, err)
		p.must(p.recording(s, md)(ctx, driver.Write{}))
	}
	p.recorded(s)
	return s, nil
}

// compose returns only an error that would always be the same.
func (p *Pass) compose(c Command) (*Draft, error) {
	draft, err := c.Compose()
	p.mustBeLasting(err)
	return draft, err
}

// mustBeLasting puts the workflow aside for an error of its cipher.
func (p *Pass) mustBeLasting(err error) {
	if errors.As(err, new(*encryption.Error)) {
		p.must(err)
	}
}

// noteRefusal gives a step the error with which the store has refused it, unless that is nil.
// After any other error, it puts the workflow aside.
func (p *Pass) noteRefusal(s *step, err error) {
	switch {
	case err == nil:
		return
	case !driver.IsTooLarge(err) && !errors.Is(err, dedupe.ErrKeyReused):
		p.must(err)
	}
	s.ID = ""
	s.body = nil
	s.Answer = &wire.Answer{State: wire.Dead, Ended: s.Started, Refusal: err.Error(), TooLarge: driver.IsTooLarge(err)}
}

// refusal returns the error that noteRefusal has recorded, or nil.
func (s *step) refusal() error {
	switch {
	case s.Answer == nil || s.Answer.Refusal == "":
		return nil
	case s.Answer.TooLarge:
		return Refusal(driver.TooLarge(errors.New(s.Answer.Refusal)))
	}
	return Refusal(marked{errors.New(s.Answer.Refusal), dedupe.ErrKeyReused})
}

// Turns returns the keys of the sequences that a command holds, with those of the workflows that wait for it.
func Turns(row *driver.Row, md message.Metadata) []string {
	return strings.Fields(md[wire.Turns] + " " + row.Order)
}

// checkTurn reports why a command of a sequence, which may be empty, could never start while the workflow waits for it.
func (p *Pass) checkTurn(order string) error {
	if slices.Contains(Turns(&p.lease.Row, p.message.Metadata), order) {
		return errors.New("it would wait for ever, since this workflow or one that has called it is running in the " +
			"same sequence; call the implementation inside async.Step, or send it without waiting")
	}
	return nil
}

// Many is commands that are queued in one commit.
type Many struct {
	// ID is that of their batch, or empty. Arguments has those of each, before any encryption.
	ID        string
	Arguments [][]byte
	// Names has those of each kind of command among them.
	Names [][]string
	Queue func(via dedupe.Committer) error
}

// SendMany queues what compose returns, unless that is recorded, and returns the ID of its batch.
// kind is [wire.StepAll] or [wire.StepBatch].
func (p *Pass) SendMany(
	ctx context.Context, kind string, names []string, compose func() (Many, error),
) (string, error) {
	if err := checkName(names[0]); err != nil {
		return "", err
	}
	if err := p.enter(ctx); err != nil {
		return "", err
	}
	defer p.leave()

	at, s := p.reach(kind, names)
	switch {
	case s == nil:
		if err := p.admit(ctx); err != nil {
			return "", Refusal(err)
		}
	case s.refusal() != nil:
		return "", s.refusal()
	case s.isOfFunction():
		return "", p.errorOf(s, nil)
	}
	many, err := compose()
	p.checkLive()
	p.mustBeLasting(err)
	switch {
	case s != nil && err != nil:
		p.diverge("the step %v was made, and now fails: %s", at, redact.Text(guard.Text(err)))
		return s.ID, nil
	case s != nil:
		p.compareMany(at, s, many)
		return s.ID, nil
	case err != nil && kind == wire.StepAll:
		return "", err
	}

	s = p.newStep(at)
	if err != nil {
		p.stageError(s, err)
		return "", p.errorOf(s, err)
	}
	s.Commands = slices.Concat(many.Names...)
	s.ID = many.ID
	s.body = p.mustSeal(wire.Reply{Result: digestOf(many.Arguments)})
	s.Answer = &wire.Answer{State: wire.Succeeded, Ended: s.Started}
	if err := many.Queue(p.recording(s, nil)); err != nil {
		p.noteRefusal(s, err)
		p.must(p.recording(s, nil)(ctx, driver.Write{}))
	}
	p.recorded(s)
	return s.ID, s.refusal()
}

func describe(s *step) string { return fmt.Sprintf("%s, with the tracking number %s", s.place(), s.ID) }

package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxName bounds the name of a step, in bytes.
const maxName = 200

func checkName(name string) error {
	if name == "" || len(name) > maxName || !utf8.ValidString(name) {
		return fmt.Errorf("a step's name has 1 to %d bytes of UTF-8", maxName)
	}
	return nil
}

// Step runs a function unless its outcome is recorded, and decodes its result into a T.
func Step[T any](ctx context.Context, p *Pass, name string, fn func(context.Context) (T, error)) (result T, err error) {
	if err := cmp.Or(checkName(name), checkResult[T]()); err != nil {
		return result, fmt.Errorf("async: step %q: %w", wire.Cut(name, maxName), err)
	}
	if err := p.enter(ctx); err != nil {
		return result, fmt.Errorf("async: step %q: %w", name, err)
	}
	defer p.leave()

	at, s := p.reach(wire.StepFunc, []string{name})
	var own error
	if s == nil {
		if err := p.admit(ctx); err != nil {
			return result, fmt.Errorf("async: step %q: %w", name, Refusal(err))
		}
		s, own = p.runFunc(ctx, at, func(ctx context.Context) ([]byte, error) {
			value, err := fn(ctx)
			if err != nil {
				return nil, err
			}
			return encode(name, &value, p.MaxPayload)
		})
	}
	if s == nil {
		return result, fmt.Errorf("async: step %q: %w", name, errCancelled)
	}

	if s.Answer.State != wire.Succeeded {
		return result, p.errorOf(s, own)
	}
	if err := (codec.JSON{}).Unmarshal(p.mustOpen(s.body).Result, &result, true); err != nil {
		p.exit(diverged("the result of the step %v does not fit its present type, %T", at, result))
	}
	return result, nil
}

// checkResult refuses a type that encoding/json would not bring back whole.
func checkResult[T any]() error {
	if _, isProto := reflect.TypeFor[T]().MethodByName("ProtoReflect"); isProto {
		return errors.New("its result is a protobuf message; return the bytes of proto.Marshal")
	}
	return nil
}

// encode returns the JSON of a step's result, if that can be decoded again.
func encode[T any](name string, value *T, limit int) ([]byte, error) {
	data, err := codec.JSON{}.Marshal(value)
	if err == nil && len(data) > limit {
		err = driver.TooLarge(fmt.Errorf("it has %d bytes, over the limit of %d (Config.MaxPayload); "+
			"store it elsewhere, and return its key", len(data), limit))
	}
	if err == nil {
		err = codec.JSON{}.Unmarshal(data, new(T), true)
	}
	if err != nil {
		return nil, command.PermanentError{
			Err: fmt.Errorf("async: step %q: its result cannot be recorded: %w", name, err),
		}
	}
	return data, nil
}

// runFunc returns the step of a function that it has run, and the function's own error.
// It returns no step if the function has given up for a cancellation.
func (p *Pass) runFunc(ctx context.Context, at place, fn func(context.Context) ([]byte, error)) (*step, error) {
	p.recordErrors()
	started := p.now()
	result, wasCancelled, err := p.callFunc(ctx, at, fn)
	if err != nil && p.isCancelled(ctx) {
		p.record("")
		return nil, nil
	}

	s := p.newStep(at)
	s.Started = started
	if err == nil {
		s.Answer = &wire.Answer{State: wire.Succeeded, Ended: p.now()}
		s.body = p.mustSeal(wire.Reply{Result: result})
		// This is worth recording even if the pass has been halted.
		err = p.recording(s, nil)(ctx, driver.Write{})
		if err == nil {
			p.recorded(s)
			p.checkLive()
			return s, nil
		}
		if !driver.IsTooLarge(err) {
			p.must(err)
		}
		err = command.PermanentError{Err: fmt.Errorf("async: step %v: its result cannot be recorded: %w", at, err)}
	}

	if wasCancelled {
		p.record("")
	}
	p.stageError(s, err)
	return s, err
}

// stageError leaves the error of a step's function to be recorded with the next step.
func (p *Pass) stageError(s *step, err error) {
	s.Answer = &wire.Answer{State: wire.Dead, Ended: p.now(), Permanent: errors.As(err, new(command.PermanentError))}
	s.Answer.TooLarge = driver.IsTooLarge(err)
	if p.spec.Lists(err) {
		s.Answer.State = wire.Rejected
	}
	failure := p.spec.EncodeError(err)
	failure.Text = wire.Cut(redact.Text(failure.Text), wire.MaxError)
	s.body = p.mustSeal(wire.Reply{Error: failure})
	p.stage(s)
	p.hasUnrecordedError = true
}

// callFunc gives a function the context of an ordinary method.
func (p *Pass) callFunc(
	ctx context.Context, at place, fn func(context.Context) ([]byte, error),
) (result []byte, wasCancelled bool, err error) {
	if ctx.Done() != p.ctx.Done() {
		// It may not end with the pass.
		var stop context.CancelFunc
		ctx, stop = driver.Either(ctx, p.live)
		defer stop()
	}
	ctx, cancel := driver.WithTimeout(context.WithValue(ctx, passKey{}, nil), time.Until(p.deadline))
	defer cancel()
	done := p.cancelDuring(at)
	// A workflow may recover from the function's panic.
	defer func() { wasCancelled = done() }()
	result, err = fn(ctx)
	if !time.Now().Before(p.deadline) {
		p.interrupt(errTimedOut)
	}
	return result, false, err
}

// errorOf returns the decoded error of a function, with the marks that say how it is to be tried again.
// own is the error itself, or nil if that was recorded earlier. Only the last step's error decides on a wait.
func (p *Pass) errorOf(s *step, own error) error {
	err := p.Remote(p.spec, p.mustOpen(s.body).Error)
	if s.Answer.State != wire.Rejected {
		err = FunctionFailure{err}
	}
	if snooze, ok := errors.AsType[command.SnoozeError](own); ok {
		err = marked{err, snooze}
	}
	if advice, ok := errors.AsType[command.RetryAfterError](own); ok {
		err = command.RetryAfterError{Err: err, Wait: advice.Wait}
	}
	if s.Answer.TooLarge {
		err = driver.TooLarge(err)
	}
	if s.Answer.Permanent {
		err = command.PermanentError{Err: err}
	}
	return err
}

// marked is an error that also matches another.
type marked struct{ err, mark error }

func (m marked) Error() string   { return m.err.Error() }
func (m marked) Unwrap() []error { return []error{m.err, m.mark} }

// Sleep waits with no worker.
func (p *Pass) Sleep(ctx context.Context, name string, d time.Duration) error {
	if err := checkName(name); err != nil {
		return err
	}
	if d > command.MaxDelay {
		return errors.New("the time is over the limit of ten years")
	}
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.leave()

	at, s := p.reach(wire.StepSleep, []string{name})
	if s == nil {
		if err := p.admit(ctx); err != nil {
			return err
		}
		s = p.newStep(at)
		s.Until = s.Started.Add(max(d, 0))
		p.must(p.recording(s, nil)(ctx, driver.Write{}))
		p.recorded(s)
	}
	switch left := s.Until.Sub(p.now()); {
	case s.isOver():
		return nil
	case p.isCancelled(ctx):
		return errCancelled
	case left > 0:
		p.putAside(Aside{Key: wire.TimeKey, Wait: left, For: fmt.Sprintf("the end of its sleep %q", name)})
	}
	// A worker whose clock is behind must not take it for open, once later steps are recorded.
	end := &answer{Answer: wire.Answer{State: wire.Succeeded, Ended: s.Until}}
	p.entries = append(p.entries, answerEntry(p.name, s.number, end, nil))
	return nil
}

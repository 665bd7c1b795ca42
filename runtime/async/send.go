package async

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/sender"
)

var errNilCommand = errors.New("async: the command is nil")

// Send queues cmd, and returns nil once the backend has it. Any result is
// discarded. An error that matches [ErrMayRun] leaves the outcome unknown;
// after any other, nothing was queued.
//
// Where the command is [Inline], Send runs the method and returns its error.
// With a workflow's context it is a step, and queues cmd exactly once.
func Send[R any](ctx context.Context, bus *Bus, cmd Command[R], opts ...Option) error {
	if command.IsNil(cmd) {
		return errNilCommand
	}
	r := requestOf(ctx, bus, cmd, opts)
	var answer sender.Answer
	err := bus.checkOpen()
	if err == nil {
		answer, err = bus.service.sender.Send(ctx, r)
	}
	switch {
	case err == nil && answer.Own != nil:
		return answer.Own
	case err == nil:
		return remoteError(&r.Spec, answer.Error)
	}
	err = fmt.Errorf("async: send %s: %w", r.Spec.Name, exported(err))
	if r.Spec.BestEffort && !errors.Is(err, ErrSuspended) {
		bus.reportLostSend(ctx, r.Spec.Name, err)
	}
	return err
}

func requestOf[R any](ctx context.Context, bus *Bus, cmd Command[R], opts []Option) sender.Request {
	o := resolve(ctx, opts)
	r := sender.Request{
		Spec: specOf(cmd), Args: addressOf(cmd), Due: o.due, Dedupe: o.dedupe, Priority: o.priority, Step: o.step,
		Expires: o.expires,
	}
	if r.Spec.Flow.IsSet() || r.Spec.IsSignal() {
		spec := r.Spec
		r.Keys = func(payload []byte) (command.Keys, error) {
			return keysOf(cmd, &spec, len(payload), func() ([]byte, error) { return payload, nil })
		}
	}
	if indexes := r.Spec.Indexes; len(indexes) > 0 {
		r.Indexes = func() ([]string, error) { return indexesOf(cmd, indexes) }
	}
	if bus != nil {
		r.Queue = bus.queue
	}
	return r
}

// addressOf returns a pointer to cmd's struct, or to a copy of it.
func addressOf[R any](cmd Command[R]) any {
	v := reflect.ValueOf(cmd)
	if v.Kind() == reflect.Pointer {
		return cmd
	}
	ptr := reflect.New(v.Type())
	ptr.Elem().Set(v)
	return ptr.Interface()
}

// reportLostSend tells of an error that a besteffort method cannot return.
func (b *Bus) reportLostSend(ctx context.Context, name string, err error) {
	cfg := Config{Logger: slog.Default()}
	if b != nil && b.service != nil {
		cfg = b.service.cfg
	}
	cfg.Logger.ErrorContext(ctx, "async: best-effort send failed", "command", name, "error", err.Error())
	if cfg.OnSendError == nil {
		return
	}
	if trouble := guard.Call(func() error {
		cfg.OnSendError(ctx, name, err)
		return nil
	}); trouble != nil {
		cfg.Logger.ErrorContext(ctx, "async: Config.OnSendError failed", "command", name, "error", trouble.Error())
	}
}

package async

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// OnOutcome registers fn as the callback of the command C. A worker calls fn at least once for each C that ends,
// however it was sent, and also for a dead letter. Call OnOutcome in every worker, after the command's Register
// function and before Start. Start then waits up to two seconds for the other workers to learn of a new callback.
//
// Each call of fn is a command of its own, which goes before the other commands of its queue. If fn fails, fn is tried
// again, up to twenty times, and the method is not.
func OnOutcome[C Command[R], R any](bus *Bus, fn func(context.Context, C, Status[R]) error) error {
	message := reflect.TypeFor[C]()
	s := specOf(blank[R](message))
	err := bus.checkOwner()
	switch {
	case err != nil:
	case fn == nil:
		err = errors.New("the function is nil")
	case s.IsSignal():
		err = errors.New("it is a signal, which has no outcome to tell of")
	case bus.service.routes.Route(s.Name) == nil:
		err = errors.New("the command has no route on this bus; callbacks run in its workers, so register it first")
	default:
		err = bus.service.addRoutes(Route{
			command.Route{Spec: s.Callback(), Run: func(ctx context.Context, payload []byte) command.Return {
				var o wire.Outcome
				if err := codec.Decode(codec.JSON{}, payload, &o, true); err != nil {
					return command.Return{Err: err, Unreadable: err}
				}
				status, err := statusOf[R](bus.service.box, message, &o, false)
				if err != nil {
					unreadable, _ := errors.AsType[*codec.PayloadError](err)
					return command.Return{Err: err, Unreadable: unreadable}
				}
				return command.Return{Err: fn(ctx, status.Command.(C), status)}
			}},
		})
	}
	if err != nil {
		return fmt.Errorf("async: on outcome of %s: %w", s.Name, err)
	}
	return nil
}

package async

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// SupportsGeneratedV1 is named by generated code, which thus fails to compile
// against a runtime that is too old. Such constants are only ever added.
const SupportsGeneratedV1 = true

// Command is a generated message. R is the method's result, or struct{} if it has none.
type Command[R any] interface {
	AsyncSpec() Spec[R]
}

// Spec is a command's name and the options of its mark. Generated code fills it in.
type Spec[R any] struct {
	// Name routes the command.
	Name string
	// Service is the name that switches the command together with its siblings.
	// The default is Name up to its last dot.
	Service string
	// Was lists earlier names that a consumer still accepts.
	Was []string
	// Queue names a dedicated queue. The default is the bus's main queue.
	Queue string
	// WasQueues lists earlier queues that a consumer still takes messages from, by [MainQueue] or their names.
	WasQueues []string
	// Attempts is the number of tries in all. The default is 20, or 1 for a call that waits and for a tick.
	Attempts int
	// Timeout cancels one try's context. The default is 15 minutes.
	Timeout time.Duration
	// Errors are the business outcomes, which are neither retried nor dead-lettered.
	Errors []KnownError
	// Tx runs the method inside a transaction of the store.
	Tx bool
	// Every, or Cron in Zone, makes the command a timer, which sends Instances commands a tick.
	Every      time.Duration
	Cron, Zone string
	Instances  int
	// Lenient ignores unknown JSON keys, where the default holds the message back.
	Lenient bool
	// BestEffort logs a failed send and passes it to [Config.OnSendError].
	BestEffort bool
	// Codec is set for a command with protobuf messages. The default is encoding/json.
	Codec codec.Codec
}

// spec is a Spec without its result type.
type spec = Spec[struct{}]

func specOf[R any](cmd Command[R]) spec {
	s := spec(cmd.AsyncSpec())
	s.Timeout = cmp.Or(s.Timeout, defaultTimeout)
	s.Codec = codec.OrJSON(s.Codec)
	if s.Service == "" {
		s.Service = s.Name[:max(0, strings.LastIndexByte(s.Name, '.'))]
	}
	return s
}

// names lists each name that a message of the command may have.
func (s Spec[R]) names() []string { return append([]string{s.Name}, s.Was...) }

// Producer marks a generated producer, as a blank field, so that [Register] can refuse one.
type Producer struct{}

// Route ties a command to its method. Generated code makes them for [Register].
type Route struct {
	spec spec
	run  runFunc
	// plan is set, when it is registered, for a timer.
	plan wire.Plan
}

// runFunc decodes a payload and calls a method.
type runFunc func(ctx context.Context, payload []byte) verdict

// Handle returns the route of a method with no result.
func Handle[C Command[struct{}]](method func(context.Context, C) error) Route {
	return HandleResult(func(ctx context.Context, cmd C) (struct{}, error) {
		return struct{}{}, method(ctx, cmd)
	})
}

// HandleResult returns the route of a method with a result.
func HandleResult[C Command[R], R any](method func(context.Context, C) (R, error)) Route {
	var zero C
	s := specOf(zero)
	return Route{spec: s, run: func(ctx context.Context, payload []byte) verdict {
		var cmd C
		if err := codec.Decode(s.Codec, payload, &cmd, s.Lenient); err != nil {
			return verdict{err: err}
		}
		result, err := method(ctx, cmd)
		return verdict{result: &result, err: err, fromMethod: true}
	}}
}

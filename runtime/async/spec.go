package async

import (
	"cmp"
	"context"
	"reflect"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/asyncflow"
	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// SupportsGeneratedV1 is named by generated code, which thus fails to compile against a runtime that it does not fit.
// A release whose runtime would misread earlier generated code has a constant of another name in its place.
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
	// Backoff has the waits between tries, of which the last repeats. The default is [Config.Backoff].
	Backoff []time.Duration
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
	// Flow is nil for a command that may start whenever a worker is free.
	Flow *asyncflow.Spec

	// Indexes has up to three arguments by which the command can be found and erased.
	Indexes []asyncflow.Index
	// Keep is how long the history has the command. It is negative for keep=0.
	// The default is [Config.HistoryRetention].
	Keep time.Duration
	// Expires is how soon after falling due the command has to start. The default is no limit.
	Expires time.Duration
	// Workflow has the method's calls remembered.
	Workflow bool
	// Signal is the key of a command that no method runs, and that a workflow awaits.
	Signal asyncflow.Key
}

func specOf[R any](cmd Command[R]) command.Spec {
	given := cmd.AsyncSpec()
	s := command.Spec{
		Name: given.Name, Service: given.Service, Was: given.Was, Queue: given.Queue, WasQueues: given.WasQueues,
		Attempts: given.Attempts,
		Backoff:  given.Backoff,
		Timeout:  cmp.Or(given.Timeout, command.DefaultTimeout),
		Tx:       given.Tx,
		Timer:    wire.Plan{Every: given.Every, Cron: given.Cron, Zone: given.Zone, Instances: given.Instances},
		Lenient:  given.Lenient, BestEffort: given.BestEffort, Codec: codec.OrJSON(given.Codec),
		Errors: make([]command.ListedError, len(given.Errors)),
	}
	for i, known := range given.Errors {
		s.Errors[i] = known.listed
	}
	s.Workflow = given.Workflow
	s.Expires = given.Expires
	s.Signal = command.Key(given.Signal)
	s.Keep = min(given.Keep, driver.Forever)
	for _, index := range given.Indexes {
		s.Indexes = append(s.Indexes, command.Index(index))
	}
	if given.Flow != nil {
		s.Flow = flowOf(given.Flow)
	}
	if s.Service == "" {
		s.Service = s.Name[:max(0, strings.LastIndexByte(s.Name, '.'))]
	}
	return s
}

// Producer marks a generated producer, as a blank field, so that [Register] can refuse one.
type Producer struct{}

// Route ties a command to its method. Generated code makes them for [Register].
type Route struct {
	route command.Route
}

// Handle returns the route of a method with no result.
func Handle[C Command[struct{}]](method func(context.Context, C) error) Route {
	return HandleResult(func(ctx context.Context, cmd C) (struct{}, error) {
		return struct{}{}, method(ctx, cmd)
	})
}

// HandleSignal returns the route of a signal, for [RegisterSignals].
func HandleSignal[C Command[struct{}]]() Route {
	r := Handle[C](nil)
	r.route.Run = nil
	return r
}

// HandleResult returns the route of a method with a result.
func HandleResult[C Command[R], R any](method func(context.Context, C) (R, error)) Route {
	var zero C
	s := specOf(zero)
	required := codec.RequiredOf(reflect.TypeFor[C]())
	decode := func(payload []byte, cmd *C) *codec.PayloadError {
		if err := codec.Decode(s.Codec, payload, cmd, s.Lenient); err != nil {
			return err
		}
		return required.Check(payload, cmd)
	}
	hasResult := reflect.TypeFor[R]() != reflect.TypeFor[struct{}]()
	route := command.Route{Spec: s, Run: func(ctx context.Context, payload []byte) command.Return {
		var cmd C
		if err := decode(payload, &cmd); err != nil {
			return command.Return{Err: err, Unreadable: err}
		}
		result, err := method(ctx, cmd)
		if !hasResult {
			return command.Return{Err: err}
		}
		return command.Return{Value: &result, Err: err}
	}}
	route.Decode = func(payload []byte) (any, error) {
		cmd := new(C)
		if err := decode(payload, cmd); err != nil {
			return nil, err
		}
		return cmd, nil
	}
	route.ReadIndexes = func(payload []byte) ([]string, error) {
		var cmd C
		if err := decode(payload, &cmd); err != nil {
			return nil, err
		}
		return indexesOf(cmd, s.Indexes)
	}
	if s.Flow.IsSet() || s.IsSignal() {
		route.Keys = func(payload []byte) (command.Keys, error) {
			var cmd C
			if err := decode(payload, &cmd); err != nil {
				return command.Keys{}, err
			}
			// Another producer may have laid the same arguments out otherwise.
			return keysOf(cmd, &s, len(payload), func() ([]byte, error) { return s.Codec.Marshal(&cmd) })
		}
	}
	return Route{route}
}

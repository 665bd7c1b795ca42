// Package command describes a marked method to the runtime, without the method's Go types: its options, its route, its
// listed errors, and the encoding of its arguments and results.
package command

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// DefaultTimeout bounds a try whose mark has no timeout.
const DefaultTimeout = 15 * time.Minute

// MaxDelay keeps a mistaken unit or date from delaying a command for ever.
const MaxDelay = 10 * 365 * 24 * time.Hour

// Spec is a command's name and the options of its mark, as async.Spec describes them.
type Spec struct {
	Name, Service string
	Was           []string
	Queue         string
	WasQueues     []string
	Attempts      int
	Backoff       []time.Duration
	Timeout       time.Duration
	Errors        []ListedError
	Tx            bool
	// Timer is zero for a command that is no timer.
	Timer               wire.Plan
	Lenient, BestEffort bool
	Codec               codec.Codec
	Flow                Flow
	Indexes             Indexes
	Keep, Expires       time.Duration
	Workflow            bool
	// Signal is zero for a command that a method runs.
	Signal Key
}

// NeedsRow reports a mark whose commands wait in the store, even beside a broker.
func (s *Spec) NeedsRow() bool { return len(s.Indexes) > 0 || s.Keep > 0 || s.Workflow || s.IsSignal() }

// RowOptions names the options that make NeedsRow true, for an error.
const RowOptions = "index=, keep=, workflow or signal="

// IsSignal reports a mark with signal=.
func (s *Spec) IsSignal() bool { return s.Signal.Path != "" }

// Names lists each name that a message of the command may have.
func (s *Spec) Names() []string { return append([]string{s.Name}, s.Was...) }

// QueueName is the command's queue as configuration names it.
func (s *Spec) QueueName() string { return cmp.Or(s.Queue, wire.MainQueue) }

// Listing describes the command to other processes.
func (s *Spec) Listing() wire.Listing {
	return wire.Listing{
		Service: s.Service, Queue: s.QueueName(), Timer: s.Timer,
		Was: strings.Join(s.Was, " "), WasQueues: strings.Join(s.WasQueues, " "),
		Flow: s.Flow.IsSet(), Keyless: s.Flow.IsSet() && !s.Flow.HasKey(),
		Indexes: s.Indexes.listed(), Workflow: s.Workflow, Signal: s.IsSignal(), Group: s.Flow.Group,
		Limit:  wire.Bound{Set: s.Flow.Limit > 0, Keyed: s.Flow.LimitKey.Path != "", Number: s.Flow.Limit},
		Rate:   wire.Bound{Set: s.Flow.Rate > 0, Keyed: s.Flow.RateKey.Path != "", Number: s.Flow.BurstAt(s.Flow.Rate)},
		Gather: s.Flow.Gather,
	}
}

// IsCallback reports a spec made by [Spec.Callback].
func (s *Spec) IsCallback() bool { return wire.IsCallback(s.Name) }

// Callback returns the spec of the command that tells of this one's outcome.
func (s *Spec) Callback() Spec {
	callback := Spec{
		Name:    s.Name + wire.OutcomeSuffix,
		Service: s.Service,
		Queue:   s.Queue,
		Timeout: DefaultTimeout,
		Codec:   codec.JSON{},
		// It has the command's arguments.
		Keep: s.Keep,
	}
	for _, name := range s.Was {
		callback.Was = append(callback.Was, name+wire.OutcomeSuffix)
	}
	return callback
}

// Encode returns the JSON of the arguments or results that ptr points to.
func (s *Spec) Encode(ptr any, maxPayload int) ([]byte, error) {
	data, err := s.Codec.Marshal(ptr)
	if err == nil && len(data) > maxPayload {
		err = driver.TooLarge(fmt.Errorf("the payload has %d bytes, over the limit of %d (Config.MaxPayload)",
			len(data), maxPayload))
	}
	return data, err
}

// EncodeResult returns the reply of a method that has run, with an error if its result cannot be encoded.
func (s *Spec) EncodeResult(ptr any, maxPayload int) (reply wire.Reply) {
	if ptr == nil {
		return reply
	}
	if err := guard.Call(func() (err error) {
		reply.Result, err = s.Encode(ptr, maxPayload)
		return err
	}); err != nil {
		return wire.Unreturnable(s.Name, guard.Text(err))
	}
	return reply
}

// Route ties a command to its method.
type Route struct {
	Spec
	// Run decodes a payload and calls the method. It is nil for a signal.
	Run func(ctx context.Context, payload []byte) Return
	// Keys decodes a payload, and returns its keys. It is nil unless the mark has flow control or signal=.
	Keys func(payload []byte) (Keys, error)
	// Decode returns a pointer to the arguments in a payload.
	Decode func(payload []byte) (any, error)
	// ReadIndexes decodes a payload, and returns the value of each index.
	ReadIndexes func(payload []byte) ([]string, error)
}

// Return is what a route's Run gave.
type Return struct {
	// Value points to the method's result, and is nil without one.
	Value any
	Err   error
	// Unreadable is set, besides Err, if the payload could not be decoded. The method has then not run.
	Unreadable *codec.PayloadError
}

// IsNil also sees a nil pointer or function inside an interface.
func IsNil[T any](value T) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

package async

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// job is one message in the hands of this process, from a queue or from an inline call.
type job struct {
	*core
	topic string
	msg   *message.Message
	head  wire.Header
	// route is nil for a command that is not registered.
	route   *Route
	started time.Time
	// inline says that the caller's goroutine runs it, and switched that the switch is why.
	inline, switched bool
}

// verdict is how a try ended.
type verdict struct {
	// result points to what the method returned.
	result any
	err    error
	// fromMethod says that err is the method's. It may then wrap errors of this package, which are about other commands.
	fromMethod bool
	// done is set if the command's transaction has committed, in this try or an earlier one.
	done *committed
}

// unsettled reports a try that the store kept from starting, or whose commit is in doubt.
func (v verdict) unsettled() bool { return !v.fromMethod && isStoreError(v.err) }

// unreadable returns why the payload could not be decoded, or nil.
func (v verdict) unreadable() *codec.PayloadError {
	if err, ok := errors.AsType[*codec.PayloadError](v.err); ok && !v.fromMethod {
		return err
	}
	return nil
}

// invocation passes a job in through the middleware, and its verdict out.
type invocation struct {
	job *job
	// mu is for middleware that runs the handler in another goroutine.
	mu      sync.Mutex
	verdict verdict
}

type invocationKey struct{}

// try runs a method once, on a fresh context under parent, and calls done with
// the verdict. It calls done even if the method ends its goroutine.
func (j *job) try(parent context.Context, info Info, done func(verdict)) {
	call := &invocation{job: j}
	timeout := j.route.spec.Timeout
	ctx, cancel := driver.WithTimeout(parent, timeout)
	tryCtx, end := j.observeTry(ctx)
	began, err := time.Now(), errExited
	defer func() {
		if r := recover(); r != nil {
			err = recovered(r)
		}
		if err = usable(err); errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil && parent.Err() == nil {
			err = fmt.Errorf("timed out after %v: %w", timeout, err)
		}
		cancel()
		call.mu.Lock()
		v := call.verdict
		call.mu.Unlock()
		v.err = err
		end(j.tried(v, time.Since(began)))
		done(v)
	}()
	info.Tick, info.Instance, info.Instances = j.head.Tick, j.head.TickIndex, max(1, j.head.TickCount)
	tryCtx = context.WithValue(driver.Urgent(tryCtx), infoKey{}, info)
	tryCtx = readContextValues(tryCtx, j.cfg.ContextValues, j.msg.Metadata)
	if j.handler == nil {
		err = call.run(tryCtx, j.msg.Payload)
		return
	}
	own := j.msg.Copy()
	own.Payload = bytes.Clone(j.msg.Payload)
	own.SetContext(context.WithValue(tryCtx, invocationKey{}, call))
	_, err = j.handler(own)
}

// run calls the method. Its transaction lies inside the middleware, so that
// middleware which retries, or hides an error, cannot commit half a try.
func (call *invocation) run(ctx context.Context, payload []byte) error {
	var v verdict
	if route := call.job.route; route.spec.Tx {
		v = call.job.transact(ctx, payload)
	} else {
		v = route.run(ctx, payload)
	}
	call.mu.Lock()
	defer call.mu.Unlock()
	call.verdict = v
	return v.err
}

// usable replaces a nil pointer in an error, whose methods may panic.
func usable(err error) error {
	if err != nil && isNil(err) {
		return fmt.Errorf("the method returned a nil %T as a non-nil error", err)
	}
	return err
}

// chain wraps the call of a method in middleware. It is nil if there is none.
func chain(middleware []message.HandlerMiddleware) message.HandlerFunc {
	if len(middleware) == 0 {
		return nil
	}
	handler := message.HandlerFunc(invoke)
	for _, wrap := range slices.Backward(middleware) {
		handler = wrap(handler)
	}
	return handler
}

func invoke(msg *message.Message) (_ []*message.Message, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = recovered(r)
		}
	}()
	call, ok := msg.Context().Value(invocationKey{}).(*invocation)
	if !ok {
		return nil, errors.New("async: a middleware replaced the message's context; derive from msg.Context() instead")
	}
	return nil, call.run(msg.Context(), msg.Payload)
}

var errExited = errors.New("the method called runtime.Goexit")

func recovered(value any) error {
	return &panicError{text: fmt.Sprint("panic: ", value), stack: string(debug.Stack())}
}

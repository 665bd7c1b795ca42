package async

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// invocation passes a route in through the middleware, and its result out.
type invocation struct {
	route *Route
	// mu is for middleware that runs the handler in another goroutine.
	mu     sync.Mutex
	result any
}

type invocationKey struct{}

// try runs a method once, on a fresh context under parent, and calls done with
// the outcome. It calls done even if the method ends its goroutine.
func (c *core) try(parent context.Context, route *Route, msg *message.Message, info Info, done func(result any, err error)) {
	call := &invocation{route: route}
	ctx, cancel := context.WithTimeout(parent, route.spec.Timeout)
	err := errExited
	defer func() {
		if r := recover(); r != nil {
			err = recovered(r)
		}
		if err != nil && isNil(err) {
			// Its methods may panic, so nothing downstream may call them.
			err = fmt.Errorf("the method returned a nil %T as a non-nil error", err)
		}
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil && parent.Err() == nil {
			err = fmt.Errorf("timed out after %v: %w", route.spec.Timeout, err)
		}
		cancel()
		call.mu.Lock()
		result := call.result
		call.mu.Unlock()
		done(result, err)
	}()
	tryCtx := context.WithValue(driver.Urgent(ctx), infoKey{}, info)
	tryCtx = readContextValues(tryCtx, c.cfg.ContextValues, msg.Metadata)
	if c.handler == nil {
		call.result, err = route.run(tryCtx, msg.Payload)
		return
	}
	own := msg.Copy()
	own.Payload = bytes.Clone(msg.Payload)
	own.SetContext(context.WithValue(tryCtx, invocationKey{}, call))
	_, err = c.handler(own)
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
	result, err := call.route.run(msg.Context(), msg.Payload)
	call.mu.Lock()
	defer call.mu.Unlock()
	call.result = result
	return nil, err
}

var errExited = errors.New("the method called runtime.Goexit")

func recovered(value any) error {
	return &panicError{text: fmt.Sprint("panic: ", value), stack: string(debug.Stack())}
}

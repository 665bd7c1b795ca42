package driver

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep waits for d, and reports false if interrupt closed first.
func Sleep(d time.Duration, interrupt <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-interrupt:
		return false
	}
}

// Pause waits between tries, up to about a second, and reports false if ctx ended.
func Pause(ctx context.Context, misses int) bool {
	d := 20 * time.Millisecond << min(misses, 5)
	return Sleep(d+rand.N(d), ctx.Done())
}

// Closed reports whether signal is closed.
func Closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Either returns a context that ends with ctx or with other.
func Either(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

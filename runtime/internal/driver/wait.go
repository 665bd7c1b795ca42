package driver

import (
	"context"
	"hash/crc32"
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
	return Sleep(d+time.Duration(Chance("", time.Now())*float64(d)), ctx.Done())
}

// Chance returns a number from 0 up to 1 that looks random, but is always the same for one ID at one time.
func Chance(id string, now time.Time) float64 {
	return rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(id))), uint64(now.UnixNano()))).Float64()
}

// Jitter moves d by up to a fifth, so that commands that failed together do not return together.
func Jitter(d time.Duration, chance float64) time.Duration {
	return d - d/5 + time.Duration(chance*float64(2*d/5))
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

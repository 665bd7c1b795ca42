package asynctest

import (
	"sync"
	"time"
)

// clock runs with the machine's until it is stopped, and can be moved ahead.
type clock struct {
	mu      sync.Mutex
	skipped time.Duration
	// stoppedAt is zero while it runs. It is a whole number of microseconds, as the times of flow control are.
	stoppedAt time.Time
}

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.read()
}

func (c *clock) read() time.Time {
	if c.stoppedAt.IsZero() {
		return time.Now().Add(c.skipped)
	}
	return c.stoppedAt
}

func (c *clock) stop() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stoppedAt = roundUp(c.read())
	return c.stoppedAt
}

func (c *clock) advance(to time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch now := c.read(); {
	case !to.After(now):
	case c.stoppedAt.IsZero():
		c.skipped += to.Sub(now)
	default:
		c.stoppedAt = roundUp(to)
	}
}

func roundUp(t time.Time) time.Time { return t.Add(time.Microsecond - 1).Truncate(time.Microsecond) }

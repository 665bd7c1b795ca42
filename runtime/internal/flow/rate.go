package flow

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
)

// A rate is kept as the time at which it is at rest again, as in the generic cell rate algorithm. A try starts some
// unknown time after its round, so each gets a window. It is admitted by the window's start, and charged at its end. A
// worker that misses the window gives the command back.
// So the bound holds for the starts themselves, whatever the delays.

const (
	// maxSlack bounds the width that a burst gives a window, beyond what this process has been seen to need.
	maxSlack = 25 * time.Millisecond
	// maxShare bounds the fiftieth of its interval that each window has.
	// A miss costs a whole interval, which may be an hour.
	maxShare = 10 * time.Second
	// margin is kept at the end of each window, for the last steps to the method.
	margin = time.Millisecond
	// maxLead bounds how long before its window a command takes a worker.
	maxLead = 300 * time.Millisecond
	// maxDrift is how many microseconds two clocks are taken to drift apart in a second.
	maxDrift = 100
)

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }

// interval is the time that one start takes of a rate, and tolerance how far ahead of that its burst may get.
func (k *key) interval() time.Duration  { return time.Duration(math.Ceil(1e9 / k.numbers.Rate)) }
func (k *key) tolerance() time.Duration { return k.interval() * time.Duration(k.numbers.Burst-1) }

// earliest returns the time of a rate's next start.
func (r *round) earliest(k *key) int64 {
	if interval := int64(k.interval()); k.Interval != interval && k.Spent > r.now && k.Interval > 0 {
		// The starts that it owes are paid at the new rate.
		k.Spent = r.now + int64(float64(k.Spent-r.now)*float64(interval)/float64(k.Interval))
		k.Interval = interval
	}
	at := k.Spent - k.tolerance().Microseconds()
	if r.flow.cfg.Stepper == nil && (k.Starter != r.timing.id || k.numbers.Burst > 1) {
		// Starts that one clock has timed are all off by the same amount, and those of two clocks are not.
		at += k.Doubt + r.timing.doubt
	}
	return at
}

// lead is how long before a start its round has to come, or that time would be lost. A burst lets starts catch up.
func (r *round) lead(k *key) time.Duration {
	lag := r.flow.roundTime.get() + margin
	if r.flow.cfg.Stepper != nil || k.tolerance() >= 4*lag {
		return 0
	}
	return min(2*lag, maxLead)
}

// tokens returns how many starts a rate has now.
func (r *round) tokens(k *key) int {
	spare := r.now + r.lead(k).Microseconds() - r.earliest(k)
	if spare < 0 {
		return 0
	}
	return min(1+int(float64(spare)*1000/float64(k.interval())), k.mostAtOnce())
}

// nextToken returns when a round should come for a rate's next start. With a burst, several share that round.
func (r *round) nextToken(k *key) int64 {
	at := r.earliest(k)
	switch lead := r.lead(k); {
	case r.flow.cfg.Stepper != nil:
		return at
	case lead > 0:
		return at - (lead * 3 / 4).Microseconds()
	}
	return at + min(k.tolerance()/4, maxSlack).Microseconds()
}

// spend charges a start to a rate, and returns its window. Under a test's clock a round takes no time, so it has none.
func (r *round) spend(k *key) scheduler.Window {
	from := max(r.earliest(k), r.now)
	k.Interval = int64(k.interval())
	interval := (k.interval() + time.Microsecond - 1).Microseconds()
	if r.flow.cfg.Stepper != nil {
		k.Spent = max(k.Spent, from) + interval
		return nil
	}
	jitter := k.rule.jitter.get()
	slack := max(min(k.interval()/50, maxShare), min(k.tolerance()/2, maxSlack)) + jitter
	committed := r.timing.storeTime(r.flow.cfg.Now().Add(r.flow.commitTime.get()))
	until := max(from, committed) + (slack + margin).Microseconds()
	if k.Spent <= r.now || k.numbers.Burst == 1 {
		k.Doubt = 0
	}
	k.Spent = max(k.Spent, until) + interval
	k.Starter = r.timing.id
	k.Doubt = max(k.Doubt, r.timing.doubt)
	return window{r.timing.localTime(from), r.timing.localTime(until).Add(-margin), k.rule, jitter}
}

// window is when a try may start, by this process's clock.
type window struct {
	from, until time.Time
	// jitter is that of its rule, which it was made with.
	rule   *rule
	jitter time.Duration
}

func (w window) Await(excused bool) bool {
	time.Sleep(time.Until(w.from))
	late := time.Since(w.until)
	switch {
	case late <= 0:
		w.rule.jitter.see(0)
	case !excused:
		// A wide window slows the rate.
		// So it grows only as far as this one needed, and by no more than twice at a time.
		w.rule.jitter.see(min(w.jitter+late+late/4+margin, 2*max(w.jitter, maxSlack/4)))
	}
	return late <= 0
}

// estimate is about the longest that something has taken of late.
type estimate struct{ nanos atomic.Int64 }

func (e *estimate) get() time.Duration { return time.Duration(e.nanos.Load()) }

// see takes in one more time, and lets the earlier ones fade.
func (e *estimate) see(took time.Duration) {
	was := e.get()
	e.nanos.Store(int64(max(took, was-was/8)))
}

// timing relates the store's time to this process's.
type timing struct {
	// id changes whenever offset does.
	id   int64
	base time.Time
	// offset is the store's time at base. It is wrong by no more than doubt.
	offset, doubt int64
}

func (t timing) storeTime(local time.Time) int64 { return t.offset + local.Sub(t.base).Microseconds() }
func (t timing) localTime(store int64) time.Time { return t.base.Add(micros(store - t.offset)) }

// clock narrows down the store's time from its readings.
type clock struct {
	base time.Time

	mu sync.Mutex
	// The offset is between low and high, as of seen.
	low, high int64
	seen      time.Time
	timing    timing
}

// see takes in that the store's time was now at some point between sent and received.
func (c *clock) see(now int64, sent, received time.Time) timing {
	c.mu.Lock()
	defer c.mu.Unlock()
	low, high := now-received.Sub(c.base).Microseconds(), now-sent.Sub(c.base).Microseconds()
	if now%1000 == 0 && received.After(sent) {
		// The store may count in milliseconds.
		high += 1000
	}
	drift := int64(received.Sub(c.seen).Seconds() * maxDrift)
	if c.timing.id != 0 && c.low-drift <= high && low <= c.high+drift {
		low = max(low, c.low-drift)
		high = min(high, c.high+drift)
	}
	c.low, c.high, c.seen = low, high, received
	t := &c.timing
	if t.id == 0 || t.offset < low || t.offset > high {
		*t = timing{id: 1 + rand.Int64N(math.MaxInt64), base: c.base, offset: (low + high) / 2}
	}
	t.doubt = max(t.offset-low, high-t.offset)
	return *t
}

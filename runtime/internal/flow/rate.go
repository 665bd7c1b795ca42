package flow

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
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
	// margin is kept at the end of each window, for the last steps to the method and for a
	// store that counts in milliseconds.
	margin = 1200 * time.Microsecond
	// maxLag bounds how long before its window a command takes a worker.
	maxLag = 100 * time.Millisecond
)

// window is when a try may start, by this process's clock. It is zero for one that has no rate.
type window struct {
	from, until time.Time
	// jitter is that of its rule, which it was made with.
	rule   *rule
	jitter time.Duration
}

// clock relates the store's time to this process's.
type clock struct {
	// now is the store's time at the start of the round.
	now int64
	// The store's time was at between sent and received. It is the closest such reading.
	at             int64
	sent, received time.Time
}

func (c *clock) sample(at int64, sent, received time.Time) {
	if c.now == 0 {
		c.now = at
	} else if received.Sub(sent) > c.received.Sub(c.sent) {
		return
	}
	c.at, c.sent, c.received = at, sent, received
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }

// estimate is about the longest that something has taken of late.
type estimate struct{ nanos atomic.Int64 }

func (e *estimate) get() time.Duration { return time.Duration(e.nanos.Load()) }

// see takes in one more time, and lets the earlier ones fade.
func (e *estimate) see(took time.Duration) {
	was := e.get()
	e.nanos.Store(int64(max(took, was-was/8)))
}

// Await waits, for a moment at most, until the command's rate lets it start. It reports false if that time has
// passed. With excused, the caller knows why, and has seen to it that the next try need not wait.
func (t *Turn) Await(excused bool) bool {
	w := t.window
	if w.until.IsZero() {
		return true
	}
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

// earliest returns the time of a rate's next start.
func (j *round) earliest(g *gate, r *rule) int64 {
	if g.Interval != r.interval && g.Interval > 0 && g.Spent > j.clock.now {
		// The starts that it owes are paid at the new rate.
		g.Spent = j.clock.now + int64(float64(g.Spent-j.clock.now)*r.interval/g.Interval)
	}
	g.Interval = r.interval
	return max(j.clock.now, g.Spent-int64(r.tolerance))
}

// hasToken reports whether a command's rate lets it start now.
// If not, the command sleeps at the head of that rate's line.
func (j *round) hasToken(r *row) bool {
	g := j.gateOf(r, r.gates.Rate)
	if g == nil {
		return true
	}
	at := j.earliest(g, r.mark)
	// A burst lets starts catch up, and several share a round.
	// Without one, the round has to come first, or its time would be lost.
	lag := (min(j.flow.lag.get(), maxLag) + margin).Microseconds()
	lead, wait := int64(0), min(int64(r.mark.tolerance/4), maxSlack.Microseconds())
	if j.flow.cfg.Steps != nil {
		// Under a test's clock a round takes no time, so a start needs no window.
		wait = 0
	} else if int64(r.mark.tolerance) < 4*lag {
		lead, wait = 2*lag, -lag-margin.Microseconds()/2
	}
	if at <= j.clock.now+lead {
		return true
	}
	r.to, r.due = wire.InboxTopic(j.topic), at+wait
	if h := g.holder(r); h != nil {
		h.Since = r.due
	}
	j.withdrawOffer(r)
	j.leave(r, r.gates.Limit)
	return false
}

func (j *round) spendToken(r *row) {
	g := j.gateOf(r, r.gates.Rate)
	if g == nil {
		return
	}
	if j.flow.cfg.Steps != nil {
		from := j.earliest(g, r.mark)
		g.Spent = max(g.Spent, from) + int64(math.Ceil(r.mark.interval))
		return
	}
	c, lag, jitter := &j.clock, j.flow.lag.get(), r.mark.jitter.get()
	slack := max(min(micros(int64(r.mark.interval/50)), maxShare),
		min(micros(int64(r.mark.tolerance/2)), maxSlack)) + jitter
	if r.Metadata[wire.Tracked] != "" {
		// Its start is written to its ticket first.
		slack += lag
	}
	from := j.earliest(g, r.mark)
	until := max(from, c.now+lag.Microseconds()) + (slack + margin + c.received.Sub(c.sent)).Microseconds()
	g.Spent = max(g.Spent, until) + int64(math.Ceil(r.mark.interval))
	j.windows[r.Seq] = window{
		c.received.Add(micros(from - c.at)), c.sent.Add(micros(until-c.at) - margin), r.mark, jitter,
	}
}

package flow

import (
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A gate lets through so many holders. One that has not started keeps its place against the commands of its own queue
// that are of no better level. Against the rest it does so only for a while, since its queue may be paused or have no
// worker. Its queue's rounds renew that while it is among the next to start, and one that was let out since its level
// was owed a start keeps it for good.
//
// A sequence keeps its holder to the command's end. A limit keeps one until its lease ends, and a rate until it starts.
// A command never holds a limit while it waits for a rate, or the reverse, since that
// would be in the way of other keys.
// Those that have both line up behind one of them, so that only that one goes back and forth between the two.

const (
	// precedence is how long a holder that has not started is ahead of every other command, in microseconds.
	precedence = 1_500_000
	// stuckWait is the time until a line is served again whose first row another transaction has.
	stuckWait = 100_000
)

// lineFor returns the line in which a command waits for a gate. A sequence has one for all levels.
func lineFor(g wire.Gate, own wire.Line) wire.Line {
	if g.Kind() == wire.Order {
		own.Level = wire.Normal
	}
	return own
}

// gateOf returns one of a command's gates, or nil if it need not pass that.
func (j *round) gateOf(r *row, name wire.Gate) *gate {
	switch kind := name.Kind(); {
	case name == "":
		return nil
	case kind == wire.Order:
		// A command that this worker does not know keeps its place for one that does.
		if r.mark != nil && !r.mark.Order {
			return nil
		}
	case kind == wire.Unique:
		// Twins must meet before they sleep, whoever sees them first.
		if r.mark != nil && !r.mark.HasTwins() {
			return nil
		}
	case r.mark == nil && r.line.Queue != j.topic:
	case !r.fits || isLate(r):
		// It will not run: the worker gives it its own gates, puts it back or drops it.
		return nil
	case kind == wire.Limit && r.mark.Limit == 0 || (kind == wire.Rate || kind == wire.Both) && r.mark.interval == 0:
		return nil
	}
	return j.gates[name]
}

// isLate reports a call whose caller has given up. That goes by the real clock.
func isLate(r *row) bool {
	deadline := wire.Time(r.Metadata, wire.Deadline)
	return !deadline.IsZero() && time.Until(deadline) <= 0
}

// advance takes a command that is due as far through its gates as they let it.
func (j *round) advance(r *row) {
	switch {
	case r.stuck:
	case r.Cancelled:
		j.cancel(r)
		return
	case j.isOutdated(r):
		j.supersede(r)
		return
	}
	// One that has waited for a limit or a rate does not go to the end of the other's line while that has room.
	waited := slices.ContainsFunc([]wire.Gate{r.gates.Limit, r.gates.Rate}, func(name wire.Gate) bool {
		return j.holds(r, name)
	})
	for _, name := range [...]wire.Gate{r.gates.Order, r.gates.Both, r.gates.Limit, r.gates.Rate} {
		switch g := j.gateOf(r, name); {
		case g == nil:
			j.leave(r, name)
		case g.holder(r) != nil:
		case j.refuses(g, r):
			j.park(r, g)
			return
		case !waited && j.hasLine(g):
			j.park(r, g)
			j.wake(g)
			return
		default:
			j.hold(g, r)
		}
		// It cannot move, and only keeps the later commands of its sequence from passing it.
		if r.stuck {
			return
		}
	}
	if j.hasToken(r) && !j.offer(r) {
		if topic := wire.ReadyTopic(j.topic, r.line.Level); r.to != topic {
			if _, _, waitedInLine := wire.LineOf(r.Topic); waitedInLine {
				// So the keys take turns, however long each one's line is.
				r.due = j.clock.now
			}
			r.to = topic
		}
		j.withdrawOffer(r)
		j.runnable[r.line.Level] = append(j.runnable[r.line.Level], r)
	}
}

func (j *round) holds(r *row, name wire.Gate) bool {
	return name != "" && j.gates[name].holder(r) != nil
}

func (j *round) hasLine(g *gate) bool {
	return slices.ContainsFunc(g.Lines, func(of wire.Line) bool {
		first, known := j.lineOf(g, of).first()
		return first != nil || !known
	})
}

func (g *gate) running() (n int) {
	for _, h := range g.Holders {
		if h.Running {
			n++
		}
	}
	return n
}

// refuses reports whether a gate has no room for a command. If that will change with time alone, it sees to a wake.
func (j *round) refuses(g *gate, r *row) bool {
	room := 1
	switch g.name.Kind() {
	case wire.Order:
		return len(g.Holders) > 0
	case wire.Limit:
		if r.mark != nil {
			g.Limit = r.mark.Limit
		}
		room = max(1, g.Limit)
	}
	var lapsing []int64
	for _, h := range g.Holders {
		if h.Running || h.Queue == r.line.Queue && h.Level <= r.line.Level {
			room--
		} else if h.Since+precedence > j.clock.now {
			lapsing = append(lapsing, h.Since+precedence)
		}
	}
	if room > 0 && len(lapsing) >= room {
		j.wakeAt(g, slices.Min(lapsing))
	}
	return len(lapsing) >= room
}

func (j *round) hold(g *gate, r *row) {
	h := wire.Holder{Row: r.Seq}
	if kind := g.name.Kind(); kind != wire.Order && kind != wire.Unique {
		h.Line, h.Since = r.line, j.clock.now
	}
	if g.Holders = append(g.Holders, h); g.name.Kind() == wire.Limit && r.mark != nil {
		g.Limit = r.mark.Limit
	}
}

// leave takes a command out of the holders of some gates, of which any may be empty.
func (j *round) leave(r *row, gates ...wire.Gate) {
	for _, name := range gates {
		if name != "" {
			j.drop(j.gates[name], r.Seq)
		}
	}
}

func (j *round) drop(g *gate, seq int64) {
	before := len(g.Holders)
	g.Holders = slices.DeleteFunc(g.Holders, func(h wire.Holder) bool { return h.Row == seq })
	if len(g.Holders) < before {
		if g.Newest == seq {
			g.First = 0
		}
		j.wake(g)
	}
}

// park puts a command in a gate's line, in the place that its due time gives it.
func (j *round) park(r *row, g *gate) {
	of := lineFor(g.name, r.line)
	l := j.lineOf(g, of)
	if !slices.Contains(g.Lines, of) {
		g.Lines = append(g.Lines, of)
	}
	r.to = l.topic
	l.add(r)
	if !r.stuck {
		j.withdrawOffer(r)
		j.leave(r, r.gates.Limit, r.gates.Rate)
	}
}

func (j *round) wake(g *gate) {
	if !g.woken && len(g.Lines) > 0 {
		g.woken, j.woken = true, append(j.woken, g)
	}
}

// wakeAt has a later round serve a gate's lines.
func (j *round) wakeAt(g *gate, at int64) {
	if g.WakeAt > j.clock.now && g.WakeAt <= at || g.wakeStored {
		return
	}
	g.WakeAt, g.wakeStored = at, at <= j.clock.now
	msg := wire.Wake(message.Metadata{wire.Flow: "- " + string(g.name)})
	j.put = append(j.put, driver.Envelope{
		Topic:   wire.WakeTopic(j.topic),
		Message: msg,
		Wait:    time.Duration(at-j.clock.now) * time.Microsecond,
	})
}

func (j *round) serveWoken() {
	for len(j.woken) > 0 {
		g := j.woken[0]
		j.woken, g.woken = j.woken[1:], false
		j.serve(g)
	}
}

// serve lets commands out of a gate's lines for as long as it has room.
func (j *round) serve(g *gate) {
	passedOver := map[*line]bool{}
	for g.name.Kind() != wire.Order || len(g.Holders) == 0 {
		// Each level's oldest command stands for it.
		var firsts [wire.Levels]*row
		var waiting [wire.Levels]bool
		unread := len(j.unread)
		for _, of := range g.Lines {
			l := j.lineOf(g, of)
			switch r, known := l.first(); {
			case passedOver[l]:
			case !known:
				j.unread = append(j.unread, l)
			case r != nil && (firsts[of.Level] == nil || byPlace(r, firsts[of.Level]) < 0):
				firsts[of.Level], waiting[of.Level] = r, true
			}
		}
		if len(j.unread) > unread || waiting == [wire.Levels]bool{} {
			return
		}
		passed := (*Passed)(&g.Passed)
		level := passed.Next(waiting)
		r := firsts[level]
		if j.letOut(g, r) {
			if h := g.holder(r); h != nil && h.Queue != "" && passed.IsOwed(level) {
				h.Level = wire.High
			}
			passed.Served(level, waiting)
		} else if passedOver[j.lines[r.to]] = true; g.name.Kind() == wire.Order {
			return
		}
	}
}

// letOut reports false if the command has to stay in its line.
func (j *round) letOut(g *gate, r *row) bool {
	applies := slices.Contains(r.gates.All(), g.name) && j.gateOf(r, g.name) != nil
	switch {
	case r.stuck && r.to == r.Topic:
		j.wakeAt(g, j.clock.now+stuckWait)
		return false
	case applies && j.refuses(g, r):
		return false
	case applies && g.holder(r) == nil:
		j.hold(g, r)
	}
	if r.to = wire.InboxTopic(r.line.Queue); r.line.Queue == j.topic {
		j.advance(r)
	} else {
		// Only its own queue's workers can start it.
		j.tell = append(j.tell, r.to)
	}
	return true
}

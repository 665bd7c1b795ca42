package flow

import (
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The holders of a twins' gate are all of them that are unfinished, and that a round has seen.
// One that is not the newest never starts again.
// No twin starts while the inbox has rows that the round has not read, since a newer one may be among them.

// maxDebounces is how many times its wait a debounced command may be put off.
const maxDebounces = 10

func (j *round) isOutdated(r *row) bool {
	g := j.gateOf(r, r.gates.Unique)
	return g != nil && g.holder(r) != nil && g.Newest != r.Seq
}

func (j *round) supersede(r *row) {
	r.set(wire.Superseded, "true")
	j.cancel(r)
}

// waitingTwins returns those of a gate that have no lease, but for r.
func (j *round) waitingTwins(g *gate, r *row) (twins []*row) {
	for _, h := range g.Holders {
		twin := j.rows[h.Row]
		if twin != nil && twin != r && twin.isUnfinished() && twin.to != wire.RunningTopic(twin.line.Queue) {
			twins = append(twins, twin)
		}
	}
	return twins
}

// meetTwins has a command that has arrived supersede its twins that wait, or be superseded.
func (j *round) meetTwins(r *row) {
	g := j.gateOf(r, r.gates.Unique)
	if g == nil {
		return
	}
	twins := j.waitingTwins(g, r)
	// A send that has committed late loses to a newer one only if that has yet to start, and so will see what it wrote.
	if j.isOutdated(r) || g.holder(r) == nil && slices.ContainsFunc(twins, func(twin *row) bool {
		return twin.Seq > r.Seq && twin.Seq == g.Newest && !g.holder(twin).Running && !twin.Cancelled && !twin.stuck
	}) {
		j.supersede(r)
		return
	}
	if g.holder(r) != nil {
		return
	}
	j.hold(g, r)
	g.Newest = r.Seq
	j.debounce(g, r)
	for _, twin := range twins {
		if !twin.stuck {
			j.takePlace(r, twin)
			j.supersede(twin)
		}
	}
}

// debounce gives a command the wait of this worker's mark, within the bound that its first twin has set.
func (j *round) debounce(g *gate, r *row) {
	due := wire.DueTime(r.Metadata)
	wait, err := time.ParseDuration(r.Metadata[wire.Debounce])
	if err != nil || due.IsZero() {
		return
	}
	sent := due.Add(-wait)
	if g.First == 0 {
		g.First = sent.UnixMicro()
	}
	if r.mark != nil {
		wait = r.mark.Debounce
	}
	own, latest := sent.Add(wait), time.UnixMicro(g.First).Add(maxDebounces*wait)
	if own.After(latest) {
		own = latest
	}
	if !own.Equal(due) {
		r.set(wire.Due, wire.FormatTime(own))
		r.set(wire.Debounce, own.Sub(sent).String())
	}
}

// takePlace gives a command that is due the place of a twin that is.
// In a sequence it keeps its own, so that it passes nobody.
func (j *round) takePlace(r, twin *row) {
	isDue := func(r *row) bool { return !wire.DueTime(r.Metadata).After(time.UnixMicro(j.clock.now)) }
	if r.gates.Order != "" || !isDue(r) || !isDue(twin) {
		return
	}
	// Its number is higher, so at the very same time it would come after those that were sent with the twin.
	r.due, r.inherited = min(r.due, max(twin.due, dueOf(twin))-1), true
	for _, name := range [...]wire.Gate{r.gates.Both, r.gates.Limit, r.gates.Rate} {
		if j.holds(twin, name) && !j.holds(r, name) {
			h := j.gates[name].holder(twin)
			h.Row, h.Line = r.Seq, r.line
		}
	}
}

// dueOf is the time before which a command must not run, or 0. One that has taken a twin's place has that.
func dueOf(r *row) int64 {
	if due := wire.DueTime(r.Metadata); !due.IsZero() && !r.inherited {
		return due.UnixMicro()
	}
	return 0
}

// supersedeOlder is for a twin that was cancelled before any round had seen it. The ones before it stay superseded.
func (j *round) supersedeOlder(r *row) {
	g := j.gateOf(r, r.gates.Unique)
	if g == nil || g.holder(r) != nil {
		return
	}
	for _, twin := range j.waitingTwins(g, r) {
		if twin.Seq < r.Seq && !twin.stuck {
			j.supersede(twin)
		}
	}
}

// startTwin ends the time in which a debounced command's sends count as one.
func (j *round) startTwin(r *row) {
	if g := j.gateOf(r, r.gates.Unique); g != nil {
		g.First = 0
	} else {
		j.leave(r, r.gates.Unique)
	}
}

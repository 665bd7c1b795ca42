package flow

import (
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// sweepSize is the number of gates that one round checks.
const sweepSize = 200

// sweep is a walk through all gates and lines, a little at each poll. It finds what
// no commit has told of: a row or a record that was deleted by hand, and a mark that has changed.
type sweep struct {
	// key is the last record that it has seen, and topic the last topic. Each is empty at the start.
	key, topic string
	// hurry says that there are more leases that have run out.
	hurry bool
}

func (s *sweep) ask(q *driver.Query, service, topic string) {
	q.Prefix, q.After, q.Page = wire.GatePrefix(service), s.key, sweepSize
	q.TopicPrefix = wire.FlowTopics(topic)
	q.NextTopic = max(s.topic, q.TopicPrefix)
}

// sweptGates moves the sweep on, and returns the gates that it has come to.
func (j *round) sweptGates(found driver.Found) (gates []wire.Gate) {
	for _, r := range found.Page {
		if name, ok := wire.ParseGate(strings.TrimPrefix(r.Key, wire.GatePrefix(j.flow.cfg.Service))); ok {
			gates = append(gates, name)
		}
	}
	if len(found.Page) >= sweepSize {
		j.verdict.sweep.key = found.Page[len(found.Page)-1].Key
	}
	if strings.HasPrefix(found.NextTopic, wire.FlowTopics(j.topic)) {
		j.verdict.sweep.topic = found.NextTopic
		if _, name, ok := wire.LineOf(found.NextTopic); ok {
			gates = append(gates, name)
		}
	}
	return gates
}

// check holds gates against the rows, and a topic against its gate.
func (j *round) check(gates []wire.Gate, topic string) {
	if of, name, ok := wire.LineOf(topic); ok && of.Queue == j.topic && !slices.Contains(j.gates[name].Lines, of) {
		g := j.gates[name]
		g.Lines = append(g.Lines, of)
	}
	for _, name := range gates {
		g := j.gates[name]
		for _, h := range slices.Clone(g.Holders) {
			j.checkHolder(h.Row, []wire.Gate{name})
			// One that sleeps until its rate's next start may have to wake sooner.
			if r := j.rows[h.Row]; name.Kind() == wire.Rate && g.holder(r) != nil &&
				r.to == wire.InboxTopic(j.topic) && r.mark != nil && r.mark.interval != g.Interval && !r.stuck {
				r.due, j.again = min(r.due, j.clock.now), true
			}
		}
		j.wake(g)
	}
}

// checkHolder takes a row, which has been asked for, out of those gates that it has no right to.
func (j *round) checkHolder(seq int64, gates []wire.Gate) {
	for _, name := range gates {
		if !mayHold(j.rows[seq], name) {
			j.drop(j.gates[name], seq)
		}
	}
}

func mayHold(r *row, name wire.Gate) bool {
	switch {
	case r == nil || !slices.Contains(r.gates.All(), name):
		return false
	case wire.IsDead(r.to):
		return name.Kind() == wire.Order && r.Metadata[wire.Holds] != "" &&
			(r.mark == nil || r.mark.Order && !r.mark.SkipDead)
	case name.Kind() == wire.Limit && r.to == wire.RunningTopic(r.line.Queue):
		// Its own queue may have no worker left to find that its lease has run out.
		return r.Leased
	}
	return r.isUnfinished()
}

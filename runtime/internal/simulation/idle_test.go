package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The rule of idle workers, and the second half of rule 12. Both hold whenever the servers answer.
//
//  18. No row that could start waits for long while a process that takes commands has an idle worker.
//     That goes for a row which a busy process has leased, too.

const (
	// patience is how many seconds those rules allow. It covers the pauses that follow a failed call.
	patience = 8
	// rateRest is how long after its last start a rate is sure to have room again.
	rateRest = 3 * time.Second
)

// stay identifies a row between two of its leases.
type stay struct{ seq, started int64 }

// lull holds up all methods, as if they were slow, and stops the faults. It ends once no row waits in vain.
func (w *world) lull() {
	if w.isDown() || w.cipher.isDown() {
		return
	}
	defer func(faulty bool) { w.faulty = faulty }(w.faulty)
	w.faulty = false
	w.quiesce()
	suspects := w.waitingInVain()
	for waited := 0; len(suspects) > 0 && waited < patience; waited++ {
		w.pass(time.Second)
		w.quiesce()
		still := w.waitingInVain()
		maps.DeleteFunc(suspects, func(s stay, _ string) bool { return still[s] == "" })
	}
	for _, complaint := range slices.Sorted(maps.Values(suspects)) {
		w.model.violate("%s", complaint)
		w.log("%s", complaint)
	}
}

// quiesce does all that can be done now, apart from letting a method return.
func (w *world) quiesce() {
	for range calmSteps {
		w.step()
		others := slices.DeleteFunc(slices.Clone(w.gates), func(g *gate) bool { return g.kind == methodBody })
		moved := w.workAmong(others)
		if !moved {
			return
		}
	}
	w.model.violate("the buses call their servers without end or pause")
}

// waitingInVain returns a complaint about each row that nothing keeps from going on.
func (w *world) waitingInVain() map[stay]string {
	complaints := map[stay]string{}
	idle := slices.IndexFunc(w.live[:], func(p *process) bool { return p.busy < workers })
	rows := w.rows()
	for _, r := range rows {
		complaint := ""
		switch {
		case r.State == driver.Dead || r.Running && !w.isHoarded(&r.Row):
		case !r.Running && idle >= 0 && waitsBesideItsSignal(&r.Row, rows):
			complaint = "waits beside its signal"
		case !r.Running && r.Line == "" && r.Due > time.Now().UnixMicro():
		case r.Topic != queue || !r.State.Starts() && r.State != driver.Blocked:
			complaint = "needs no worker, and waits all the same"
		case !r.Running && w.isHeldUp(r, rows):
		case r.State == driver.Blocked && !hasRival(&r.Row, rows):
			complaint = "waits for its " + wire.KindOf(r.Line) + ", which nobody has"
		case idle >= 0:
			complaint = "could start, and " + w.live[idle].name + " has an idle worker"
		}
		if complaint != "" {
			complaints[stay{r.Seq, r.Started}] = fmt.Sprintf("row %d, %s, %s", r.Seq, describe(r.Message), complaint)
		}
	}
	return complaints
}

// isHoarded reports a leased row that waits for a worker of a process which has none.
func (w *world) isHoarded(r *driver.Row) bool {
	return r.Topic == queue && slices.ContainsFunc(w.leases, func(l *lease) bool {
		if l.given == nil || l.given.Token != r.Token {
			return false
		}
		// The delivery of a row that is cancelled or was in a crash only settles it.
		isToRun := l.given.Row.Token == 0 && r.State.Starts() && !r.Flagged
		return isToRun && !l.started && l.runsOut.IsZero() && l.process.busy == workers
	})
}

// hasRival reports whether another row may be about to take the key for which a row waits.
func hasRival(r *driver.Row, rows []driver.Found) bool {
	return slices.ContainsFunc(rows, func(other driver.Found) bool {
		return other.Seq != r.Seq && other.State != driver.Blocked && slices.Contains(keysOf(&other.Row), r.Line) &&
			(other.Line != "" || other.Due <= time.Now().UnixMicro())
	})
}

// isHeldUp reports whether a row that is due has to wait for its sequence, its limit or its rate.
func (w *world) isHeldUp(r driver.Found, rows []driver.Found) bool {
	if !r.IsKeyed() {
		return false
	}
	m := &w.model
	gate := cmp.Or(r.Rate, r.Limit)
	holders := 0
	for _, other := range rows {
		switch {
		case other.Seq == r.Seq:
		case r.Order != "" && other.Order == r.Order && isAhead(&other.Row, &r.Row):
			return true
		case other.Running && !m.snoozedUntil[gate].IsZero() && cmp.Or(other.Rate, other.Limit) == gate:
			// It may be the one that is tried alone.
			return true
		case r.Limit != "" && other.Line == wire.HoldersOf(r.Limit):
			holders++
		}
	}
	return r.Limit != "" && holders >= m.limitOf(m.own(r.Message)) || time.Now().Before(m.snoozedUntil[gate]) ||
		r.Rate != "" && time.Since(m.lastLeased[r.Rate]) < rateRest
}

// isAhead reports whether a row comes before another of its sequence, which is due.
func isAhead(r, other *driver.Row) bool {
	switch {
	case r.Turn == driver.Holds || other.Turn == driver.Holds:
		return r.Turn == driver.Holds
	case (r.Turn == 0) == (other.Turn == 0):
		return cmp.Or(cmp.Compare(r.Turn, other.Turn), cmp.Compare(r.Seq, other.Seq)) < 0
	case r.Turn == 0:
		return r.Sent < other.Turn
	}
	return r.Turn <= other.Sent
}

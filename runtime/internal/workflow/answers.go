package workflow

import (
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has how the outcome of a command comes into the journal of the workflow that has sent it.

// answersFormat is that of [wire.Answers]: a journal, the number of a step, and the workflow's replays.
const answersFormat = "%s %d %d"

func (p *Pass) askForAnswer(s *step, md message.Metadata) {
	md[wire.Answers] = fmt.Sprintf(answersFormat, p.name, s.number, p.replays())
	if s.Kind == wire.StepCall {
		md[wire.Awaited] = "true"
		p.isCallHere.Store(false)
	}
	if turns := Turns(&p.lease.Row, p.message.Metadata); len(turns) > 0 {
		md[wire.Turns] = strings.Join(turns, " ")
	}
}

// WakeFor returns what the settlement of a command that has ended brings its workflow, or nil if it has none.
// The outcome's reply is as it may be stored.
func WakeFor(service string, md message.Metadata, o *wire.Outcome, isErased bool) *driver.Wake {
	if md[wire.Answers] == "" {
		return nil
	}
	var journal string
	var step int
	a := &answer{Answer: wire.Answer{State: o.State, Ended: o.Finished.UTC(), Erased: isErased}}
	if _, err := fmt.Sscanf(md[wire.Answers], answersFormat, &journal, &step, &a.Replays); err != nil {
		return nil
	}
	if isErased {
		md = nil
	} else {
		a.body = wire.Marshal(&o.Reply)
	}
	entry := answerEntry(journal, step, a, md)
	entry.Service = service
	return &driver.Wake{Journal: journal, Key: wire.CallKey(step), Entries: []driver.JournalEntry{entry}}
}

// Begins is told of each command that is about to run here. A workflow that waits for it here need not ask the store.
func (w *Workflows) Begins(md message.Metadata) {
	if md[wire.Awaited] == "" {
		return
	}
	journal, _, _ := strings.Cut(md[wire.Answers], " ")
	if found, isHere := w.running.Load(journal); isHere {
		found.(*Run).isCallHere.Store(true)
	}
}

// Heard follows the commit of a wake. It spares a workflow that runs here the reading of its answer.
func (w *Workflows) Heard(wake *driver.Wake) {
	found, isHere := w.running.Load(wake.Journal)
	if !isHere {
		return
	}
	r := found.(*Run)
	r.mu.Lock()
	r.heard = append(r.heard, wake.Entries...)
	r.mu.Unlock()
	select {
	case r.hears <- struct{}{}:
	default:
	}
}

func (p *Pass) takeHeard() {
	p.mu.Lock()
	heard := p.heard
	p.heard = nil
	p.mu.Unlock()
	p.must(p.take(heard))
}

// readAnswers reads that of a step, and some of the next, which a workflow that works in parallel will soon ask for.
func (p *Pass) readAnswers(s *step) {
	const ahead = 200
	ctx, cancel := p.detached(0)
	defer cancel()
	entries, err := p.store().Entries(ctx, p.name, 2*s.number+1, ahead)
	p.must(err)
	p.must(p.take(entries))
}

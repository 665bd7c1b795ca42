package workflow

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// unrecorded is what a pass will record together with its next step.
type unrecorded struct {
	newSteps []*step
	entries  []driver.JournalEntry
	// hasUnrecordedError says that one of those is the error of a function.
	hasUnrecordedError bool
}

func (p *Pass) nextNumber() int { return len(p.steps) + len(p.newSteps) }

// newStep returns the next step, which is at a place. Nothing may be staged before it is.
func (p *Pass) newStep(at place) *step {
	s := &step{number: p.nextNumber()}
	s.Step = wire.Step{Kind: at.kind, Names: at.names, Nth: at.nth, Started: p.now(), Added: !p.caughtUp}
	if at.kind != wire.StepSleep && at.kind != wire.StepAwait && at.kind != wire.StepTicket {
		s.Follows = p.told
	}
	return s
}

func (p *Pass) now() time.Time { return p.Transport.Now().UTC() }

// stage leaves a new step for the next commit.
func (p *Pass) stage(s *step) {
	p.newSteps = append(p.newSteps, s)
	p.entries = append(p.entries, p.entryOf(s, nil))
	if s.Follows != nil {
		p.told = nil
	}
}

// commit writes w and its Note, which may be nil, together with what is staged.
// After an error, the journal in the store may have all of that, unless [driver.IsNotSent].
func (p *Pass) commit(w driver.Write) error {
	if !p.lease.Keeper.Held() {
		return driver.ErrLeaseLost
	}
	note := *cmp.Or(w.Note, new(driver.Note))
	note.Lease = p.lease
	note.Entries = slices.Concat(p.entries, note.Entries)
	for i := range note.Entries {
		note.Entries[i].Service = p.Service
	}
	w.Note = &note
	defer p.lend()()
	ctx, cancel := p.detached(w.Allowance())
	defer cancel()
	if err := p.Transport.Commit(ctx, w); err != nil {
		p.inDoubt = p.inDoubt || !driver.IsNotSent(err)
		return err
	}
	for _, s := range p.newSteps {
		p.add(s)
	}
	p.unrecorded = unrecorded{}
	return nil
}

// record commits what is staged, and gives the row a wait key, which may be empty.
func (p *Pass) record(waitKey string) {
	p.must(p.commit(driver.Write{Note: &driver.Note{WaitKey: waitKey}}))
}

// recordErrors comes before a step has any effect, or tells the workflow anything.
func (p *Pass) recordErrors() {
	if p.hasUnrecordedError {
		p.record("")
	}
}

// recordAnswer commits the answer to a step together with w. md is that of the command which has answered, or nil.
func (p *Pass) recordAnswer(s *step, a *answer, md message.Metadata, w driver.Write) error {
	w.Note = &driver.Note{Entries: []driver.JournalEntry{answerEntry(p.name, s.number, a, md)}}
	if err := p.commit(w); err != nil {
		return err
	}
	s.answer = a
	return nil
}

// committer commits a command together with the entry of its step.
type committer func(context.Context, driver.Write) error

func (c committer) Commit(ctx context.Context, w driver.Write) error { return c(ctx, w) }

// recording returns the committer that records a new step. md is that of its command, or nil.
func (p *Pass) recording(s *step, md message.Metadata) committer {
	return func(_ context.Context, w driver.Write) error {
		w.Note = &driver.Note{Entries: []driver.JournalEntry{p.entryOf(s, md)}}
		return p.commit(w)
	}
}

// recorded follows the commit of a step that was not staged.
func (p *Pass) recorded(s *step) {
	p.add(s)
	if s.Follows != nil {
		p.told = nil
	}
	p.repeat()
}

func (p *Pass) mustOpen(body []byte) wire.Reply {
	reply, err := p.open(body)
	p.must(err)
	return reply
}

func (p *Pass) mustSeal(reply wire.Reply) []byte {
	body, err := p.seal(reply)
	p.must(err)
	return body
}

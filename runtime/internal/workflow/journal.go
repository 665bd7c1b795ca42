package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// maxSteps bounds those of one workflow.
	maxSteps = 10_000
	// readAtOnce is the number of entries in one read.
	readAtOnce = 2000
)

// step is one in a journal. Its entry has twice its number, and that of its answer comes next.
type step struct {
	wire.Step
	number int
	body   []byte
	erased bool
	// answer is nil if none has been recorded.
	answer *answer
	// hasFollower says that it is a failed call after which the workflow has made another step with an effect.
	// stands says that such a step has not failed too, so that a replay leaves this one as it is.
	hasFollower, stands bool
}

type answer struct {
	wire.Answer
	body []byte
}

// isOver reports whether the step has an answer to give.
func (s *step) isOver() bool { return s.erased || s.answer != nil && s.answer.State != "" }

// isOfFunction reports a step whose body has what a function has returned.
func (s *step) isOfFunction() bool {
	return s.Kind == wire.StepFunc || s.Kind == wire.StepBatch && s.ID == "" && s.refusal() == nil
}

// isErased reports whether the step's arguments or its answer have been erased.
func (s *step) isErased() bool { return s.erased || s.answer != nil && s.answer.Erased }

// hasFailed reports a step that has ended with neither a result nor a listed error.
func (s *step) hasFailed() bool {
	return s.isErased() || s.isOver() && s.answer.State != wire.Succeeded && s.answer.State != wire.Rejected
}

// place is where a pass has come to: a step's kind, its names, and how many of that name came before it.
type place struct {
	kind  string
	names []string
	nth   int
}

// identity is one of the names by which a place is found.
type identity struct {
	kind, name string
	nth        int
}

// identity takes all ways to send one command for the same, so that a deploy which changes the way does not repeat it.
func (p place) identity(name string) identity {
	if p.kind == wire.StepSubmit || p.kind == wire.StepCall {
		return identity{wire.StepSend, name, p.nth}
	}
	return identity{p.kind, name, p.nth}
}

func (p place) is(other place) bool {
	return p.identity("") == other.identity("") && shareOne(p.names, other.names)
}

func shareOne(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

func (p place) String() string {
	if p.nth == 0 {
		return fmt.Sprintf("%q", p.names[0])
	}
	return fmt.Sprintf("%q (number %d of that name)", p.names[0], p.nth+1)
}

// place returns the step's own, or the one that a cancellation has met.
func (s *step) place() place { return place{cmp.Or(s.Met, s.Kind), s.Names, s.Nth} }

// journal is the steps of one workflow, as far as they are known to be recorded.
type journal struct {
	name       string
	steps      []*step
	byIdentity map[identity]*step
	// byTicket has the steps whose commands have tickets.
	byTicket map[string]*step
	// cancel is nil unless the workflow was cancelled.
	cancel *step
}

func newJournal(name string) *journal {
	return &journal{name: name, byIdentity: map[identity]*step{}, byTicket: map[string]*step{}}
}

// load reads all entries.
func (j *journal) load(ctx context.Context, store driver.Store) error {
	for from := 2 * len(j.steps); ; {
		entries, err := store.Entries(ctx, j.name, from, readAtOnce)
		if err == nil {
			err = j.take(entries)
		}
		if err != nil || len(entries) < readAtOnce {
			j.findStanding()
			return err
		}
		from = entries[len(entries)-1].Number + 1
	}
}

// take adds the next steps, and the answers that are new.
func (j *journal) take(entries []driver.JournalEntry) error {
	for _, e := range entries {
		var err error
		switch number := e.Number / 2; {
		case e.Number%2 == 1 && number < len(j.steps):
			err = j.steps[number].takeAnswer(&e)
		case e.Number == 2*len(j.steps):
			s := &step{number: number, body: e.Body, erased: e.Erased}
			if err = json.Unmarshal(e.Head, &s.Step); err == nil {
				j.add(s)
			}
		case number >= len(j.steps):
			err = fmt.Errorf("the step %d before it is missing", len(j.steps))
		}
		if err != nil {
			return fmt.Errorf("the entry %d of the journal %s cannot be read: %w", e.Number, j.name, err)
		}
	}
	return nil
}

// takeAnswer keeps an answer that the workflow may have been told, and leaves out one from before a replay.
func (s *step) takeAnswer(e *driver.JournalEntry) error {
	a := &answer{body: e.Body}
	if err := json.Unmarshal(e.Head, &a.Answer); err != nil {
		return err
	}
	a.Erased = a.Erased || e.Erased
	if s.answer == nil || !s.isOver() && a.Replays >= s.answer.Replays {
		s.answer = a
	}
	return nil
}

func (j *journal) add(s *step) {
	j.steps = append(j.steps, s)
	if s.Kind == wire.StepCancel {
		j.cancel = s
		return
	}
	if s.Answer != nil {
		s.answer = &answer{Answer: *s.Answer}
	}
	if s.isOfFunction() {
		s.answer.body = s.body
	}
	for _, name := range s.Names {
		j.byIdentity[s.place().identity(name)] = s
	}
	if s.Kind == wire.StepSubmit || s.Kind == wire.StepCall {
		j.byTicket[s.ID] = cmp.Or(j.byTicket[s.ID], s)
	}
	for _, number := range s.Follows {
		j.steps[number].hasFollower = true
	}
}

func (j *journal) findStanding() {
	for _, s := range slices.Backward(j.steps) {
		if s.Kind == wire.StepCall && s.hasFailed() && !s.isErased() && !s.stands {
			continue
		}
		for _, number := range s.Follows {
			j.steps[number].stands = true
		}
	}
}

// frontier returns the last step before any cancellation which a workflow may have to undo, or nil.
// It leaves out those that were added behind the others.
func (j *journal) frontier() *step {
	before := j.steps
	if j.cancel != nil {
		before = before[:j.cancel.number]
	}
	for _, s := range slices.Backward(before) {
		isWait := s.Kind == wire.StepSleep || s.Kind == wire.StepTicket || s.Kind == wire.StepAwait && !s.isOver()
		if !s.Added && !isWait && !s.hasFailed() {
			return s
		}
	}
	return nil
}

// find returns the step at a place, or nil.
func (j *journal) find(p place) *step {
	for _, name := range p.names {
		if s := j.byIdentity[p.identity(name)]; s != nil {
			return s
		}
	}
	return nil
}

// entryOf returns the entry of a step. md is that of its command, or nil.
func (j *journal) entryOf(s *step, md message.Metadata) driver.JournalEntry {
	return newEntry(j.name, 2*s.number, wire.Marshal(&s.Step), s.body, md)
}

func answerEntry(journal string, step int, a *answer, md message.Metadata) driver.JournalEntry {
	return newEntry(journal, 2*step+1, wire.Marshal(&a.Answer), a.body, md)
}

func newEntry(journal string, number int, head, body []byte, md message.Metadata) driver.JournalEntry {
	e := driver.JournalEntry{Journal: journal, Number: number, Head: head, Body: body}
	if entries := wire.IndexEntries(md); entries[0] != wire.Unread {
		e.Indexes = entries
	}
	return e
}

// open returns what the body of an entry has.
func (w *Workflows) open(body []byte) (reply wire.Reply, err error) {
	if len(body) == 0 {
		return reply, nil
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return reply, fmt.Errorf("a step cannot be read: %w", err)
	}
	return w.Box.DecryptReply(reply)
}

// seal is the inverse of open.
func (w *Workflows) seal(reply wire.Reply) (body []byte, err error) {
	if w.Box.Cipher != nil {
		reply, err = w.Box.EncryptReply(reply)
	}
	return wire.Marshal(&reply), err
}

package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Listed is as async.StepInfo describes it.
type Listed struct {
	Name, Kind, State, ID, Error string
	Result                       []byte
	Encrypted                    bool
	Started, Due, Ended          time.Time
	// Command is the name of its command or its signal, if it has one.
	Command string
	place   place
}

// IsNamedIn reports whether the error of a workflow that has diverged is about the step.
func (l Listed) IsNamedIn(text string) bool {
	_, rest, found := strings.Cut(text, fmt.Sprint("the step ", l.place))
	return found && !strings.HasPrefix(rest, " (number ")
}

// List returns the steps of a workflow of this service or another, in the order in which they were recorded.
func (w *Workflows) List(ctx context.Context, service, id string) (list []Listed, err error) {
	name, hasEnded, err := w.findJournal(ctx, service, id)
	if err != nil || name == "" {
		return nil, err
	}
	j := newJournal(name)
	if err := j.load(ctx, w.store()); err != nil {
		return nil, err
	}
	for _, s := range j.steps {
		if s.Kind == wire.StepCancel {
			continue
		}
		listed := w.listed(j, s)
		if hasEnded && listed.State == wire.Waiting {
			if err := w.addOutcome(ctx, service, &listed); err != nil {
				return nil, err
			}
		}
		list = append(list, listed)
	}
	return list, nil
}

// findJournal looks where a command goes, in that order, and so misses none.
func (w *Workflows) findJournal(ctx context.Context, service, id string) (name string, hasEnded bool, err error) {
	rows, err := driver.Find(ctx, w.store(), id)
	for _, row := range rows {
		if wire.IsTopicOf(service, row.Topic) && !row.Erased {
			return row.Journal(), false, nil
		}
	}
	var ended []driver.Ended
	if err == nil && id != "" {
		last := driver.Place{Due: math.MaxInt64}
		ended, err = w.store().ListEnded(ctx, driver.HistoryFilter{Service: service, ID: id}, last, false, 1)
	}
	switch {
	case err != nil:
		return "", false, err
	case len(ended) == 0:
		return "", false, fmt.Errorf("%w: the store has no such workflow, or the history no longer has it",
			outcomes.ErrNotFound)
	}
	return ended[0].Journal, true, nil
}

func (w *Workflows) listed(j *journal, s *step) Listed {
	l := Listed{Name: s.Names[0], Kind: s.Kind, State: wire.Waiting, ID: s.ID, Started: s.Started, Due: s.Until}
	l.place = s.place()
	switch s.Kind {
	case wire.StepSend, wire.StepSubmit, wire.StepCall, wire.StepAwait:
		l.Command = slices.Concat(s.Commands, s.Names)[0]
	}
	switch {
	case s.isErased():
		l.State = wire.CancelledState
		l.Error = driver.ErrErased.Error()
	case s.isOver():
		l.State = s.answer.State
		l.Ended = s.answer.Ended
		l.ID = cmp.Or(s.ID, s.answer.ID)
		l.Error = s.answer.Refusal
		w.addReply(&l, s.answer.body)
	case s.Until.IsZero():
	case j.cancel != nil && s.number < j.cancel.number && s.place().is(j.cancel.place()):
		l.State = wire.CancelledState
		l.Ended = j.cancel.Started
	case s.Kind == wire.StepSleep && !w.Transport.Now().Before(s.Until):
		l.State = wire.Succeeded
		l.Ended = s.Until
	}
	return l
}

func (w *Workflows) addReply(l *Listed, body []byte) {
	reply, err := w.open(body)
	l.Encrypted = err != nil
	if reply.Error != nil {
		l.Error = redact.Text(reply.Error.Text)
	} else {
		l.Result = reply.Result
	}
}

// addOutcome tells of a step that its workflow has left open, by the command's ticket if that has one.
func (w *Workflows) addOutcome(ctx context.Context, service string, l *Listed) error {
	if l.Kind != wire.StepSubmit {
		l.State = wire.CancelledState
		return nil
	}
	// It was queued, which is all that is known without its ticket.
	l.State = wire.Queued
	o, err := w.Outcomes.LookUp(ctx, service, l.ID)
	if err != nil {
		if errors.Is(err, outcomes.ErrNotFound) {
			return nil
		}
		return err
	}
	l.State = o.State
	l.Ended = o.Finished
	w.addReply(l, wire.Marshal(&o.Reply))
	return nil
}

package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file finds single commands.

const (
	// maxFollowed bounds the commands of a change whose ends one page shows.
	maxFollowed = 10
	// maxStepResult bounds the result of each step.
	maxStepResult = 2 << 10
)

var errUnknownNumber = fmt.Errorf("%w among the commands that wait or run, the dead letters or the history. "+
	"A command that has finished is known until its entry there expires; "+
	"a broker does not tell of the commands that it holds", async.ErrNotFound)

// lookUp finds a command by what the store has of it, and by its dead letter. Nothing of it is redacted yet.
func (h *handler) lookUp(ctx context.Context, id string) (report.Story, error) {
	story, err := h.inspect.Track(ctx, id)
	if !errors.Is(err, async.ErrNotFound) && story.State != wire.Dead {
		return story, err
	}
	found, failure := h.inspect.DeadLetters(ctx).Get(ctx, id)
	switch {
	case found != nil:
		l := h.letterOf(*found)
		return report.Story{
			Reason: l.Reason, Stack: l.Stack, Holds: l.Holds,
			Status: report.Status{
				ID: l.ID, Command: l.Command, State: wire.Dead, Queue: l.QueueName, Batch: l.Batch,
				Arguments: l.Arguments, Keys: l.Keys, Error: l.Error, Attempts: l.Attempts, Trail: l.Trail,
				Progress: story.Progress, SentAt: l.SentAt, StartedAt: story.StartedAt, FinishedAt: l.DiedAt,
			},
		}, nil
	case err == nil:
		// Its dead letter has been deleted, or cannot be read now.
		return story, nil
	}
	return report.Story{}, cmp.Or(failure, errUnknownNumber)
}

func (h *handler) track(r *http.Request) (report.Story, error) {
	id := parameter(r, "id")
	if id == "" {
		return report.Story{}, badRequest("give a tracking number as id")
	}
	story, err := h.lookUp(r.Context(), id)
	if err == nil {
		err = h.inspect.Relate(r.Context(), &story)
	}
	return h.showStory(story), err
}

// subject returns the command that a question is about, or nil if it has just gone.
func (h *handler) subject(ctx context.Context, id string) *report.Status {
	story, err := h.lookUp(ctx, id)
	if err != nil {
		return nil
	}
	return new(h.listed(story.Status))
}

// follow gives a command that cannot be found only its tracking number.
func (h *handler) follow(r *http.Request) (list report.Commands, _ error) {
	ids := r.URL.Query()["id"]
	if len(ids) == 0 || len(ids) > maxFollowed {
		return list, badRequest(fmt.Sprint("give id between 1 and ", maxFollowed, " times"))
	}
	for _, id := range ids {
		story, err := h.lookUp(r.Context(), id)
		if err != nil && !errors.Is(err, async.ErrNotFound) {
			return list, err
		}
		story.ID = id
		list.Commands = append(list.Commands, h.listed(story.Status))
	}
	return list, nil
}

// searched is what a person has typed, or else a key just as it is.
func searched(r *http.Request) string { return cmp.Or(parameter(r, "q"), parameter(r, "key")) }

// search spares itself the keys if it has found a tracking number or a batch's ID.
func (h *handler) search(r *http.Request) (report.SearchPage, error) {
	ctx, text, cursor := r.Context(), searched(r), parameter(r, "cursor")
	page := report.SearchPage{Commands: []report.Status{}}
	if text == "" {
		return page, badRequest("give as q a tracking number, a batch's ID, or the value of an index or a key")
	}
	if cursor == "" {
		if story, err := h.lookUp(ctx, text); err == nil {
			page.Commands = append(page.Commands, story.Status)
		} else if !errors.Is(err, async.ErrNotFound) {
			return page, err
		}
	}
	var err error
	if h.inspect.Summary().Stored {
		err = h.searchStore(ctx, &page, text, cursor)
	}
	h.showAll(page.Commands)
	return page, err
}

func (h *handler) searchStore(ctx context.Context, page *report.SearchPage, text, cursor string) error {
	batches, err := h.inspect.Batches(ctx, text, "")
	if err != nil {
		return err
	}
	if len(batches.Batches) > 0 && cursor == "" {
		page.Batch = &batches.Batches[0]
	}
	found, err := h.inspect.Search(ctx, text, cursor, page.Batch == nil && len(page.Commands) == 0)
	page.Commands = append(page.Commands, found.Commands...)
	page.Next, page.Searching = found.Next, found.Searching
	return err
}

package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func (h *handler) backlog(r *http.Request) (page report.BacklogPage, err error) {
	f, err := h.filter(r)
	size, badLimit := limit(r)
	if err = cmp.Or(err, badLimit); err == nil {
		page, err = h.inspect.Backlog(r.Context(), f, parameter(r, "cursor"), size)
	}
	h.showAll(page.Commands)
	if err == nil && len(page.Commands) == 0 && page.Previous+page.Next == "" {
		err = h.checkCommand(f.Command)
	}
	return page, err
}

func (h *handler) signals(r *http.Request) (report.Commands, error) {
	found, err := h.inspect.Signals(r.Context())
	h.showAll(found.Commands)
	return found, err
}

func checkBacklogChange(c report.Change) error {
	if c.Filter == (report.Filter{}) || c.Name+c.Mode+c.Cause != "" {
		return misfit(`some of id, command, queue, state, index, key, batch and parent; the queue "*" selects all`)
	}
	return nil
}

// matchesNone returns the error, if that is one, for a change of the backlog that selects nothing.
func (h *handler) matchesNone(c report.Change) error {
	if c.ID != "" {
		return refusal{
			http.StatusNotFound,
			"no command with that number is waiting now; it may have started or finished",
		}
	}
	return h.checkCommand(c.Command)
}

func (h *handler) askAboutBacklog(format string) asker {
	return func(ctx context.Context, c report.Change, exact bool) (report.Answer, error) {
		if err := checkBacklogChange(c); err != nil {
			return report.Answer{}, err
		}
		selected, callbacks, err := h.inspect.CountBacklog(ctx, c.Filter, exact)
		answer := askedAbout(format, selected)
		switch {
		case err != nil || selected.AtLeast:
		case selected.N == 0:
			answer.Message, err = "No command would change.", h.matchesNone(c)
		case c.ID != "":
			answer.Subject = h.subject(ctx, c.ID)
		}
		if callbacks > 0 {
			answer.Message += fmt.Sprintf(" It leaves alone %s, since a callback tells of an end that has happened. "+
				"To reach those, filter by their command's name.", report.Plural(callbacks, "matching callback"))
		}
		return answer, err
	}
}

func (h *handler) cancel(ctx context.Context, c report.Change) (report.Answer, error) {
	if err := checkBacklogChange(c); err != nil {
		return report.Answer{}, err
	}
	n, err := h.bus.Backlog().Cancel(ctx, async.BacklogQuery{
		ID: c.ID, Command: c.Command, Queue: c.Queue, State: async.State(c.State),
		Index: c.Index, Key: c.Key, Parent: c.Parent, Batch: c.Batch,
	})
	if err == nil && n == 0 {
		err = h.matchesNone(c)
	}
	return counted("Cancelled %s.", n, "command"), err
}

func (h *handler) runNow(ctx context.Context, c report.Change) (report.Answer, error) {
	if err := checkBacklogChange(c); err != nil {
		return report.Answer{}, err
	}
	n, some, err := h.inspect.RunNow(ctx, c.Filter)
	answer := counted("Made %s due now.", n, "command")
	answer.Follow = some[:min(len(some), maxFollowed)]
	if err != nil || n > 0 {
		return answer, err
	}
	answer.Message = "Nothing has changed: each is due already, runs, or waits for something other than a time."
	selected, _, err := h.inspect.CountBacklog(ctx, c.Filter, false)
	if err == nil && selected == (report.Count{}) {
		answer.Message, err = "Nothing has changed, since no command matches.", h.matchesNone(c)
	}
	return answer, err
}

package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

func noDeadLetter(id string) error {
	return fmt.Errorf("the dead letter %q: %w; it may have been replayed or deleted",
		wire.Cut(id, wire.MaxID), async.ErrNotFound)
}

func (h *handler) deadLetters(r *http.Request) (page report.DeadPage, err error) {
	ctx := r.Context()
	if id := parameter(r, "id"); id != "" {
		letter, err := h.inspect.DeadLetters(ctx).Get(ctx, id)
		if letter == nil {
			return page, cmp.Or(err, noDeadLetter(id))
		}
		return report.DeadPage{Letters: []report.DeadLetter{h.showLetter(*letter)}}, nil
	}
	f, err := h.filter(r)
	size, badLimit := limit(r)
	if err = cmp.Or(err, badLimit); err != nil {
		return page, err
	}
	found, err := h.inspect.DeadLetters(ctx).
		List(ctx, observe.Query{Filter: f, Cursor: parameter(r, "cursor"), Limit: size})
	page = report.DeadPage{
		Letters:  []report.DeadLetter{},
		Previous: found.Previous,
		Next:     found.Next,
		Partial:  found.Partial,
	}
	for _, letter := range found.Letters {
		shown := h.showLetter(letter)
		shown.Arguments, shown.Cut = wire.Cut(shown.Arguments, maxListed), len(shown.Arguments) > maxListed
		page.Letters = append(page.Letters, shown)
	}
	return page, err
}

func (h *handler) causes(r *http.Request) (all report.Causes, err error) {
	f, err := h.filter(r)
	if err == nil {
		all, err = h.inspect.Causes(r.Context())
	}
	all.Causes = slices.DeleteFunc(all.Causes, func(c report.Cause) bool {
		return f.Command != "" && c.Command != f.Command || f.Cause != "" && c.ID != f.Cause
	})
	for i, c := range all.Causes {
		all.Causes[i] = h.showCause(c)
	}
	return all, err
}

func checkDeadChange(c report.Change) error {
	if (c.ID == "") == (c.Command+c.Cause == "") || c.Name+c.Mode+c.Queue+c.State+c.Index+c.Key+c.Batch+c.Parent != "" {
		return misfit("either id or command, or a cause")
	}
	return nil
}

// onDead counts or changes one dead letter, or those of a command or a cause.
func (h *handler) onDead(
	ctx context.Context, c report.Change, format string,
	do func(observe.DeadLetters, context.Context, report.Filter) (int, error),
) (report.Answer, error) {
	if err := checkDeadChange(c); err != nil {
		return report.Answer{}, err
	}
	n, err := do(h.inspect.DeadLetters(ctx), ctx, c.Filter)
	if err == nil && n == 0 && c.ID != "" {
		err = noDeadLetter(c.ID)
	} else if err == nil && n == 0 {
		err = h.checkCommand(c.Command)
	}
	return counted(format, n, "dead letter"), err
}

func (h *handler) askAboutDead(format string) asker {
	return func(ctx context.Context, c report.Change, exact bool) (report.Answer, error) {
		count := observe.DeadLetters.Count
		cause, isCounted := h.causeOf(ctx, c.Filter)
		if isCounted && !exact {
			// Counting a cause anew would read every letter.
			count = func(observe.DeadLetters, context.Context, report.Filter) (int, error) { return cause.Count, nil }
		}
		answer, err := h.onDead(ctx, c, format, count)
		if answer.Cause = cause; err == nil && c.ID != "" {
			answer.Subject = h.subject(ctx, c.ID)
		}
		return answer, err
	}
}

// causeOf returns the one that a filter selects, or nil if that is not known. isCounted says that its count is whole.
func (h *handler) causeOf(ctx context.Context, f report.Filter) (_ *report.Cause, isCounted bool) {
	if f.Cause == "" {
		return nil, false
	}
	// After an error, the letters are counted, which tells of that.
	all, err := h.inspect.Causes(ctx)
	for _, cause := range all.Causes {
		if cause.ID == f.Cause && cmp.Or(f.Command, cause.Command) == cause.Command {
			return new(h.showCause(cause)), err == nil && !all.Counting && !all.Partial
		}
	}
	return nil, false
}

func (h *handler) delete(ctx context.Context, c report.Change) (report.Answer, error) {
	return h.onDead(ctx, c, "Deleted %s.", observe.DeadLetters.Delete)
}

func (h *handler) replay(ctx context.Context, c report.Change) (report.Answer, error) {
	var follow []string
	if c.ID != "" {
		follow = []string{c.ID}
	} else if checkDeadChange(c) == nil && h.inspect.Summary().Stored {
		// The change itself tells of any error.
		first, _ := h.inspect.DeadLetters(ctx).List(ctx, observe.Query{Filter: c.Filter, Limit: maxFollowed})
		for _, letter := range first.Letters {
			follow = append(follow, letter.Message.UUID)
		}
	}
	answer, err := h.onDead(ctx, c, "Replayed %s.", observe.DeadLetters.Replay)
	if err == nil {
		answer.Follow = follow
	}
	return answer, err
}

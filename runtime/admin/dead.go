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

func (h *handler) deadLetter(ctx context.Context, id string) (_ report.DeadLetter, found bool, err error) {
	letter, err := h.inspect.DeadLetters(ctx).Get(ctx, id)
	if letter == nil {
		return report.DeadLetter{}, false, err
	}
	return h.present(*letter, h.inspect.Summary().Service), true, nil
}

func (h *handler) deadLetters(r *http.Request) (page report.DeadPage, err error) {
	ctx := r.Context()
	if id := parameter(r, "id"); id != "" {
		letter, found, err := h.deadLetter(ctx, id)
		if !found {
			return page, cmp.Or(err, noDeadLetter(id))
		}
		return report.DeadPage{Letters: []report.DeadLetter{letter}}, nil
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
	service := h.inspect.Summary().Service
	for _, letter := range found.Letters {
		shown := h.present(letter, service)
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
	return all, err
}

// onDead is a change of one dead letter, or of those of a command or a cause.
// ask has the verb, and ends in any warning.
func (h *handler) onDead(
	remove func(observe.DeadLetters, context.Context, report.Filter) (int, error), ask, done string,
) change {
	counting := func(count func(observe.DeadLetters, context.Context, report.Filter) (int, error), format string) step {
		return func(ctx context.Context, c report.Change) (report.Answer, error) {
			if (c.ID == "") == (c.Command+c.Cause == "") ||
				c.Name+c.Mode+c.Queue+c.State+c.Index+c.Key+c.Batch+c.Parent != "" {
				return report.Answer{}, misfit("either id or command, or a cause")
			}
			n, err := count(h.inspect.DeadLetters(ctx), ctx, c.Filter)
			if err == nil && n == 0 && c.ID != "" {
				err = noDeadLetter(c.ID)
			} else if err == nil && n == 0 {
				err = h.checkCommand(c.Command)
			}
			return report.Answer{Message: fmt.Sprintf(format, plural(n, "dead letter")), Count: &n}, err
		}
	}
	return change{do: counting(remove, done), ask: counting(observe.DeadLetters.Count, ask), back: "dead"}
}

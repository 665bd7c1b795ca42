package admin

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
)

// fieldTime is the layout of an input of the type datetime-local.
const fieldTime = "2006-01-02T15:04"

func (h *handler) history(r *http.Request) (page report.HistoryPage, err error) {
	f, badFilter := h.filter(r)
	size, badLimit := limit(r)
	since, badSince := timeParameter(r, "since")
	until, badUntil := timeParameter(r, "until")
	if err := cmp.Or(badFilter, badLimit, badSince, badUntil); err != nil {
		return page, err
	}
	q := observe.Query{Filter: f, Since: since, Until: until, Cursor: parameter(r, "cursor"), Limit: size}
	page, err = h.inspect.History(r.Context(), q)
	h.showAll(page.Commands)
	if err == nil && len(page.Commands) == 0 && page.Previous+page.Next == "" {
		err = h.checkCommand(f.Command)
	}
	return page, err
}

// timeParameter is zero if the query has none. A browser's field gives minutes and no zone, which is taken for UTC.
func timeParameter(r *http.Request, name string) (time.Time, error) {
	text := parameter(r, name)
	if text == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = time.Parse(fieldTime, text)
	}
	if err != nil {
		return t, badRequest("give " + name + " as an RFC 3339 time, such as 2026-11-03T09:00:00Z")
	}
	return t, nil
}

func (h *handler) resend(ctx context.Context, c report.Change) (report.Answer, error) {
	if c.ID == "" || c != (report.Change{Filter: report.Filter{ID: c.ID}}) {
		return report.Answer{}, misfit("id")
	}
	id, err := h.bus.History().Resend(ctx, strings.TrimSpace(c.ID))
	return report.Answer{Message: "Sent it again, as " + id + ".", ID: id}, err
}

func checkErasure(c report.Change) error {
	if c.Index == "" || c != (report.Change{Filter: report.Filter{Index: c.Index, Key: c.Key}}) {
		return misfit("index and key")
	}
	return nil
}

func (h *handler) erase(ctx context.Context, c report.Change) (report.Answer, error) {
	if err := checkErasure(c); err != nil {
		return report.Answer{}, err
	}
	n, err := h.bus.Erase(ctx, c.Index, c.Key)
	return counted("Erased %s.", n, "command"), err
}

func (h *handler) askAboutErasing(ctx context.Context, c report.Change, exact bool) (report.Answer, error) {
	if err := checkErasure(c); err != nil {
		return report.Answer{}, err
	}
	selected, err := h.inspect.CountErasable(ctx, c.Index, c.Key, exact)
	return askedAbout("Erase %s, with all that is kept of each? This cannot be undone.", selected), err
}

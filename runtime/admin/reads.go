package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/suggest"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxListed bounds the arguments of each dead letter in a list.
const maxListed = 8 << 10

func (h *handler) addReads() {
	addRead(h, "overview", h.overview)
	addRead(h, "dead", func(r *http.Request) (report.DeadPage, error) {
		page, err := h.deadLetters(r)
		if name := parameter(r, "command"); err == nil && name != "" && len(page.Letters) == 0 && !page.Partial && parameter(r, "cursor") == "" {
			err = h.checkCommand(name)
		}
		return page, err
	})
	addRead(h, "track", h.track)
	addRead(h, "health", func(r *http.Request) (report.Answer, error) {
		return report.Answer{Message: "ready"}, h.inspect.Ready(r.Context())
	})
}

func addRead[T any](h *handler, name string, read func(*http.Request) (T, error)) {
	h.routes[apiPrefix+name] = route{http.MethodGet, func(w http.ResponseWriter, r *http.Request, _ string) {
		if body, err := read(r); err != nil {
			writeError(w, err)
		} else {
			writeJSON(w, http.StatusOK, body)
		}
	}}
}

func parameter(r *http.Request, name string) string {
	return strings.TrimSpace(r.URL.Query().Get(name))
}

func (h *handler) overview(r *http.Request) (report.Overview, error) {
	o := h.inspect.Overview(r.Context())
	o.ReadOnly = h.ReadOnly
	return o, nil
}

func (h *handler) deadLetters(r *http.Request) (report.DeadPage, error) {
	if id := parameter(r, "id"); id != "" {
		letter, err := h.bus.DeadLetters().Get(r.Context(), id)
		if err != nil {
			return report.DeadPage{}, err
		}
		return report.DeadPage{Letters: []report.DeadLetter{h.present(letter)}}, nil
	}
	limit, err := strconv.Atoi(cmp.Or(parameter(r, "limit"), "0"))
	if err != nil {
		return report.DeadPage{}, badRequest("the limit is not a number")
	}
	found, err := h.bus.DeadLetters().List(r.Context(), async.DeadQuery{Command: parameter(r, "command"), Cursor: parameter(r, "cursor"), Limit: limit})
	page := report.DeadPage{Letters: []report.DeadLetter{}, Next: found.Next, Partial: found.Partial}
	for _, letter := range found.Letters {
		shown := h.present(letter)
		shown.Arguments, shown.Cut = wire.Cut(shown.Arguments, maxListed), len(shown.Arguments) > maxListed
		page.Letters = append(page.Letters, shown)
	}
	return page, err
}

// checkCommand is for a name that no dead letter has, so that a misspelling does not pass for good news.
func (h *handler) checkCommand(name string) error {
	known := slices.Sorted(slices.Values(h.inspect.Summary().Commands))
	name = wire.Cut(name, wire.MaxID)
	if len(known) == 0 || slices.Contains(known, strings.TrimSuffix(name, wire.OutcomeSuffix)) {
		return nil
	}
	return refusal{http.StatusNotFound, fmt.Sprintf("no dead letter and no known command has the name %q; did you mean %s?", name, suggest.Nearest(name, known))}
}

// track finds a submitted command by its record, and any other by its dead letter.
func (h *handler) track(r *http.Request) (report.Status, error) {
	id := parameter(r, "id")
	if id == "" {
		return report.Status{}, badRequest("give a tracking number as id")
	}
	status, err := h.inspect.Track(r.Context(), id)
	if !errors.Is(err, async.ErrNotFound) {
		status.Arguments, status.Result = h.redact(status.Command, []byte(status.Arguments)), h.redact(status.Command, []byte(status.Result))
		return status, err
	}
	found, err := h.bus.DeadLetters().Get(r.Context(), id)
	if errors.Is(err, async.ErrNotFound) {
		err = fmt.Errorf("%w: only dead letters are known, and commands sent with Submit until their outcome expires", async.ErrNotFound)
	}
	if err != nil {
		return report.Status{}, err
	}
	letter := h.present(found)
	return report.Status{
		ID: letter.ID, Command: letter.Command, State: wire.Dead, Arguments: letter.Arguments, Error: letter.Error,
		Attempts: letter.Attempts, SentAt: wire.Time(found.Metadata, wire.Sent), FinishedAt: letter.DiedAt,
	}, nil
}

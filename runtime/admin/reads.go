package admin

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxListed bounds the arguments of each command in a list.
const maxListed = 8 << 10

func (h *handler) addReads() {
	addRead(h, "overview", h.overview)
	addRead(h, "backlog", h.backlog)
	addRead(h, "history", h.history)
	addRead(h, "track", h.track)
	addRead(h, "follow", h.follow)
	addRead(h, "search", h.search)
	addRead(h, "signals", h.signals)
	addRead(h, "dead", func(r *http.Request) (report.DeadPage, error) {
		page, err := h.deadLetters(r)
		if err == nil && len(page.Letters) == 0 && !page.Partial && parameter(r, "cursor") == "" {
			f, _ := h.filter(r)
			err = h.checkCommand(f.Command)
		}
		return page, err
	})
	addRead(h, "dead/causes", h.causes)
	addRead(h, "flow", h.gates)
	addRead(h, "batches", h.batches)
	addRead(h, "schedules", h.schedules)
	addRead(h, "workers", h.processes)
	addRead(h, "activity", h.activity)
	addRead(h, "confirm", h.question(true))
	addRead(h, "health", func(r *http.Request) (report.Answer, error) {
		return report.Answer{Message: "ready"}, h.inspect.Ready(r.Context())
	})
}

func addRead[T any](h *handler, name string, read func(*http.Request) (T, error)) {
	h.routes[apiPrefix+name] = route{
		method: http.MethodGet,
		serve: func(w http.ResponseWriter, r *http.Request, _ string) {
			if body, err := read(r); err != nil {
				writeError(w, err)
			} else {
				writeJSON(w, http.StatusOK, body)
			}
		},
	}
}

// parameter trims what may have been pasted. A key is left as it is, since any text may be one.
func parameter(r *http.Request, name string) string {
	if name == "key" {
		return r.URL.Query().Get(name)
	}
	return strings.TrimSpace(r.URL.Query().Get(name))
}

// filter reads the query's, with the whole name of its command.
func (h *handler) filter(r *http.Request) (report.Filter, error) {
	f := report.FilterOf(func(key string) string { return parameter(r, key) })
	whole, err := h.wholeName(f.Command)
	if whole == f.Command {
		return f, nil
	}
	// A command that no worker knows any more may have just that name. It ends among the dead letters.
	exact, _ := h.inspect.DeadLetters(r.Context()).List(r.Context(),
		observe.Query{Filter: report.Filter{Command: f.Command}, Limit: 1})
	if len(exact.Letters) > 0 {
		return f, nil
	}
	f.Command = cmp.Or(whole, f.Command)
	return f, err
}

func limit(r *http.Request) (int, error) {
	n, err := strconv.Atoi(cmp.Or(parameter(r, "limit"), "0"))
	if err != nil {
		return 0, badRequest("the limit is not a number")
	}
	return n, nil
}

func (h *handler) overview(r *http.Request) (report.Overview, error) {
	o := h.inspect.Overview(r.Context())
	o.ReadOnly = h.ReadOnly
	return o, nil
}

func (h *handler) gates(r *http.Request) (report.Gates, error) {
	gates, err := h.inspect.Gates(r.Context())
	for _, list := range [][]report.Gate{gates.Held, gates.Busy} {
		for i := range list {
			list[i].First = h.listed(list[i].First)
		}
	}
	for i := range gates.Changed {
		// Without a command's arguments, there is no telling what Redact would make of a key.
		if changed := &gates.Changed[i]; h.Redact != nil && changed.Key != "" {
			changed.Key = hidden
		}
	}
	return gates, err
}

func (h *handler) batches(r *http.Request) (report.BatchPage, error) {
	page, err := h.inspect.Batches(r.Context(), parameter(r, "id"), parameter(r, "cursor"))
	if err == nil && parameter(r, "id") != "" && len(page.Batches) == 0 {
		err = refusal{http.StatusNotFound, "no batch has that ID, or it finished too long ago"}
	}
	return page, err
}

func (h *handler) schedules(r *http.Request) (report.SchedulePage, error) {
	found, err := h.bus.Schedules(r.Context(), parameter(r, "cursor"))
	page := report.SchedulePage{Schedules: []report.Schedule{}, Previous: found.Previous, Next: found.Next}
	for _, s := range found.Schedules {
		timer := report.Timer{
			Name:      s.Name,
			Schedule:  strings.TrimSpace(s.When.Cron + " " + s.When.Zone),
			Instances: max(1, s.When.Instances),
			State:     "running", Last: s.LastTick, Next: s.NextTick, Skipped: s.Skipped, Problem: s.Problem,
		}
		if s.When.Every > 0 {
			timer.Schedule = "every " + s.When.Every.String()
		}
		if s.Stopped {
			timer.State = "stopped"
		}
		page.Schedules = append(page.Schedules, report.Schedule{
			Timer:     timer,
			Command:   s.Command,
			Arguments: wire.Cut(h.showArguments(s.Command, string(s.Payload), s.Encrypted), maxListed),
		})
	}
	if err == nil && len(page.Schedules) > 0 {
		err = h.inspect.MarkUnserved(r.Context(), page.Schedules)
	}
	return page, err
}

func (h *handler) processes(r *http.Request) (report.Workers, error) {
	return h.inspect.Processes(r.Context())
}

func (h *handler) activity(r *http.Request) (period report.Period, err error) {
	span := cmp.Or(parameter(r, "span"), "day")
	if span != "day" && span != "hour" {
		return period, badRequest("the span is neither day nor hour")
	}
	f, err := h.filter(r)
	if err == nil {
		period, err = h.inspect.Activity(r.Context(), span == "day", f.Command)
	}
	if err == nil && len(period.Commands) == 0 {
		err = h.checkCommand(f.Command)
	}
	return period, err
}

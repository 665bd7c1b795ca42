package admin

import (
	"bytes"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
)

//go:embed assets pages
var files embed.FS

// maxCauses bounds the groups on the page of dead letters.
const maxCauses = 100

// maxWatched bounds the batches that a live page keeps in sight.
const maxWatched = 40

// view is what a page's template gets.
type view[T any] struct {
	frame
	Data T
}

// frame is what all pages have.
type frame struct {
	observe.Summary
	// Page names the template.
	Page     string
	ReadOnly bool
	Query    url.Values
	Filter   report.Filter
	Notice   notice
	Trouble  *trouble
	// once is the same in all of its forms, and in no other rendering's.
	once string
}

// elsewhere is the error of a page whose answer is another page.
type elsewhere struct{ link string }

func (e elsewhere) Error() string { return "see " + e.link }

// batchView is a page of batches, and the link that keeps its open ones in sight.
type batchView struct {
	report.BatchPage
	Watch string
}

// deadView is a page of dead letters, with their groups.
type deadView struct {
	report.DeadPage
	Groups report.Causes
}

func (h *handler) addPages() {
	addPage(h, "", "overview", h.overview)
	addPage(h, "backlog", "backlog", h.backlog)
	addPage(h, "dead", "dead", h.deadView)
	addPage(h, "flow", "flow", h.gates)
	addPage(h, "batches", "batches", h.batchView)
	addPage(h, "schedules", "schedules", h.schedules)
	addPage(h, "workers", "workers", h.processes)
	addPage(h, "activity", "activity", h.activity)
	addPage(h, "confirm", "confirm", h.question(false))
	addPage(h, "history", "history", h.history)
	addPage(h, "signals", "signals", h.signals)
	addPage(h, "follow", "follow", h.follow)
	addPage(h, "search", "search", h.searchView)
	addPage(h, "track", "track", func(r *http.Request) (report.Story, error) {
		if parameter(r, "id") == "" {
			return report.Story{}, elsewhere{"search"}
		}
		return h.track(r)
	})
	for name, kind := range map[string]string{
		"admin.css": "text/css",
		"admin.js":  "text/javascript",
		"icon.svg":  "image/svg+xml",
	} {
		// The file is embedded.
		data, _ := files.ReadFile("assets/" + name)
		h.routes[name] = route{method: http.MethodGet, serve: func(w http.ResponseWriter, _ *http.Request, _ string) {
			w.Header().Set("Content-Type", kind+"; charset=utf-8")
			_, _ = w.Write(data)
		}}
	}
}

func (h *handler) deadView(r *http.Request) (v deadView, err error) {
	v.DeadPage, err = h.deadLetters(r)
	if err == nil && len(v.Letters) > 0 && parameter(r, "id")+parameter(r, "batch")+parameter(r, "key") == "" &&
		v.Previous == "" {
		v.Groups, err = h.causes(r)
		v.Groups.Partial = v.Groups.Partial || len(v.Groups.Causes) > maxCauses
		v.Groups.Causes = v.Groups.Causes[:min(maxCauses, len(v.Groups.Causes))]
	}
	return v, err
}

func (h *handler) searchView(r *http.Request) (page report.SearchPage, err error) {
	text := searched(r)
	if text != "" {
		page, err = h.search(r)
	}
	switch {
	case page.Batch != nil && len(page.Commands) == 0:
		return page, elsewhere{linkTo("batches", url.Values{"id": {text}})}
	case len(page.Commands) == 1 && page.Commands[0].ID == text:
		return page, elsewhere{linkTo("track", url.Values{"id": {text}})}
	}
	return page, err
}

// batchView starts with the batches that were open in earlier readings of the page, in their places.
func (h *handler) batchView(r *http.Request) (v batchView, err error) {
	v.BatchPage, err = h.batches(r)
	query, rest := r.URL.Query(), v.Batches
	watched := strings.Fields(query.Get("watch"))
	v.Batches = nil
	for _, id := range watched[:min(len(watched), maxWatched)] {
		if at := slices.IndexFunc(rest, func(b report.Batch) bool { return b.ID == id }); at >= 0 {
			v.Batches = append(v.Batches, rest[at])
			rest = slices.Delete(rest, at, at+1)
		} else if err == nil {
			var one report.BatchPage
			one, err = h.inspect.Batches(r.Context(), id, "")
			v.Batches = append(v.Batches, one.Batches...)
		}
	}
	v.Batches = append(v.Batches, rest...)
	query.Set("watch", strings.Join(toWatch(v.Batches, watched), " "))
	v.Watch = linkTo("batches", query)
	return v, err
}

// toWatch returns the IDs of the open batches and of those watched so far, less the first finished ones if they are
// too many.
func toWatch(batches []report.Batch, watched []string) (ids []string) {
	batches = slices.DeleteFunc(slices.Clone(batches), func(b report.Batch) bool {
		return !b.FinishedAt.IsZero() && !slices.Contains(watched, b.ID)
	})
	excess := len(batches) - maxWatched
	for _, b := range batches {
		if excess > 0 && !b.FinishedAt.IsZero() {
			excess--
		} else {
			ids = append(ids, b.ID)
		}
	}
	return ids
}

func addPage[T any](h *handler, path, name string, read func(*http.Request) (T, error)) {
	page := template.Must(template.New("layout.html").Funcs(functions).
		ParseFS(files, "pages/layout.html", "pages/parts.html", "pages/"+name+".html"))
	h.routes[path] = route{
		method: http.MethodGet,
		isPage: true,
		serve: func(w http.ResponseWriter, r *http.Request, _ string) {
			began := time.Now()
			data, failure := read(r)
			if other, ok := errors.AsType[elsewhere](failure); ok {
				redirect(w, other.link)
				return
			}
			v := view[T]{
				frame{
					Summary:  h.inspect.Summary(),
					Page:     name,
					ReadOnly: h.ReadOnly,
					Query:    r.URL.Query(),
					Notice:   takeNotice(w, r),
					Trouble:  troubleOf(failure),
					once:     rand.Text(),
				},
				data,
			}
			v.Filter, _ = h.filter(r)
			if name == "confirm" {
				v.Filter = changeOf(v.Query.Get).Filter
			}
			v.Query.Set("back", h.pageOr(v.Query.Get("back"), h.changes[v.Query.Get("do")].back))
			var html bytes.Buffer
			if err := page.Execute(&html, v); err != nil {
				writeError(w, refusal{http.StatusInternalServerError, err.Error()})
				return
			}
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			w.Header().Set("Server-Timing", fmt.Sprint("page;dur=", time.Since(began).Milliseconds()))
			w.WriteHeader(statusOf(failure))
			_, _ = showDirections.WriteString(w, html.String())
		},
	}
}

// showDirections spells out the characters that would reorder the text around them. It is applied to
// a whole page, so that no template can forget it. Links and forms have their values percent-encoded.
var showDirections = strings.NewReplacer(
	"\u202a", `\u202a`, "\u202b", `\u202b`, "\u202c", `\u202c`, "\u202d", `\u202d`, "\u202e", `\u202e`,
	"\u2066", `\u2066`, "\u2067", `\u2067`, "\u2068", `\u2068`, "\u2069", `\u2069`,
)

// pageOr returns link if that is to one of our pages, and else otherwise.
func (h *handler) pageOr(link, otherwise string) string {
	name, query, _ := strings.Cut(link, "?")
	values, err := url.ParseQuery(query)
	if link == "" || err != nil || !h.routes[name].isPage {
		return otherwise
	}
	return linkTo(name, values)
}

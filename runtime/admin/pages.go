package admin

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
)

//go:embed assets pages
var files embed.FS

// maxCauses bounds the groups on the page of dead letters.
const maxCauses = 100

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
	addPage(h, "batches", "batches", h.batches)
	addPage(h, "schedules", "schedules", h.schedules)
	addPage(h, "workers", "workers", h.workers)
	addPage(h, "activity", "activity", h.activity)
	addPage(h, "confirm", "confirm", h.question)
	addPage(h, "track", "track", func(r *http.Request) (status report.Status, err error) {
		if parameter(r, "id") != "" {
			status, err = h.track(r)
		}
		return status, err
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
	if err == nil && len(v.Letters) > 0 && parameter(r, "id")+parameter(r, "cursor") == "" {
		v.Groups, err = h.causes(r)
		v.Groups.Partial = v.Groups.Partial || len(v.Groups.Causes) > maxCauses
		v.Groups.Causes = v.Groups.Causes[:min(maxCauses, len(v.Groups.Causes))]
	}
	return v, err
}

func addPage[T any](h *handler, path, name string, read func(*http.Request) (T, error)) {
	page := template.Must(template.New("layout.html").Funcs(functions).
		ParseFS(files, "pages/layout.html", "pages/parts.html", "pages/"+name+".html"))
	h.routes[path] = route{
		method: http.MethodGet,
		isPage: true,
		serve: func(w http.ResponseWriter, r *http.Request, _ string) {
			data, failure := read(r)
			v := view[T]{
				frame{
					Summary:  h.inspect.Summary(),
					Page:     name,
					ReadOnly: h.ReadOnly,
					Query:    r.URL.Query(),
					Notice:   takeNotice(w, r),
					Trouble:  troubleOf(failure),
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

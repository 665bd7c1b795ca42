package admin

import (
	"bytes"
	"embed"
	"encoding/json"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
)

//go:embed assets pages
var files embed.FS

// view is what a page's template gets.
type view[T any] struct {
	// Page names the template.
	Page     string
	Service  string
	Scopes   report.Scopes
	ReadOnly bool
	Request  *http.Request
	Data     T
	Err      error
}

// deadView is a page of dead letters, with the names to filter by.
type deadView struct {
	report.DeadPage
	Commands []string
}

func (h *handler) addPages() {
	addPage(h, "", "overview", h.overview)
	addPage(h, "dead", "dead", func(r *http.Request) (deadView, error) {
		page, err := h.deadLetters(r)
		names := h.inspect.Summary().Commands
		for _, letter := range page.Letters {
			names = append(names, letter.Command)
		}
		slices.Sort(names)
		return deadView{page, slices.Compact(names)}, err
	})
	addPage(h, "track", "track", func(r *http.Request) (status report.Status, err error) {
		if parameter(r, "id") != "" {
			status, err = h.track(r)
		}
		return status, err
	})
	for name, kind := range map[string]string{"admin.css": "text/css", "admin.js": "text/javascript", "icon.svg": "image/svg+xml"} {
		// The file is embedded.
		data, _ := files.ReadFile("assets/" + name)
		h.routes[name] = route{http.MethodGet, func(w http.ResponseWriter, _ *http.Request, _ string) {
			w.Header().Set("Content-Type", kind+"; charset=utf-8")
			_, _ = w.Write(data)
		}}
	}
}

func addPage[T any](h *handler, path, name string, read func(*http.Request) (T, error)) {
	page := template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "pages/layout.html", "pages/"+name+".html"))
	h.routes[path] = route{http.MethodGet, func(w http.ResponseWriter, r *http.Request, _ string) {
		summary := h.inspect.Summary()
		v := view[T]{Page: name, Service: summary.Service, Scopes: summary.Scopes, ReadOnly: h.ReadOnly, Request: r}
		v.Data, v.Err = read(r)
		var html bytes.Buffer
		if err := page.Execute(&html, v); err != nil {
			writeError(w, refusal{http.StatusInternalServerError, err.Error()})
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(statusOf(v.Err))
		_, _ = html.WriteTo(w)
	}}
}

var functions = template.FuncMap{
	"parameter": parameter,
	"plural":    plural,
	"chart":     newChart,
	"services":  byService,
	"relative":  func(t time.Time) string { return report.Relative(t, time.Now()) },
	"stamp":     func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"short":     func(c report.Command) string { return strings.TrimPrefix(c.Name, c.Service+".") },
	"action":    newAction,
	"indent": func(text string) string {
		var out bytes.Buffer
		// Indenting deep nesting would multiply its size.
		if len(text) > maxListed || json.Indent(&out, []byte(text), "", "  ") != nil || out.Len() > 4*maxListed {
			return text
		}
		return out.String()
	},
}

// service is a group of rows in the table of commands.
type service struct {
	Name       string
	Switchable bool
	Commands   []report.Command
}

func byService(commands []report.Command) (services []*service) {
	byName := map[string]*service{}
	for _, c := range commands {
		s := byName[c.Service]
		if s == nil {
			s = &service{Name: c.Service}
			byName[c.Service], services = s, append(services, s)
		}
		s.Commands, s.Switchable = append(s.Commands, c), s.Switchable || c.Mode != "" && s.Name != ""
	}
	slices.SortFunc(services, func(a, b *service) int { return strings.Compare(a.Name, b.Name) })
	return services
}

// action is a button that posts one key to a route of the API.
type action struct {
	Label, Route, Key, Value string
	// Mode and Confirm, a question to ask first, may be empty.
	Mode, Confirm string
}

func newAction(label, route, key, value string) action {
	return action{Label: label, Route: route, Key: key, Value: value}
}

// To sets the mode.
func (a action) To(mode string) action {
	a.Mode = mode
	return a
}

// Asking has the question confirmed first.
func (a action) Asking(question string) action {
	a.Confirm = question
	return a
}

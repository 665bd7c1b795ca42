package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"html/template"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has what the templates compute with.

var functions = template.FuncMap{
	"plural":       plural,
	"chart":        newChart,
	"clusterChart": clusterChart,
	"services":     byService,
	"rate":         report.Rate,
	"relative":     func(t time.Time) string { return report.Relative(t, time.Now()) },
	"later":        func(t time.Time) bool { return t.After(time.Now()) },
	"stamp":        func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"clock":        func(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" },
	"short":        func(c report.Command) string { return strings.TrimPrefix(c.Name, c.Service+".") },
	"start":        func(text string) string { return wire.Cut(text, 200) },
	"list":         func(texts ...string) []string { return texts },
	"outage": func(lines []string) trouble {
		return trouble{unanswered + " Some figures are missing.", strings.Join(lines, "\n")}
	},
	"warnings": func(o report.Overview) []string { return o.Problems[len(o.Outages):] },
	"sentence": sentence,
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

func byService(o report.Overview) (services []*service) {
	commands, _ := o.WidestCommands()
	byName := map[string]*service{}
	for _, c := range commands {
		s := byName[c.Service]
		if s == nil {
			s = &service{Name: c.Service}
			byName[c.Service], services = s, append(services, s)
		}
		s.Commands = append(s.Commands, c)
		s.Switchable = s.Switchable || c.Mode != "" && !c.AlwaysQueued && s.Name != ""
	}
	slices.SortFunc(services, func(a, b *service) int { return strings.Compare(a.Name, b.Name) })
	return services
}

func linkTo(page string, query url.Values) string {
	if len(query) == 0 {
		return page
	}
	return page + "?" + query.Encode()
}

// At links to this page of a list, at a cursor.
func (f frame) At(cursor string) string {
	query := f.Filter.Values()
	if cursor != "" {
		query.Set("cursor", cursor)
	}
	if f.Page == "overview" {
		return ""
	}
	return linkTo(f.Page, query)
}

// Filtered reports whether the list is narrowed.
func (f frame) Filtered() bool { return f.Filter != report.Filter{} }

// Knows reports whether a command or a queue has the name.
func (f frame) Knows(name string) bool {
	return slices.Contains(f.Commands, strings.TrimSuffix(name, wire.OutcomeSuffix)) || slices.Contains(f.Queues, name)
}

// Back links to the page that a question has come from.
func (f frame) Back() string { return "./" + f.Query.Get("back") }

// Confirmed is the action that this page asks about.
func (f frame) Confirmed() action {
	a := action{Label: "Yes, do it", Route: f.Query.Get("do"), Off: f.ReadOnly, values: maps.Clone(f.Query)}
	a.values.Del("do")
	return a
}

// Act returns a button that posts keys and their values to a route of the API, and comes back to this page.
// The page of one command may be gone by then, so there the change's own list follows.
func (f frame) Act(label, route string, pairs ...string) action {
	a := action{Label: label, Route: route, Off: f.ReadOnly, values: url.Values{}}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			a.values.Set(pair[0], pair[1])
			a.Subject = cmp.Or(a.Subject, pair[1])
		}
	}
	if back := f.At(f.Query.Get("cursor")); back != "" && f.Filter.ID == "" {
		a.values.Set("back", back)
	}
	return a
}

// ActOnAll is like Act, for all that the page's filter selects. It asks first.
func (f frame) ActOnAll(label, route string) action {
	a := f.Act(label, route).Asking()
	maps.Copy(a.values, f.Filter.Values())
	if !f.Filtered() {
		a.values.Set("queue", "*")
	}
	return a
}

// action is a button.
type action struct {
	Label, Route, Subject string
	// Asks leads to a question first. Off hides it.
	Asks, Off bool
	values    url.Values
}

// Asking has a question come first.
func (a action) Asking() action {
	a.Asks = true
	return a
}

// Destroys reports a change that cannot be undone.
func (a action) Destroys() bool { return a.Route == "dead/delete" || a.Route == "backlog/cancel" }

// Link is where the button leads.
func (a action) Link() string {
	if !a.Asks {
		return linkTo(apiPrefix+a.Route, a.values)
	}
	query := maps.Clone(a.values)
	query.Set("do", a.Route)
	return linkTo("confirm", query)
}

// timerRow is a timer on a page, which has the buttons.
type timerRow struct {
	report.Timer
	frame
	Command, Arguments string
}

// Marked returns the row of a marked timer.
func (f frame) Marked(t report.Timer) timerRow { return timerRow{Timer: t, frame: f} }

// Scheduled returns the row of a schedule.
func (f frame) Scheduled(s report.Schedule) timerRow {
	return timerRow{s.Timer, f, s.Command, s.Arguments}
}

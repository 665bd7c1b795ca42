package admin

import (
	"bytes"
	"encoding/json"
	"html/template"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has what the templates compute with.

var functions = template.FuncMap{
	"plural":       report.Plural,
	"hidden":       func(text string) bool { return text == hidden },
	"took":         func(from, to time.Time) string { return report.Elapsed(to.Sub(from)) },
	"question":     func(text string) []string { return strings.SplitAfterN(text, "? ", 2) },
	"positive":     func(n *int) bool { return n == nil || *n > 0 },
	"chart":        newChart,
	"clusterChart": clusterChart,
	"services":     byService,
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

func fragment(id string) string { return (&url.URL{Fragment: id}).String() }

// At links to this page of a list, at a cursor.
func (f frame) At(cursor string) string {
	query := f.Filter.Values()
	for _, name := range []string{"since", "until", "q"} {
		if value := f.Query.Get(name); value != "" {
			query.Set(name, value)
		}
	}
	if f.Page == "follow" {
		query["id"] = f.Query["id"]
	}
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

// list is some commands on a page, which has the buttons.
type list struct {
	frame
	Rows []report.Status
}

// List returns the table of some commands.
func (f frame) List(rows []report.Status) list { return list{f, rows} }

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

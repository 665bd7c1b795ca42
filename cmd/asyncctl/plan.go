package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/internal/adminclient"
	"github.com/asyncgen/asyncgen/internal/report"
)

// These flags go with every command, and those with the commands that name them.
const (
	general       = "url backend store queue dedicated json timeout"
	deadFiltering = "in command index key batch cause"
	paging        = "limit cursor"
	filtering     = "in command state index key batch parent"
)

// request is one call of the API, and how to show its answer.
type request struct {
	route string
	query url.Values
	// change makes it a POST, and asks has the user confirm that first.
	change *report.Change
	asks   bool
	// part is the key of the overview that -json prints, or empty for all.
	part string
	show func(*printer, json.RawMessage) error
}

// plan returns what the words ask for, or nil if they are no command, or one that a flag does not go with.
func (o *options) plan(words []string) func(context.Context) error {
	// is matches a pattern whose words have alternatives between bars, and an underscore for any.
	is := func(pattern string, flags ...string) bool {
		allowed := strings.Fields(general + " " + strings.Join(flags, " "))
		return !slices.ContainsFunc(o.given, func(name string) bool { return !slices.Contains(allowed, name) }) &&
			slices.EqualFunc(strings.Fields(pattern), words, func(want, word string) bool {
				return want == "_" && word != "" || want != "_" && slices.Contains(strings.Split(want, "|"), word)
			})
	}
	switch {
	case is("serve", "listen read-only"):
		return o.serve
	case is("send _ _", "asyncapi"):
		return func(ctx context.Context) error { return o.send(ctx, words[1], words[2]) }
	case is("migrate print", "from"):
		return o.printMigration
	case is("migrate apply"):
		return o.applyMigration
	}
	r := o.request(words, is)
	// A filter from a variable that is not set would widen the change.
	if r.route == "" || r.change != nil && len(o.filter.Values()) < o.countGiven(filtering+" cause") {
		return nil
	}
	return func(ctx context.Context) error {
		return o.withClient(ctx, func(ctx context.Context, client *adminclient.Client) error {
			return o.perform(ctx, client, r)
		})
	}
}

func (o *options) countGiven(flags string) int {
	return len(slices.DeleteFunc(strings.Fields(flags), func(name string) bool {
		return !slices.Contains(o.given, name)
	}))
}

func (o *options) request(words []string, is func(pattern string, flags ...string) bool) request {
	get := func(route string, show func(*printer, json.RawMessage) error, more ...string) request {
		query := o.filter.Values()
		for pair := range slices.Chunk(append(more, "cursor", o.cursor, "limit", strconv.Itoa(o.limit)), 2) {
			query.Set(pair[0], pair[1])
		}
		return request{route: route, query: query, show: show}
	}
	post := func(c report.Change) request {
		return request{route: words[0] + "/" + words[1], change: &c, show: as((*printer).answer)}
	}
	filtered := o.filter != report.Filter{}
	switch {
	case is("status"):
		return get("overview", as(overview("")))
	case is("queues|commands|timers"):
		return request{route: "overview", part: words[0], show: as(overview(words[0]))}
	case is("mode _ inline|queued|configured"):
		return request{
			route:  "mode",
			change: &report.Change{Name: words[1], Mode: words[2]},
			show:   as((*printer).answer),
		}
	case is("timers stop|start|fire _") || is("queues pause|resume _"):
		return post(report.Change{Name: words[2]})
	case is("backlog", filtering, paging) || is("backlog list", filtering, paging):
		return get("backlog", as((*printer).backlog))
	case is("backlog cancel|run _", "yes") || is("dead replay|delete _"):
		return post(report.Change{Filter: report.Filter{ID: words[2]}})
	case is("backlog cancel|run", filtering, "yes") && filtered:
		r := post(report.Change{Filter: o.filter})
		r.asks = !o.yes
		return r
	case is("search _", "cursor"):
		return get("search", as((*printer).search), "q", words[1])
	case is("signals"):
		return get("signals", as((*printer).signals))
	case is("limit _", "key at-once rate burst") && o.numbers != report.Numbers{},
		is("limit _", "key remove") && o.remove:
		change := &report.Change{Name: words[1], Filter: o.filter, Numbers: o.numbers}
		return request{route: "limits/set", change: change, show: as((*printer).answer)}
	case is("track _"):
		return get("track", as((*printer).story), "id", words[1])
	case is("history", filtering, paging, "since until"):
		return get("history", as((*printer).history), "since", exactly(o.since), "until", exactly(o.until))
	case is("history _"):
		return get("track", as((*printer).story), "id", words[1])
	case is("resend _"):
		change := &report.Change{Filter: report.Filter{ID: words[1]}}
		return request{route: "history/resend", change: change, show: as((*printer).answer)}
	case is("erase _ _", "yes"):
		change := &report.Change{Filter: report.Filter{Index: words[1], Key: words[2]}}
		return request{route: "history/erase", change: change, asks: !o.yes, show: as((*printer).answer)}
	case is("dead", deadFiltering, paging) || is("dead list", deadFiltering, paging):
		return get("dead", as((*printer).deadPage))
	case is("dead causes", "command"):
		return get("dead/causes", as((*printer).causes))
	case is("dead show _"):
		return get("dead", as((*printer).deadLetters), "id", words[2])
	case is("dead replay|delete", "command cause") && filtered:
		return post(report.Change{Filter: o.filter})
	case is("flow"):
		return get("flow", as((*printer).gates))
	case is("batches", "cursor") || is("batches _"):
		return get("batches", as((*printer).batches), "id", strings.Join(words[1:], ""))
	case is("schedules", "cursor"):
		return get("schedules", as((*printer).schedules))
	case is("processes|workers"):
		return get("workers", as((*printer).processes))
	case is("activity", "command") || is("activity hour|day", "command"):
		return get("activity", as((*printer).activity), "span", strings.Join(words[1:], ""))
	case is("health"):
		return get("health", as((*printer).answer))
	}
	return request{}
}

func (o *options) perform(ctx context.Context, client *adminclient.Client, r request) (err error) {
	var data json.RawMessage
	if r.asks {
		err = o.confirm(ctx, client, r)
	}
	if err == nil && r.change != nil {
		data, err = client.Post(ctx, r.route, *r.change)
	}
	if r.change == nil {
		data, err = read(ctx, client, r)
	}
	if err != nil {
		return err
	}
	p := newPrinter(o.stdout)
	if o.json {
		err = p.json(data, r.part)
	} else {
		err = r.show(p, data)
	}
	return errors.Join(err, p.Flush())
}

// read asks again for as long as dead letters are being grouped, or a search has yet to find anything.
func read(ctx context.Context, client *adminclient.Client, r request) (json.RawMessage, error) {
	for {
		var causes report.Causes
		var page report.BacklogPage
		data, err := client.Get(ctx, r.route, r.query)
		switch {
		case err != nil:
		case r.route == "dead/causes" && json.Unmarshal(data, &causes) == nil && causes.Counting:
			continue
		case slices.Contains([]string{"backlog", "history", "search"}, r.route) &&
			json.Unmarshal(data, &page) == nil && page.Searching && len(page.Commands) == 0:
			r.query.Set("cursor", page.Next)
			continue
		}
		return data, err
	}
}

// confirm tells how many commands a change would reach, and returns nil if the user then agrees.
func (o *options) confirm(ctx context.Context, client *adminclient.Client, r request) error {
	query := r.change.Values()
	query.Set("do", r.route)
	var question report.Answer
	data, err := client.Get(ctx, "confirm", query)
	if err = cmp.Or(err, json.Unmarshal(data, &question)); err != nil {
		return err
	}
	_, _ = fmt.Fprint(o.stderr, escape(question.Message), " [y/N] ")
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(o.stdin).ReadString('\n')
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-typed:
		if line == "y" || line == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed; answer y, or give -yes")
}

func as[T any](show func(*printer, T)) func(*printer, json.RawMessage) error {
	return func(p *printer, data json.RawMessage) error {
		var answer T
		err := json.Unmarshal(data, &answer)
		if err == nil {
			show(p, answer)
		}
		return err
	}
}

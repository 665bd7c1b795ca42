package backendtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/adminclient"
	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// This file has what the admin page asks of each store about single commands.

// found returns the command and the state of each result of a search, and the number of its pages.
func (r *Rig) found(client *adminclient.Client, text string) (all []string, pages int) {
	for page := (report.SearchPage{}); pages == 0 || page.Next != ""; pages++ {
		page = Read[report.SearchPage](r, client, "search", url.Values{"q": {text}, "cursor": {page.Next}})
		for _, s := range page.Commands {
			all = append(all, s.Command+" "+s.State)
		}
	}
	slices.Sort(all)
	return all, pages
}

func oneSearchFindsCommandsInEveryState(r *Rig) {
	ctx, later := r.Context(), async.With(r.Context(), async.After(time.Hour))
	bus := r.CustomerWorker(async.Config{}, func(_ context.Context, _, _ string, n int) error {
		if n < 0 {
			return async.Permanent(errors.New("bad"))
		}
		return nil
	})
	customers, client := testjobs.NewCustomersProducer(bus), r.Admin(bus)
	r.Must(errors.Join(
		customers.Mail(ctx, "4711", "", 0), customers.Mail(ctx, "4711", "", -1), customers.Mail(later, "4711", "", 0),
		customers.Book(ctx, "4711", "4711", 0), customers.Book(ctx, "other", "4711", 0),
		customers.Book(later, "other", "4711", 0), customers.Mail(ctx, "47110", "4711", 0),
		async.Send(ctx, bus, testjobs.CustomersBillCommand{Customer: "other", N: 4711}),
	))
	r.History(bus, async.HistoryQuery{}, 6)
	want := []string{
		"bill succeeded", "book queued", "book succeeded", "book succeeded",
		"mail dead", "mail queued", "mail succeeded",
	}
	if got, pages := r.found(client, " 4711\t"); !slices.Equal(got, want) || pages != 1 {
		r.Errorf("it finds %q in %d pages", got, pages)
	}
	many := slices.Repeat([]testjobs.CustomersMailCommand{{Customer: "many"}}, 60)
	batch, err := bus.Batch(ctx, nil, func(ctx context.Context) error {
		return errors.Join(async.SendAll(ctx, bus, many[:50], async.After(time.Hour)), async.SendAll(ctx, bus, many))
	})
	r.Must(err)
	r.History(bus, async.HistoryQuery{Batch: batch}, 60)
	if got, pages := r.found(client, "many"); len(got) != 110 || pages != 3 {
		r.Errorf("it finds %d in %d pages", len(got), pages)
	}
	r.Must(customers.Mail(later, batch, "", 0))
	page := Read[report.SearchPage](r, client, "search", url.Values{"q": {batch}})
	if page.Batch.Pending != 50 || len(page.Commands) != 1 {
		r.Errorf("the batch's ID gives %+v", page)
	}
	if got, _ := r.found(client, "\x00\xff"); got != nil {
		r.Errorf("it finds %q", got)
	}
}

// A page of one stops after 800 entries.
func aSearchOfTheHistoryInStepsMissesNothing(r *Rig) {
	bus := r.CustomerWorker(async.Config{}, func(context.Context, string, string, int) error { return nil })
	var books []testjobs.CustomersBookCommand
	for n := range 1700 {
		books = append(books, testjobs.CustomersBookCommand{Note: fmt.Sprint(n)})
	}
	books[0].Note, books[1699].Note = "wanted", "wanted"
	r.Must(async.SendAll(r.Context(), bus, books))
	r.expectNoRows(bus)
	found, searches := 0, 0
	query := url.Values{"command": {"book"}, "key": {"wanted"}, "limit": {"1"}}
	for page := (report.HistoryPage{Next: "first"}); page.Next != ""; query.Set("cursor", page.Next) {
		page = Read[report.HistoryPage](r, r.Admin(bus), "history", query)
		if found += len(page.Commands); page.Searching {
			searches++
		}
	}
	if found != 2 || searches == 0 {
		r.Errorf("it finds %d, and has stopped %d times", found, searches)
	}
}

func aWorkflowsStoryHasItsStepsAndSignals(r *Rig) {
	ctx, l := r.Context(), new(trail)
	s := r.ShopWorker(async.Config{}, func(ctx context.Context, s *Shop, key string, n int) error {
		_, err := s.Charge(ctx, key, n)
		return cmp.Or(err, async.Sleep(ctx, "nap", time.Hour))
	}, l.task(nil))
	ticket, client := r.Launch(s, "a", 7), r.Admin(s.Bus)
	r.Must(errors.Join(s.Packed(ctx, "a", "early"), s.Packed(ctx, "b", "stray")))
	var story report.Story
	r.Eventually("it sleeps, and the signals wait", func() bool {
		story = Read[report.Story](r, client, "track", url.Values{"id": {ticket.ID()}})
		signals := Read[report.Commands](r, client, "signals", nil).Commands
		return len(story.Steps) == 2 && len(story.Signals) > 0 && len(signals) == 2
	})
	charge, nap := story.Steps[0], story.Steps[1]
	if charge.Command != "charge" || charge.Result != "14" || nap.State != "waiting" || nap.DueAt.IsZero() ||
		len(story.Signals) != 1 || !strings.Contains(story.Signals[0].Arguments, "early") ||
		len(story.Children) != 1 || story.Children[0].ID != charge.ID || story.Children[0].Parent != ticket.ID() {
		r.Errorf("its story is %+v", story)
	}
}

func runNowCountsWhatItMovesAndACancelledCommandIsFound(r *Rig) {
	ctx, bus := r.Context(), r.Bus(async.Config{})
	flow, client := testjobs.NewFlowProducer(bus), r.Admin(bus)
	r.Must(errors.Join(flow.Limited(ctx, "a", 1), flow.Limited(async.With(ctx, async.After(time.Hour)), "a", 2)))
	post := func(route string, want int) (answer report.Answer) {
		data, err := client.Post(ctx, route, report.Change{Filter: report.Filter{Queue: "*"}})
		r.Must(errors.Join(err, json.Unmarshal(data, &answer)))
		if *answer.Count != want {
			r.Errorf("%s says %s", route, answer.Message)
		}
		return answer
	}
	moved := post("backlog/run", 1).Follow
	post("backlog/run", 0)
	post("backlog/cancel", 2)
	if story := Read[report.Story](r, client, "track", url.Values{"id": moved}); story.State != "cancelled" ||
		!strings.Contains(story.Arguments, `"n":2`) {
		r.Errorf("its story is %+v", story)
	}
}

func schedulesArePagedBothWays(r *Rig) {
	ctx, bus := r.Context(), r.Worker(async.Config{}, func(context.Context, int) error { return nil })
	for n := range 205 {
		r.Must(bus.Schedule(ctx, fmt.Sprintf("%03d", n), async.TimerConfig{Every: time.Hour}, testjobs.JobsDoCommand{}))
	}
	r.Must(bus.Unschedule(ctx, "150"))
	var page async.SchedulePage
	for i, first := range []string{"000", "100", "201", "100", "000"} {
		cursor := page.Next
		if i > 2 {
			cursor = page.Previous
		}
		var err error
		page, err = bus.Schedules(ctx, cursor)
		r.Must(err)
		if page.Schedules[0].Name != first || (page.Previous == "") != (first == "000") {
			r.Fatalf("page %d starts with %s, after %q", i, page.Schedules[0].Name, page.Previous)
		}
	}
}

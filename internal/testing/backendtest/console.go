package backendtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/adminclient"
	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// This file has what the admin page asks of each store.

// Admin returns a client of the bus's API.
func (r *Rig) Admin(bus *async.Bus) *adminclient.Client {
	page, err := admin.New(bus, admin.Config{Authorize: admin.Credentials("ops", "secret")})
	r.Must(err)
	return adminclient.Over(page, "secret")
}

// Read returns the answer of a route of the API.
func Read[T any](r *Rig, client *adminclient.Client, route string, query url.Values) (answer T) {
	r.Helper()
	data, err := client.Get(r.Context(), route, query)
	r.Must(errors.Join(err, json.Unmarshal(data, &answer)))
	return answer
}

// The commands are in three places: two queues, and the inbox of flow control.
func theBacklogIsPagedBothWays(r *Rig) {
	bus, later := r.Bus(async.Config{}), async.With(r.Context(), async.After(time.Hour))
	jobs, flow := testjobs.NewJobsProducer(bus), testjobs.NewFlowProducer(bus)
	for n := range 4 {
		r.Must(errors.Join(
			jobs.Do(later, n),
			jobs.Heavy(later, n),
			flow.Ordered(r.Context(), "key", n),
			flow.Limited(r.Context(), "key", n),
		))
	}
	list := func(cursor string) (ids []string, page async.BacklogPage) {
		page, err := bus.Backlog().List(r.Context(), async.BacklogQuery{Cursor: cursor, Limit: 3})
		r.Must(err)
		for _, e := range page.Entries {
			ids = append(ids, e.ID)
		}
		return ids, page
	}
	ids, page := list("")
	pages := [][]string{ids}
	for first := page; page.Next != ""; pages = append(pages, ids) {
		if ids, page = list(page.Next); first.Previous != "" || page.Previous == "" {
			r.Fatalf("page %d has the wrong Previous", len(pages))
		}
	}
	for i := len(pages) - 2; i >= 0; i-- {
		ids, page = list(page.Previous)
		next, _ := list(page.Next)
		if !slices.Equal(ids, pages[i]) || !slices.Equal(next, pages[i+1]) || (page.Previous == "") != (i == 0) {
			r.Fatalf("going back, page %d of %q is %q, before %q", i, pages, ids, next)
		}
	}
	client := r.Admin(bus)
	total := Read[report.BacklogPage](r, client, "backlog", url.Values{"limit": {"3"}}).Total
	if len(pages) != 6 || total.String() != "16" {
		r.Errorf("there are %d pages, and a total of %v", len(pages), total)
	}
	// Only those under flow control are due.
	r.Eventually("the main queue has an oldest wait", func() bool {
		queues := Read[report.Overview](r, client, "overview", nil).Queues
		oldest := queues[0].OldestSeconds
		return oldest == nil && r.brokered() ||
			oldest != nil && *oldest > 0 && *oldest < 600 && queues[1].Oldest() == "none"
	})
}

// A page of one stops after 800 commands, in a database.
// The matches are on both sides of that, in a queue and in the inbox of flow control.
func aSearchInStepsMissesNothing(r *Rig) {
	bus, wanted := r.Bus(async.Config{}), []int{799, 800, 1601}
	var plain, controlled []async.Command[struct{}]
	for n := range 1700 {
		if slices.Contains(wanted, n) {
			plain = append(plain, testjobs.JobsThriceCommand{N: n})
			controlled = append(controlled, testjobs.FlowLimitedCommand{Key: "a", N: n})
		} else {
			plain = append(plain, testjobs.JobsDoCommand{})
			controlled = append(controlled, testjobs.FlowLimitedCommand{Key: "b"})
		}
	}
	r.Must(async.SendAll(r.Context(), bus, append(plain, controlled...), async.After(time.Hour)))
	for _, f := range []report.Filter{{Command: "thrice"}, {Command: "limited", Key: "a"}} {
		if got := r.searchInSteps(bus, f); !slices.Equal(got, wanted) {
			r.Errorf("%+v finds %v", f, got)
		}
	}
}

// searchInSteps returns the numbers of the matches, and looks back from each page.
func (r *Rig) searchInSteps(bus *async.Bus, f report.Filter) (found []int) {
	client, query := r.Admin(bus), f.Values()
	at := func(cursor string) report.BacklogPage {
		query["cursor"], query["limit"] = []string{cursor}, []string{"1"}
		return Read[report.BacklogPage](r, client, "backlog", query)
	}
	for page := at(""); ; page = at(page.Next) {
		for _, c := range page.Commands {
			var arguments struct{ N int }
			r.Must(json.Unmarshal([]byte(c.Arguments), &arguments))
			found = append(found, arguments.N)
		}
		if page.Previous != "" {
			at(page.Previous)
		}
		if page.Next == "" {
			return found
		}
	}
}

func deadLettersAreGroupedByCause(r *Rig) {
	record, tries := Record(func(ctx context.Context, n int) error {
		if info, _ := async.InfoFrom(ctx); info.Command != "do" || n%3 > 0 {
			return async.Permanent(fmt.Errorf("order %d of c%[1]d@example.com: status 503", n))
		}
		return async.Permanent(errors.New("status 404"))
	})
	bus := r.Worker(async.Config{}, record)
	r.Must(errors.Join(async.SendAll(r.Context(), bus, Jobs(0, 30)), r.Producer().Heavy(r.Context(), 1)))
	r.AwaitDead(bus, 31)
	r.Must(bus.Close())
	for range 31 {
		Receive(r, tries)
	}
	client := r.Admin(r.Bus(async.Config{}))
	causes := func(query url.Values) (all report.Causes) {
		for all.Counting = true; all.Counting; {
			all = Read[report.Causes](r, client, "dead/causes", query)
		}
		return all
	}
	expect := func(want string) []report.Cause {
		r.Helper()
		all, got := causes(nil), ""
		for _, c := range all.Causes {
			got += fmt.Sprintf("%d %s %s; ", c.Count, c.Command, c.Error)
		}
		if got != want {
			r.Fatalf("the causes are %s", got)
		}
		return all.Causes
	}
	most := report.Filter{
		Cause: expect("20 do order … of …: status 503; 10 do status 404; 1 heavy order … of …: status 503; ")[0].ID,
	}
	query := most.Values()
	query.Set("limit", "15")
	query.Set("cursor", Read[report.DeadPage](r, client, "dead", query).Next)
	query.Set("do", "dead/replay")
	rest, asked := Read[report.DeadPage](r, client, "dead", query), Read[report.Answer](r, client, "confirm", query)
	if len(rest.Letters) != 5 || *asked.Count != 20 {
		r.Errorf("the second page has %d, and the question is %s", len(rest.Letters), asked.Message)
	}
	_, err := client.Post(r.Context(), "dead/replay", report.Change{Filter: most})
	r.Must(err)
	expect("10 do status 404; 1 heavy order … of …: status 503; ")
	bus = r.Worker(async.Config{}, record)
	for range 20 {
		if try := Receive(r, tries); try.N%3 == 0 {
			r.Errorf("job %d was replayed", try.N)
		}
	}
	r.AwaitDead(bus, 31)
	expect("20 do order … of …: status 503; 10 do status 404; 1 heavy order … of …: status 503; ")
	if r.brokered() {
		return
	}

	// Another producer may give all of its messages one ID.
	var duplicates []*message.Message
	for _, text := range []string{"keep", "keep", "drop"} {
		duplicates = append(duplicates, message.NewMessage("same", nil))
		duplicates[len(duplicates)-1].Metadata = message.Metadata{
			"async-command":     "note",
			"async-dead-reason": "permanent",
			"async-dead-error":  text,
		}
	}
	r.Must(r.Open(r).Publish(r.Queue+".dead", duplicates...))
	drop := causes(url.Values{"command": {"note"}}).Causes[1]
	_, err = client.Post(r.Context(), "dead/delete", report.Change{Filter: report.Filter{Cause: drop.ID}})
	r.Must(err)
	expect("20 do order … of …: status 503; 10 do status 404; 2 note keep; 1 heavy order … of …: status 503; ")
}

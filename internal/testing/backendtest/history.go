package backendtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// CustomerWorker returns a started bus that runs fn, which may be nil, for each command of a customer.
func (r *Rig) CustomerWorker(cfg async.Config, fn testjobs.Personal) *async.Bus {
	r.Helper()
	bus := r.customerBus(cfg, fn)
	r.Must(bus.Start(r.Context()))
	return bus
}

// customerBus has the routes, and is not started.
func (r *Rig) customerBus(cfg async.Config, fn testjobs.Personal) *async.Bus {
	r.Helper()
	if fn == nil {
		fn = func(context.Context, string, string, int) error { return nil }
	}
	bus := r.Bus(cfg)
	r.Must(testjobs.RegisterCustomers(bus, fn))
	return bus
}

// History waits until a query has n matches, and returns them.
func (r *Rig) History(bus *async.Bus, q async.HistoryQuery, n int) []async.HistoryEntry {
	r.Helper()
	r.Eventually(fmt.Sprintf("%+v has %d matches", q, n), func() bool {
		count, err := bus.History().Count(r.Context(), q)
		r.Must(err)
		if count > n {
			r.Fatalf("%+v has %d matches, want %d", q, count, n)
		}
		return count == n
	})
	q.Limit = 1000
	page, err := bus.History().List(r.Context(), q)
	r.Must(err)
	if len(page.Entries) != n {
		r.Fatalf("%+v counts %d, and lists %+v", q, n, page.Entries)
	}
	return page.Entries
}

// The numbers of the commands that endByNumber does not let succeed at once.
const (
	failsOnce = -1 - iota
	alwaysFails
	isRejected
)

// endByNumber has each error name the customer.
func endByNumber(ctx context.Context, customer, note string, n int) error {
	info, _ := async.InfoFrom(ctx)
	switch {
	case n == alwaysFails || n == failsOnce && info.Attempt == 1:
		return fmt.Errorf("try %d for %s", info.Attempt, customer)
	case n == isRejected:
		return &testjobs.NoteError{Note: note}
	}
	return nil
}

func errorsOf(failures []async.Failure) (texts []string) {
	for _, f := range failures {
		texts = append(texts, fmt.Sprint(f.Attempt, ": ", f.Error))
	}
	return texts
}

func numbersOf(entries []async.HistoryEntry) (numbers []int) {
	for _, e := range entries {
		var arguments struct{ N int }
		_ = json.Unmarshal(e.Payload, &arguments)
		numbers = append(numbers, arguments.N)
	}
	return numbers
}

func theHistoryTellsWhatHappened(r *Rig) {
	ctx := r.Context()
	var customers testjobs.Customers
	bus := r.customerBus(async.Config{}, func(ctx context.Context, customer, note string, n int) error {
		if note == "sends" {
			_, err := customers.Bill(ctx, "nested", "", 0)
			return errors.Join(err, customers.Mail(ctx, "child", "", 0))
		}
		return endByNumber(ctx, customer, note, n)
	})
	customers = testjobs.NewCustomersProducer(bus)
	r.Must(bus.Start(ctx))
	of := func(customer string) async.HistoryEntry {
		r.Helper()
		return r.History(bus, async.HistoryQuery{Index: "customer", Key: customer}, 1)[0]
	}

	r.Must(customers.Mail(ctx, "ann", "hello", failsOnce))
	e := of("ann")
	if e.Command != "mail" || e.Queue != async.MainQueue || e.State != async.StateSucceeded || e.Attempts != 2 ||
		string(e.Payload) != `{"customer":"ann","note":"hello","n":-1}` || e.Result != nil || e.Error != "" ||
		e.Indexes["customer"] != "ann" || !slices.Equal(errorsOf(e.Failures), []string{"1: try 1 for ann"}) ||
		!strings.HasSuffix(e.Failures[0].Worker, fmt.Sprint("/", os.Getpid())) || e.Failures[0].At.Before(e.SentAt) ||
		e.EndedAt.Before(e.SentAt) {
		r.Errorf("the retried command is %+v", e)
	}

	r.Must(async.Send(ctx, bus, testjobs.CustomersBillCommand{Customer: "bob", Note: "due", N: 7}))
	if e := of("bob"); e.Queue != "heavy" || string(e.Result) != `"bob due 7"` || e.Indexes["invoice"] != "7" {
		r.Errorf("the command with a result is %+v", e)
	}
	r.Must(customers.Mail(ctx, "cy", "", isRejected))
	if e := of("cy"); e.State != async.StateRejected || e.Error != "the note is refused" || e.Failures != nil {
		r.Errorf("the rejected command is %+v", e)
	}
	if _, err := customers.Bill(ctx, "di", "", alwaysFails); err == nil {
		r.Error("the call has not failed")
	}
	if e := of("di"); e.State != async.StateDead || !slices.Equal(errorsOf(e.Failures), []string{"1: try 1 for di"}) {
		r.Errorf("the call that has failed is %+v", e)
	}

	r.Must(customers.Mail(ctx, "eve", "", alwaysFails))
	dead := of("eve")
	letter, err := bus.DeadLetters().Get(ctx, dead.ID)
	r.Must(err)
	tries := []string{"1: try 1 for eve", "2: try 2 for eve", "3: try 3 for eve"}
	if dead.State != async.StateDead || !slices.Equal(errorsOf(dead.Failures), tries) ||
		!slices.Equal(errorsOf(letter.Failures), tries) {
		r.Errorf("the dead letter is %+v, and in the history %+v", letter, dead)
	}
	r.Must(bus.DeadLetters().Replay(ctx, dead.ID))
	r.Eventually("the replay has added its tries", func() bool {
		page, err := bus.History().List(ctx, async.HistoryQuery{ID: dead.ID})
		r.Must(err)
		return len(page.Entries) == 1 && slices.Equal(errorsOf(page.Entries[0].Failures), append(tries, tries...))
	})

	r.Must(customers.Mail(ctx, "fay", "sends", 0))
	parent := of("fay")
	r.History(bus, async.HistoryQuery{Parent: parent.ID}, 2)
	if parent.Parent != "" || of("child").Parent != parent.ID || of("nested").Parent != parent.ID {
		r.Errorf("%s has sent %+v and %+v", parent.ID, of("child"), of("nested"))
	}
}

func theHistoryIsSearched(r *Rig) {
	ctx, bus := r.Context(), r.CustomerWorker(async.Config{Workers: 1}, endByNumber)
	customers := testjobs.NewCustomersProducer(bus)
	for i, send := range []func() error{
		func() error { return customers.Mail(ctx, "ann", "", 1) },
		func() error { return customers.Mail(ctx, "ann & =\x00é", "", isRejected) },
		func() error { return async.Send(ctx, bus, testjobs.CustomersBillCommand{Customer: "ann", N: 3}) },
		func() error { return customers.Mail(ctx, "bob", "", alwaysFails) },
		func() error { return customers.Book(ctx, strings.Repeat("long", 1000), "room", 5) },
	} {
		r.Must(send())
		r.History(bus, async.HistoryQuery{}, i+1)
		time.Sleep(5 * time.Millisecond)
	}
	batch, err := bus.Batch(ctx, nil, func(ctx context.Context) error { return customers.Mail(ctx, "cy", "", 6) })
	r.Must(err)
	r.History(bus, async.HistoryQuery{Batch: batch}, 1)
	all := r.History(bus, async.HistoryQuery{Command: "mail"}, 4)
	second, dead := all[2], all[1]

	for q, want := range map[async.HistoryQuery][]int{
		{ID: second.ID}:                                        {isRejected},
		{ID: dead.ID}:                                          {alwaysFails},
		{ID: second.ID, Command: "bill"}:                       nil,
		{ID: "\xff\x00"}:                                       nil,
		{Command: "bill"}:                                      {3},
		{Command: "unknown"}:                                   nil,
		{Command: "book", Key: "room"}:                         {5},
		{Command: "book", Key: "hall"}:                         nil,
		{Queue: "heavy"}:                                       {3},
		{Queue: "heavy", Command: "mail"}:                      nil,
		{State: async.StateRejected}:                           {isRejected},
		{State: async.StateDead}:                               {alwaysFails},
		{State: async.StateCancelled}:                          nil,
		{Batch: batch}:                                         {6},
		{Batch: "\xff\x00"}:                                    nil,
		{Parent: "\xff\x00"}:                                   nil,
		{Index: "customer", Key: "ann"}:                        {3, 1},
		{Index: "customer", Key: "an"}:                         nil,
		{Index: "customer", Key: "bob"}:                        {alwaysFails},
		{Index: "customer", Key: "3"}:                          nil,
		{Index: "invoice", Key: "3"}:                           {3},
		{Index: "customer", Key: "ann & =\x00é"}:               {isRejected},
		{Index: "customer", Key: strings.Repeat("long", 1000)}: {5},
		{Index: "customer", Key: "ann", Command: "mail"}:       {1},
		{Index: "customer", Key: "ann", Since: second.EndedAt}: {3},
		{Since: second.EndedAt, Until: dead.EndedAt}:           {3, isRejected},
		{Command: "mail", Since: dead.EndedAt}:                 {6, alwaysFails},
		{Until: second.EndedAt}:                                {1},
		{Since: second.EndedAt, Until: second.EndedAt}:         nil,
		{Until: time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC)}:   nil,
	} {
		if got := numbersOf(r.History(bus, q, len(want))); !slices.Equal(got, want) {
			r.Errorf("%+v has %v, want %v", q, got, want)
		}
	}
}

// theHistoryIsPagedBothWays has many kinds of entry, and dead letters among them.
func theHistoryIsPagedBothWays(r *Rig) {
	const commands, each, limit = 20, 3, 7
	ctx, bus := r.Context(), r.Bus(async.Config{HoldTimeout: time.Millisecond})
	r.Must(testjobs.RegisterCustomers(bus, testjobs.Personal(endByNumber)))
	customers := testjobs.NewCustomersProducer(bus)
	// A cancelled command needs no route to end.
	for i := range commands * each {
		_, err := async.Submit(ctx, bus, named{fmt.Sprint("other", i%commands)}, async.After(time.Hour))
		r.Must(err)
	}
	r.Must(bus.Start(ctx))
	for n := range 10 {
		r.Must(errors.Join(customers.Mail(ctx, "ann", "", n), customers.Mail(ctx, "ann", "", alwaysFails)))
	}
	for i := range commands {
		r.counted(each)(bus.Backlog().Cancel(ctx, async.BacklogQuery{Command: fmt.Sprint("other", i)}))
	}

	for q, n := range map[async.HistoryQuery]int{{}: commands*each + 20, {Index: "customer", Key: "ann"}: 20} {
		want := r.History(bus, q, n)
		if !slices.IsSortedFunc(want, func(a, b async.HistoryEntry) int { return b.EndedAt.Compare(a.EndedAt) }) {
			r.Errorf("the latest end is not the first: %+v", want)
		}
		q.Limit = limit
		var page async.HistoryPage
		expect := func(cursor string, from int) {
			r.Helper()
			var err error
			q.Cursor = cursor
			page, err = bus.History().List(ctx, q)
			r.Must(err)
			isSame := func(a, b async.HistoryEntry) bool { return a.ID == b.ID }
			if !slices.EqualFunc(page.Entries, want[from:min(from+limit, n)], isSame) ||
				(page.Previous == "") != (from == 0) || (page.Next == "") != (from+limit >= n) {
				r.Fatalf("the page from %d of %d is %+v", from, n, page)
			}
		}
		for from := 0; from < n; from += limit {
			expect(page.Next, from)
		}
		for from := (n-1)/limit*limit - limit; from >= 0; from -= limit {
			expect(page.Previous, from)
		}
	}
}

// named is a command that no worker knows.
type named struct{ name string }

func (n named) AsyncSpec() async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: n.name}
}

func withTenants(cfg async.Config) async.Config {
	cfg.ContextValues = []async.ContextValue{{
		Name: "tenant",
		Get: func(ctx context.Context) (string, bool) {
			tenant, ok := ctx.Value(tenantKey{}).(string)
			return tenant, ok
		},
		Set: func(ctx context.Context, tenant string) context.Context {
			return context.WithValue(ctx, tenantKey{}, tenant)
		},
	}}
	return cfg
}

func resending(r *Rig) {
	ctx, runs := r.Context(), make(chan string, 10)
	// This process has neither the routes nor the context values.
	other := r.Bus(async.Config{})
	var worker *async.Bus
	worker = r.customerBus(withTenants(async.Config{}), func(ctx context.Context, customer, note string, _ int) error {
		if customer == "undoes" {
			_, err := worker.History().Resend(ctx, note)
			return cmp.Or[error](err, &testjobs.NoteError{})
		}
		info, _ := async.InfoFrom(ctx)
		runs <- fmt.Sprint(info.ID, " ", ctx.Value(tenantKey{}), " ", customer, " ", note)
		return nil
	})
	r.Must(worker.Start(ctx))
	first := testjobs.CustomersBookCommand{Customer: "ann", Note: "room"}
	r.Must(async.Send(context.WithValue(ctx, tenantKey{}, "acme"), worker, first, async.Dedupe("once")))
	Receive(r, runs)
	ofAnn := async.HistoryQuery{Index: "customer", Key: "ann"}
	id := r.History(worker, ofAnn, 1)[0].ID

	newID, err := other.History().Resend(ctx, id)
	r.Must(err)
	if got := Receive(r, runs); newID == id || got != newID+" acme ann room" {
		r.Errorf("%s was resent as %s, and ran as %s", id, newID, got)
	}
	if e := r.History(other, ofAnn, 2)[0]; e.ID != newID || e.ContextValues["tenant"] != "acme" {
		r.Errorf("the new command is %+v", e)
	}

	_, err = async.Call(ctx, worker, testjobs.CustomersPayCommand{Customer: "undoes", Note: id})
	if !errors.As(err, new(*testjobs.NoteError)) || len(r.Backlog(worker, async.BacklogQuery{Command: "book"})) > 0 {
		r.Errorf("the transaction has ended with %v, and its command was queued", err)
	}

	r.Must(async.Send(ctx, worker, testjobs.CustomersGreetCommand{Customer: "ann"}))
	forgotten, _, _ := strings.Cut(Receive(r, runs), " ")
	_, err = other.History().Resend(ctx, forgotten)
	if !errors.Is(err, async.ErrNotFound) || !strings.Contains(err.Error(), "its arguments were not kept") {
		r.Errorf("resending what was not kept: %v", err)
	}
}

func indexesSelectInEachList(r *Rig) {
	ctx, bus := r.Context(), r.customerBus(async.Config{}, endByNumber)
	customers, later := testjobs.NewCustomersProducer(bus), async.With(r.Context(), async.After(time.Hour))
	r.Must(bus.Start(ctx))
	for _, customer := range []string{"ann", "ann", "ann", "bob"} {
		r.Must(errors.Join(customers.Mail(ctx, customer, "", alwaysFails), customers.Mail(later, customer, "", 1)))
	}
	r.Must(async.Send(later, bus, testjobs.CustomersBillCommand{Customer: "ann", N: 9}))
	r.AwaitDead(bus, 4)

	waiting := async.BacklogQuery{Index: "customer", Key: "ann"}
	r.counted(4)(bus.Backlog().Count(ctx, waiting))
	bill := r.Backlog(bus, async.BacklogQuery{Index: "invoice", Key: "9"})
	if len(r.Backlog(bus, waiting)) != 4 || len(bill) != 1 || bill[0].Indexes["customer"] != "ann" {
		r.Errorf("the backlog has %+v, and the invoice %+v", r.Backlog(bus, waiting), bill)
	}

	list := func(cursor string) async.DeadPage {
		r.Helper()
		page, err := bus.DeadLetters().
			List(ctx, async.DeadQuery{Index: "customer", Key: "ann", Limit: 2, Cursor: cursor})
		r.Must(err)
		return page
	}
	first := list("")
	second := list(first.Next)
	if len(first.Letters) != 2 || len(second.Letters) != 1 || second.Next != "" ||
		second.Letters[0].Indexes["customer"] != "ann" || list(second.Previous).Letters[0].ID != first.Letters[0].ID {
		r.Errorf("the dead letters are %+v and %+v", first, second)
	}

	r.counted(4)(bus.Backlog().Cancel(ctx, waiting))
	r.History(bus, async.HistoryQuery{Index: "customer", Key: "ann", State: async.StateCancelled}, 4)
	r.counted(1)(bus.Backlog().Count(ctx, async.BacklogQuery{Index: "customer", Key: "bob"}))
}

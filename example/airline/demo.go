package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/example/airline/records"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// demo plays some customers and an operator, and tells what happens.
type demo struct {
	*airline
	out          *log.Logger
	site, flight string
	// held has the reservations that wait for their confirmation.
	held []progress
}

// playDemo does nothing on a restart that is to serve, so that the page shows what its operator has left.
func (a *airline) playDemo(ctx context.Context, site string, out *log.Logger, serves bool) error {
	played, err := records.Column[string](ctx, a.db, `SELECT id FROM flights WHERE id <> 'AG100' LIMIT 1`)
	if err != nil || len(played) > 0 && serves {
		return err
	}
	return a.demo(ctx, site, out, serves)
}

func (a *airline) demo(ctx context.Context, site string, out *log.Logger, serves bool) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	d := &demo{airline: a, out: out, site: site, flight: "AG" + rand.Text()[:4]}
	// The story needs what an operator may have switched, paused or stopped on this database.
	err := errors.Join(
		a.bus.SetMode(ctx, "*", async.Configured),
		a.bus.ResumeQueue(ctx, "*"),
		a.bus.StartTimer(ctx, "*"),
		addFlight(ctx, a.db, d.flight, 2),
	)
	if err != nil {
		return err
	}
	// Nor is it to wait behind the work of an earlier run.
	for _, command := range []string{"notices.Office.Offer", exportCommand} {
		if _, err := a.bus.Backlog().Cancel(ctx, async.BacklogQuery{Command: command}); err != nil {
			return err
		}
	}
	for i, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{
			"Three customers ask for the two seats of " + d.flight + ". For each, a workflow holds a seat, " +
				"charges the card, and awaits a confirmation.",
			d.reserve,
		},
		{"The second customer cancels. The workflow refunds the charge, and releases the seat.", d.cancel},
		{"The seat map is a plain call, on the same interface.", d.seats},
		{
			"The first customer confirms, which withdraws the reminder. " +
				"A timer finds the order, and transactions invoice, mail and close it.",
			d.confirm,
		},
		{"A mail that keeps failing ends as a dead letter, which can be replayed.", d.deadLetter},
		{"The switch makes the same call run inline, and then queued again.", d.flip},
		{
			"The flight is late, and the estimate changes twice. " +
				"With debounce=1s/flight, the passengers hear only of the last.",
			d.delay,
		},
		{
			"With order=member, miles are booked in order. A dead letter holds up its own member, and nobody else.",
			d.bookMiles,
		},
		{
			"One agency asks for a year of statements. With limit=2/agency, another still gets its turn at once.",
			d.shareWorkers,
		},
		{"A batch of offers goes out at rate=20/s, and a report follows the last of them.", d.offer},
		{"Each agency gets a schedule, in its own time zone.", d.schedule},
	} {
		out.Printf("\n%d. %s", i+1, step.title)
		if err := errors.Join(step.run(ctx), d.settle(ctx)); err != nil {
			return err
		}
	}
	if serves {
		return d.keepBusy(ctx)
	}
	return nil
}

func (d *demo) say(format string, args ...any) { d.out.Printf("   "+format, args...) }

// settle waits for the mails of a step and their retries, so that they show under its heading.
func (d *demo) settle(ctx context.Context) error {
	time.Sleep(300 * time.Millisecond) // for the reader
	_, err := d.await(ctx, async.BacklogQuery{Command: "mail.Mailer.Send"}, none)
	return err
}

func (d *demo) reserve(ctx context.Context) error {
	for n := 1; n <= 3; n++ {
		p, err := call[progress](ctx, http.MethodPost,
			fmt.Sprintf("%s/flights/%s/reservations?email=customer%d@example.com", d.site, d.flight, n))
		if err != nil {
			return err
		}
		d.say("customer %d: %s as %s", n, p.State, p.ID)
		outcome, err := d.awaitHold(ctx, p)
		if err != nil {
			return err
		}
		d.say("customer %d: %s", n, outcome)
	}
	return nil
}

// awaitHold waits until a reservation has ended, or awaits its confirmation.
func (d *demo) awaitHold(ctx context.Context, p progress) (outcome string, err error) {
	awaits := func(e async.BacklogEntry) bool { return strings.Contains(e.WaitsFor, "signal") }
	entries, err := d.await(ctx, async.BacklogQuery{ID: p.ID}, func(entries []async.BacklogEntry) bool {
		return none(entries) || awaits(entries[0])
	})
	if len(entries) > 0 {
		d.held = append(d.held, p)
		return "waits for " + entries[0].WaitsFor, err
	}
	if err == nil {
		p, err = poll(ctx, d.site+"/reservations/"+p.ID, finished)
	}
	return fmt.Sprint(p.State, ", ", p.Problem), err
}

func (d *demo) cancel(ctx context.Context) error {
	url := d.site + "/reservations/" + d.held[1].ID
	if _, err := call[string](ctx, http.MethodDelete, url); err != nil {
		return err
	}
	p, err := poll(ctx, url, finished)
	if err != nil {
		return err
	}
	d.say("customer 2: %s, after these steps:", p.State)
	steps, err := d.bus.Steps(ctx, p.ID)
	for _, step := range steps {
		d.say("  %s %s: %s", step.Kind, step.Name, step.State)
	}
	return err
}

func (d *demo) seats(ctx context.Context) error {
	taken, err := call[[]bool](ctx, http.MethodGet, d.site+"/flights/"+d.flight+"/seats")
	d.say("taken: %v", taken)
	return err
}

func (d *demo) confirm(ctx context.Context) error {
	order := d.held[0].Order
	if _, err := call[string](ctx, http.MethodPost, d.site+"/orders/"+order+"/confirmation"); err != nil {
		return err
	}
	p, err := poll(ctx, d.site+"/reservations/"+d.held[0].ID, finished)
	if err != nil {
		return err
	}
	d.say("customer 1: %s, seat %d", p.State, p.Seat)
	state, err := poll(ctx, d.site+"/orders/"+order, closed)
	if err != nil {
		return err
	}
	n, err := d.bus.Backlog().Count(ctx, async.BacklogQuery{Command: "notices.Office.Remind", Key: order})
	d.say("order %s: %s, with %d reminders left", order, state, n)
	return err
}

const fullMailbox = "customer4@full.example"

func (d *demo) deadLetter(ctx context.Context) error {
	before, err := d.bus.DeadLetters().Count(ctx, "")
	if err == nil {
		err = d.mailer.Send(ctx, fullMailbox, "Our summer flights")
	}
	count := before
	for ; err == nil && count == before; count, err = d.bus.DeadLetters().Count(ctx, "") {
		time.Sleep(50 * time.Millisecond)
	}
	d.say("dead letters: %d", count)
	return err
}

func (d *demo) flip(ctx context.Context) error {
	if err := d.bus.SetMode(ctx, "mail.Mailer", async.Inline); err != nil {
		return err
	}
	d.say("inline, Send returns the gateway's own error: %v", d.mailer.Send(ctx, fullMailbox, "Our winter flights"))
	if err := d.bus.SetMode(ctx, "mail.Mailer", async.Queued); err != nil {
		return err
	}
	d.say("queued, Send returns once the command is stored: %v",
		d.mailer.Send(ctx, "customer1@example.com", "Our winter flights"))
	return nil
}

// narrator is a log handler that puts the bus's failures into the story.
type narrator struct {
	slog.Handler
	events *log.Logger
}

func (n narrator) Handle(_ context.Context, r slog.Record) error {
	if strings.HasSuffix(r.Message, "cancelled") {
		// The story counts these.
		return nil
	}
	line := r.Message
	for a := range r.Attrs {
		if a.Key == "command" || a.Key == "attempt" || a.Key == "error" {
			line += fmt.Sprintf(" %s=%q", a.Key, a.Value)
		}
	}
	return n.events.Output(0, line)
}

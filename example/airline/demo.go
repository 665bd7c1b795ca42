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
	orders       []string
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
			"Three customers ask for the two seats of " + d.flight + ". Each gets a tracking number at once, " +
				"and a mail later.",
			d.reserve,
		},
		{"The seat map is a plain call, on the same interface.", d.seats},
		{
			"Two orders are paid, which withdraws their reminders. " +
				"A timer finds them, and transactions invoice, mail and close each.",
			d.pay,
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
		if p, err = poll(ctx, d.site+"/reservations/"+p.ID, finished); err != nil {
			return err
		}
		if p.Problem != "" {
			d.say("customer %d: %s, %s", n, p.State, p.Problem)
			continue
		}
		d.say("customer %d: %s, seat %d", n, p.State, p.Seat)
		d.orders = append(d.orders, p.Order)
	}
	return nil
}

func (d *demo) seats(ctx context.Context) error {
	taken, err := call[[]bool](ctx, http.MethodGet, d.site+"/flights/"+d.flight+"/seats")
	d.say("taken: %v", taken)
	return err
}

func (d *demo) pay(ctx context.Context) error {
	reminders := async.BacklogQuery{Command: "notices.Office.Remind"}
	for _, order := range d.orders {
		reminders.Key = order
		_, err := d.await(ctx, reminders, func(entries []async.BacklogEntry) bool { return len(entries) > 0 })
		if err != nil {
			return err
		}
	}
	for _, order := range d.orders {
		if _, err := call[string](ctx, http.MethodPost, d.site+"/orders/"+order+"/payment"); err != nil {
			return err
		}
	}
	for _, order := range d.orders {
		state, err := poll(ctx, d.site+"/orders/"+order, closed)
		if err != nil {
			return err
		}
		reminders.Key = order
		n, err := d.bus.Backlog().Count(ctx, reminders)
		if err != nil {
			return err
		}
		d.say("order %s: %s, with %d reminders left", order, state, n)
	}
	return nil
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

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/example/airline/agencies"
	"github.com/asyncgen/asyncgen/example/airline/notices"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// This file has the steps that show order, limits, batches and schedules.

const (
	bookCommand   = "loyalty.Miles.Book"
	exportCommand = "agencies.Statements.Export"
)

// await reads the backlog until it is as wanted.
func (d *demo) await(
	ctx context.Context, q async.BacklogQuery, wanted func([]async.BacklogEntry) bool,
) ([]async.BacklogEntry, error) {
	for ; ; time.Sleep(50 * time.Millisecond) {
		if page, err := d.bus.Backlog().List(ctx, q); err != nil || wanted(page.Entries) {
			return page.Entries, err
		}
	}
}

func none(entries []async.BacklogEntry) bool { return len(entries) == 0 }

func (d *demo) delay(ctx context.Context) error {
	for _, minutes := range []int{10, 25, 40} {
		if err := d.notices.Delay(ctx, d.flight, minutes); err != nil {
			return err
		}
		d.say("estimate: %d minutes", minutes)
	}
	_, err := d.await(ctx, async.BacklogQuery{Command: "notices.Office.Delay", Key: d.flight}, none)
	return err
}

func (d *demo) bookMiles(ctx context.Context) error {
	first, second := d.flight+"-1", d.flight+"-2"
	if err := errors.Join(
		d.miles.Book(ctx, second, "XX999", 800), d.miles.Book(ctx, second, d.flight, -800),
		d.miles.Book(ctx, first, d.flight, 500), d.miles.Book(ctx, first, d.flight, -300),
	); err != nil {
		return err
	}
	balance, err := d.miles.Balance(ctx, first)
	if err != nil {
		return err
	}
	d.say("member %s has %d miles", first, balance)
	held, err := d.await(ctx, async.BacklogQuery{Command: bookCommand, Key: second},
		func(entries []async.BacklogEntry) bool {
			return slices.ContainsFunc(entries, func(e async.BacklogEntry) bool {
				return strings.Contains(e.WaitsFor, "dead letter")
			})
		})
	for _, entry := range held {
		d.say("member %s has a command that waits for %s", second, entry.WaitsFor)
	}
	return err
}

func (d *demo) export(ctx context.Context, agency string, days int) error {
	var exports []agencies.StatementsExportCommand
	for day := range days {
		exports = append(exports, agencies.StatementsExportCommand{Agency: agency, DaysBack: day + 1})
	}
	return async.SendAll(ctx, d.bus, exports)
}

func (d *demo) shareWorkers(ctx context.Context) error {
	if err := d.export(ctx, "large-tours", 365); err != nil {
		return err
	}
	if _, err := async.Call(ctx, d.bus,
		agencies.StatementsExportCommand{Agency: "small-trips", DaysBack: 1}); err != nil {
		return err
	}
	n, err := d.bus.Backlog().Cancel(ctx, async.BacklogQuery{Command: exportCommand, Key: "large-tours"})
	d.say("small-trips has its statement; large-tours had %d to go, which are now cancelled", n)
	return err
}

// campaign mails so many customers, of whom a few have a full mailbox.
func (d *demo) campaign(ctx context.Context, name string, customers int) error {
	_, err := d.bus.Batch(ctx, notices.OfficeReportCommand{Campaign: name}, func(ctx context.Context) (err error) {
		for n := 1; n <= customers && err == nil; n++ {
			domain := "example.com"
			if n%10 == 0 && n <= 100 {
				domain = "full.example"
			}
			err = d.notices.Offer(ctx, fmt.Sprintf("customer%d@%s", n, domain))
		}
		return err
	})
	return err
}

func (d *demo) offer(ctx context.Context) error {
	err := d.campaign(ctx, "The spring offer", 15)
	for ; err == nil && !d.gateway.Reached(notices.Marketing); err = ctx.Err() {
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

func (d *demo) schedule(ctx context.Context) error {
	for agency, zone := range map[string]string{"large-tours": "America/New_York", "small-trips": "Asia/Tokyo"} {
		mornings := async.TimerConfig{Cron: "0 7 * * *", Zone: zone}
		err := d.bus.Schedule(ctx, "statement/"+agency, mornings,
			agencies.StatementsExportCommand{Agency: agency, DaysBack: 1})
		if err != nil {
			return err
		}
	}
	page, err := d.bus.Schedules(ctx, "")
	for _, s := range page.Schedules {
		d.say("%s: %s in %s, next at %s", s.Name, s.When.Cron, s.When.Zone, s.NextTick.Format("15:04 MST"))
	}
	return err
}

// keepBusy queues a quarter of an hour's work, for the admin page to show.
func (d *demo) keepBusy(ctx context.Context) error {
	return errors.Join(
		d.campaign(ctx, "The summer offer", 18000),
		d.export(ctx, "large-tours", 1800),
		d.export(ctx, "small-trips", 30),
	)
}

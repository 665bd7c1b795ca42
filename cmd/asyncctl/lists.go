package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
)

// This file prints the lists that need a store.

// heading prints that of a table with n rows, or else says that there are none.
func (p *printer) heading(n int, none string, columns ...string) {
	if n == 0 {
		columns = []string{none}
	}
	p.row(columns...)
}

func keys(byKind map[string]string) string {
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		parts = append(parts, kind+"="+byKind[kind])
	}
	return strings.Join(parts, " ")
}

func (p *printer) backlog(page report.BacklogPage) {
	p.heading(len(page.Commands), "No such commands are waiting or running.", "ID", "COMMAND", "QUEUE", "STATE",
		"ATTEMPTS", "DUE", "ARGUMENTS", "WAITS FOR")
	for _, s := range page.Commands {
		p.row(s.ID, s.Command, s.Queue, s.State, strconv.Itoa(s.Attempts), cmp.Or(stamp(s.DueAt), "-"),
			brief(s.Arguments), cmp.Or(s.WaitsFor, "-"))
	}
	if len(page.Commands) > 0 {
		p.row(page.Total.String() + " in all.")
	}
	if page.Partial {
		p.row("What the broker holds cannot be listed.")
	}
	p.around(page.Previous, page.Next)
}

func (p *printer) history(page report.HistoryPage) {
	p.heading(len(page.Commands), "No such commands have ended.", "ID", "COMMAND", "STATE", "ENDED", "ATTEMPTS",
		"ARGUMENTS", "LAST ERROR")
	for _, s := range page.Commands {
		if s.Error == "" && len(s.Failures) > 0 {
			s.Error = s.Failures[len(s.Failures)-1].Error
		}
		p.row(s.ID, s.Command, s.State, stamp(s.FinishedAt), strconv.Itoa(s.Attempts), brief(s.Arguments),
			cmp.Or(brief(s.Error), "-"))
	}
	p.around(page.Previous, page.Next)
}

// around tells how to get the pages beside one.
func (p *printer) around(previous, next string) {
	if previous != "" {
		p.row("For those before: add -cursor " + previous)
	}
	p.more(next)
}

func (p *printer) trail(t report.Trail) {
	p.field("Indexes", keys(t.Indexes))
	p.field("Parent", t.Parent)
	for _, f := range t.Failures {
		p.field(fmt.Sprint("Failed try ", f.Attempt), fmt.Sprintf("%s on %s: %s", stamp(f.At), f.Worker, f.Error))
	}
}

func (p *printer) causes(all report.Causes) {
	p.heading(len(all.Causes), "No dead letters.", "CAUSE", "LETTERS", "COMMAND", "REASON", "LAST", "ERROR")
	for _, c := range all.Causes {
		p.row(c.ID, strconv.Itoa(c.Count), c.Command, c.Reason, cmp.Or(stamp(c.Last), "-"), brief(c.Error))
	}
	if all.Partial {
		p.row("Some dead letters are in none of these groups.")
	}
}

func (p *printer) gates(all report.Gates) {
	p.heading(len(all.Held), "No sequence is held.", "HELD BY THE DEAD LETTER", "COMMAND", "KEY", "WAITING", "SINCE",
		"ERROR")
	for _, g := range all.Held {
		p.row(g.First.ID, g.First.Command, g.First.Keys["order"], g.Waiting.String(), stamp(g.First.FinishedAt),
			brief(g.First.Error))
	}
	p.row()
	p.heading(len(all.Busy), "No limit is busy.", "BUSY", "COMMAND", "KEYS", "RUNNING", "WAITING", "FIRST")
	for _, g := range all.Busy {
		running := "-"
		if g.Limit > 0 {
			running = fmt.Sprint(g.Running, " of ", g.Limit)
		}
		p.row(g.Kind, g.First.Command, cmp.Or(keys(g.First.Keys), "-"), running, g.Waiting.String(), g.First.ID)
	}
	if all.Partial {
		p.row("There are more than these.")
	}
	p.row()
	p.heading(len(all.Changed), "No limit is changed.", "CHANGED", "KEY", "SET TO")
	for _, c := range all.Changed {
		p.row(c.Name, cmp.Or(c.Key, "(all)"), c.Words())
	}
}

func numbers(values ...int) (cells []string) {
	for _, n := range values {
		cells = append(cells, strconv.Itoa(n))
	}
	return cells
}

func (p *printer) batches(page report.BatchPage) {
	p.heading(len(page.Batches), "No batches.", "BATCH", "BEGUN", "FINISHED", "THEN", "TOTAL", "PENDING", "SUCCEEDED",
		"REJECTED", "DEAD", "CANCELLED", "EXPIRED")
	for _, b := range page.Batches {
		p.row(append([]string{b.ID, stamp(b.CreatedAt), cmp.Or(stamp(b.FinishedAt), "-"), cmp.Or(b.Then, "-")},
			numbers(b.Total, b.Pending, b.Succeeded, b.Rejected, b.Dead, b.Cancelled, b.Expired)...)...)
	}
	p.more(page.Next)
}

func (p *printer) schedules(page report.SchedulePage) {
	if len(page.Schedules) == 0 {
		p.row("No schedules.")
		return
	}
	var timers []report.Timer
	for _, s := range page.Schedules {
		s.Schedule += ", sends " + s.Command
		timers = append(timers, s.Timer)
	}
	p.timerRows(timers)
	p.around(page.Previous, page.Next)
}

func (p *printer) processes(all report.Workers) {
	p.heading(len(all.Workers), "No process consumes.", "HOST", "PID", "QUEUES", "BUSY", "STARTED", "LAST SEEN",
		"BUILD")
	for _, w := range all.Workers {
		busy := strconv.Itoa(w.Busy)
		if w.Silent {
			busy = "silent"
		}
		p.row(w.Host, strconv.Itoa(w.PID), strings.Join(w.Queues, ","), busy, stamp(w.StartedAt),
			stamp(w.LastSeen), w.Build)
	}
	for _, w := range all.Workers {
		for _, try := range w.Running {
			p.row(fmt.Sprintf("%s/%d runs %s %s, attempt %d, since %s",
				w.Host, w.PID, try.Command, try.ID, try.Attempt, stamp(try.StartedAt)))
		}
	}
}

func (p *printer) activity(period report.Period) {
	p.heading(len(period.Commands), "No command was sent or run.", "COMMAND", "FINISHED/S", "MEAN", "LONGEST", "SENT",
		"SUCCEEDED", "REJECTED", "FAILED TRIES", "DEAD")
	for _, c := range period.Commands {
		a := c.Total
		p.row(append([]string{c.Name, c.Rate(c.Recent.Finished()), a.Mean(), a.Longest()},
			numbers(a.Sent, a.Succeeded, a.Rejected, a.Failed, a.Dead)...)...)
	}
	if len(period.History) > 1 {
		p.row("This covers the whole cluster since " + stamp(period.History[0].From) + ".")
		p.row("The rate is that of the last " + period.Recent() + ".")
	}
}

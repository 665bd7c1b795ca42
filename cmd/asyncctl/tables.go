package main

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
)

// maxError bounds an error in a table, in characters.
const maxError = 80

func (p *printer) answer(a report.Answer) {
	p.row(a.Message)
	if len(a.Follow) > 0 {
		p.row("To see what comes of it: track " + a.Follow[0])
	}
}

// overview shows one part, or all if part is empty.
func overview(part string) func(*printer, report.Overview) {
	return func(p *printer, o report.Overview) {
		for _, problem := range o.Problems {
			p.row("Problem: " + problem)
		}
		if part == "" {
			p.row(fmt.Sprintf("%s, seen from %s. Backend: %s. Store: %s.",
				o.Service, o.Host, o.Backend, cmp.Or(o.Store, "none")))
		}
		for _, table := range []struct {
			name string
			show func(report.Overview)
		}{{"queues", p.queues}, {"commands", p.commands}, {"timers", p.timers}} {
			if part == "" {
				p.row()
			}
			if part == "" || part == table.name {
				table.show(o)
			}
		}
	}
}

func scope(of string) string {
	if of == report.Cluster {
		return "the whole cluster"
	}
	return "this process"
}

func (p *printer) queues(o report.Overview) {
	p.row("QUEUE", "TOPIC", "STATE", "WAITING", "READY", "RUNNING", "DELAYED", "DEAD", "OLDEST WAIT", "CONSUMED BY")
	for _, q := range o.Queues {
		state := "open"
		if q.Paused {
			state = "paused"
		}
		p.row(q.Name, q.Topic, state, q.Waiting.String(), q.Ready.String(), q.Running.String(), q.Delayed.String(),
			q.Dead.String(), q.Oldest(), q.ConsumedBy())
	}
	if o.Outbox != nil {
		p.row("(outbox)", "-", "-", o.Outbox.Waiting.String(), "-", "-", o.Outbox.Delayed.String(), "-", "-", "-")
	}
	p.row("Counts cover " + scope(o.Scopes.Queues) + ".")
}

func (p *printer) commands(o report.Overview) {
	if len(o.Commands) == 0 {
		p.row("No commands.")
		return
	}
	p.row("COMMAND", "MODE", "QUEUE", "SENT/S", "FINISHED/S", "FAILED/S", "MEAN", "LONGEST")
	commands, covered := o.WidestCommands()
	for _, c := range commands {
		mode := cmp.Or(c.Mode, "-")
		switch {
		case c.AlwaysQueued:
			mode = "queued (always, for flow control)"
		case mode == "inline" && c.Recent.StayedQueued > 0:
			mode += fmt.Sprintf(" (%d recent calls stayed queued)", c.Recent.StayedQueued)
		case c.Switched:
			mode += " (switched)"
		}
		p.row(c.Name, mode, c.Queue, c.Rate(c.Recent.Sent), c.Rate(c.Recent.Finished()), c.Rate(c.Recent.Failed),
			c.Recent.Mean(), c.Recent.Longest())
	}
	p.row("Modes cover " + scope(o.Scopes.Controls) + ". Figures cover the last minute in " + scope(covered) + ".")
}

func (p *printer) timers(o report.Overview) {
	if len(o.Timers) == 0 {
		p.row("No timers.")
		return
	}
	p.timerRows(o.Timers)
	p.row("Timers cover " + scope(o.Scopes.Controls) + ".")
}

func (p *printer) timerRows(timers []report.Timer) {
	p.row("TIMER", "STATE", "SCHEDULE", "INSTANCES", "LAST", "NEXT", "SKIPPED")
	for _, t := range timers {
		last, next, skipped := cmp.Or(stamp(t.Last), "-"), cmp.Or(stamp(t.Next), "-"), strconv.Itoa(t.Skipped)
		if t.State == "" {
			t.State, last, next, skipped = "unknown", "unknown", "unknown", "unknown"
		}
		p.row(t.Name, t.State, t.Schedule, strconv.Itoa(t.Instances), last, next, skipped)
	}
	for _, t := range timers {
		if t.Problem != "" {
			p.row("Problem with " + t.Name + ": " + t.Problem)
		}
	}
}

func (p *printer) deadPage(page report.DeadPage) {
	if len(page.Letters) == 0 {
		p.row("No dead letters.")
	} else {
		p.row("ID", "COMMAND", "REASON", "ATTEMPTS", "DIED", "ERROR")
	}
	for _, l := range page.Letters {
		p.row(l.ID, l.Command, l.Reason, strconv.Itoa(l.Attempts), stamp(l.DiedAt), brief(l.Error))
	}
	if page.Partial {
		p.row("The backend lists only some of its dead letters.")
	}
	p.around(page.Previous, page.Next)
}

func (p *printer) more(cursor string) {
	if cursor != "" {
		p.row("There are more: add -cursor " + cursor)
	}
}

func brief(text string) string {
	if runes := []rune(text); len(runes) > maxError {
		return string(runes[:maxError]) + "…"
	}
	return text
}

func (p *printer) deadLetters(page report.DeadPage) {
	for _, l := range page.Letters {
		p.row("ID", l.ID)
		p.row("Command", l.Command)
		p.row("Queue", cmp.Or(l.QueueName, l.Queue))
		p.row("Reason", l.Reason)
		p.row("Attempts", strconv.Itoa(l.Attempts))
		p.row("Replays", strconv.Itoa(l.Replays))
		p.field("Died", stamp(l.DiedAt))
		p.field("Arguments", l.Arguments)
		p.trail(l.Trail)
		p.field("Error", l.Error)
		p.field("Stack", l.Stack)
	}
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

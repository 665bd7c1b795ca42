package main

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/asyncgen/asyncgen/internal/report"
)

// This file prints one command, and lists of commands in any state.

func (p *printer) story(s report.Story) {
	p.row("ID", s.ID)
	p.row("Command", s.Command)
	p.row("State", s.State)
	p.field("Reason", s.Reason)
	p.field("Queue", s.Queue)
	p.field("Waits for", s.WaitsFor)
	p.field("Keys", keys(s.Keys))
	p.field("Batch", s.Batch)
	if s.Worker != nil {
		p.row("Runs on", fmt.Sprintf("%s, process %d", s.Worker.Host, s.Worker.PID))
	}
	if s.Progress != nil {
		p.row("Progress", s.Progress.String())
		p.field("Cursor", s.Progress.Cursor)
	}
	p.row("Attempts", strconv.Itoa(s.Attempts))
	p.field("Sent", stamp(s.SentAt))
	p.field("Due", stamp(s.DueAt))
	p.field("Started", stamp(s.StartedAt))
	p.field("Finished", stamp(s.FinishedAt))
	p.field("Arguments", s.Arguments)
	p.trail(s.Trail)
	p.field("Result", s.Result)
	p.field("Error", s.Error)
	p.steps(s)
	p.related("Signals that wait for it:", s.Signals)
	p.related("What it has sent:", s.Children)
	if s.MoreChildren && s.Attempts > 0 {
		p.row("For all that it has sent, give backlog and history -parent " + s.ID)
	}
}

func (p *printer) steps(s report.Story) {
	if len(s.Steps) == 0 {
		return
	}
	p.row()
	if s.EarlierSteps > 0 {
		p.row("It has " + report.Plural(s.EarlierSteps, "earlier step") + ".")
	}
	p.row("STEP", "KIND", "STATE", "STARTED", "DUE", "ID", "RESULT OR ERROR")
	for _, step := range s.Steps {
		if step.Diverged {
			step.State += ", diverged here"
		}
		p.row(step.Name, step.Kind, step.State, stamp(step.StartedAt), cmp.Or(stamp(step.DueAt), "-"),
			cmp.Or(step.ID, "-"), brief(cmp.Or(step.Error, step.Result, "-")))
	}
}

func (p *printer) related(title string, list []report.Status) {
	if len(list) > 0 {
		p.row()
		p.row(title)
		p.statuses(list, "")
	}
}

func (p *printer) statuses(list []report.Status, none string) {
	p.heading(len(list), none, "ID", "COMMAND", "STATE", "SENT", "ARGUMENTS", "WAITS FOR, OR HAS ENDED WITH")
	for _, s := range list {
		p.row(s.ID, s.Command, s.State, cmp.Or(stamp(s.SentAt), "-"), brief(s.Arguments),
			brief(cmp.Or(s.WaitsFor, s.Error, s.Result, "-")))
	}
}

func (p *printer) search(page report.SearchPage) {
	if page.Batch != nil {
		p.batches(report.BatchPage{Batches: []report.Batch{*page.Batch}})
	}
	if page.Batch == nil || len(page.Commands) > 0 {
		p.statuses(page.Commands, "Nothing was found.")
	}
	p.more(page.Next)
}

func (p *printer) signals(list report.Commands) {
	p.statuses(list.Commands, "No signal waits.")
	if list.Partial {
		p.row("There are more than these.")
	}
}

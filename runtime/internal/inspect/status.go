package inspect

import (
	"cmp"
	"slices"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/history"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file brings the entries of the lists into one form.

func statusesOf(page backlog.Page) []report.Status {
	list := []report.Status{}
	for _, e := range page.Entries {
		s := report.Status{
			ID: e.ID, Command: e.Command, Queue: e.Queue, State: e.State, Arguments: string(e.Payload), Keys: e.Keys,
			Error: e.LastError, Attempts: e.Attempts, WaitsFor: e.WaitsFor, Behind: e.Behind, Batch: e.Batch,
			SentAt: e.Sent, DueAt: e.Due, Steerable: !e.Cancelled, Trail: e.Trail, Progress: progressOf(e.Progress),
		}
		findProcess(&s, page.Workers)
		list = append(list, s)
	}
	return list
}

func endedStatuses(entries []history.Entry) []report.Status {
	list := []report.Status{}
	for _, e := range entries {
		list = append(list, report.Status{
			ID: e.ID, Command: e.Command, Queue: e.Queue, Batch: e.Batch, State: e.State, Attempts: e.Attempts,
			Arguments: string(e.Payload), Result: string(e.Result), Error: e.Error, Keys: e.Keys,
			SentAt: e.Sent, StartedAt: e.Started, FinishedAt: e.Ended, Trail: e.Trail, Progress: progressOf(e.Progress),
		})
	}
	return list
}

func (in *Inspector) statusIn(o *wire.Outcome) report.Status {
	isEncrypted := in.Box.DecryptOutcome(o) != nil
	if isEncrypted {
		o.Arguments = nil
	}
	// A cursor that cannot be decrypted is left out, as the arguments are.
	reached, _ := progress.Open(in.Box, o.Progress)
	s := report.Status{
		ID: o.ID, Command: o.Command, State: o.State, Arguments: string(o.Arguments), Attempts: o.Attempts,
		Steerable: !o.Final(), Trail: report.Trail{Encrypted: isEncrypted}, Progress: progressOf(reached),
		SentAt: o.Sent, DueAt: o.Due, StartedAt: o.Started, FinishedAt: o.Finished,
	}
	if s.State == wire.Succeeded {
		// Beside an error, a result is most often the zero value.
		s.Result = string(o.Result)
	}
	if o.Error != nil {
		s.Error = redact.Text(o.Error.Text)
	}
	return s
}

func progressOf(p progress.Progress) *report.Progress {
	if p == (progress.Progress{}) {
		return nil
	}
	return new(report.Progress(p))
}

// findProcess reports whether one says that it runs the command.
func findProcess(s *report.Status, processes []wire.Worker) bool {
	for _, p := range processes {
		at := slices.IndexFunc(p.Running, func(try wire.Try) bool { return try.ID == s.ID })
		if at >= 0 && cmp.Or(s.State, wire.Running) == wire.Running {
			try := p.Running[at]
			s.State = wire.Running
			s.Command = cmp.Or(s.Command, try.Command)
			s.Queue = try.Queue
			s.Attempts = try.Attempt
			s.StartedAt = try.Started
			s.Worker = new(processOf(p))
			return true
		}
	}
	return false
}

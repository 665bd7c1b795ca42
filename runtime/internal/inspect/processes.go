package inspect

import (
	"cmp"
	"context"
	"fmt"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file tells which processes consume, and what cannot run for want of one.

// processOf leaves out what it runs.
func processOf(w wire.Worker) report.Worker {
	return report.Worker{
		ID: w.ID, Host: w.Host, PID: w.PID, Build: w.Build, Queues: w.Queues, Workers: w.Workers, Busy: w.Busy,
		Silent: w.Silent, StartedAt: w.Started, LastSeen: w.Seen,
	}
}

// Processes lists those that consume, the oldest first.
func (in *Inspector) Processes(ctx context.Context) (report.Workers, error) {
	found, err := in.ListWorkers(ctx)
	all := report.Workers{Workers: []report.Worker{}}
	for _, w := range found {
		p := processOf(w)
		for _, try := range w.Running {
			p.Running = append(p.Running, report.Try{
				ID: try.ID, Command: try.Command, Queue: try.Queue, Attempt: try.Attempt, StartedAt: try.Started,
			})
		}
		all.Workers = append(all.Workers, p)
	}
	return all, err
}

// processes returns none without a store.
func (in *Inspector) processes(ctx context.Context) ([]wire.Worker, error) {
	if in.Transport.Store == nil {
		return nil, nil
	}
	return in.ListWorkers(ctx)
}

func consumersOf(queue string, processes []wire.Worker) *report.Consumers {
	c := new(report.Consumers)
	for _, p := range processes {
		if p.Consumes(queue) {
			c.Processes++
			c.Workers += p.Workers[queue]
		}
	}
	return c
}

// hindrance returns why the ticks of a queue cannot run, or "". refusal is why no command can be stored, or nil.
func (in *Inspector) hindrance(queue string, processes []wire.Worker, refusal error) string {
	switch workers, _ := in.Workers(queue); {
	case refusal != nil:
		return "it cannot tick while no command can be queued"
	case workers > 0 || consumersOf(queue, processes).Processes > 0:
		return ""
	case in.Transport.Store == nil:
		return "this process does not run it, and without a store it cannot tell of others"
	}
	return "no process consumes its queue, so it does not tick"
}

// MarkUnserved implements [observe.Inspector].
func (in *Inspector) MarkUnserved(ctx context.Context, schedules []report.Schedule) error {
	processes, err := in.processes(ctx)
	if err != nil {
		return err
	}
	list, refusal := in.Control.Catalogue(&in.Control.State().Value), in.checkServers(ctx)
	for i := range schedules {
		if s := &schedules[i]; s.State != "stopped" && s.Problem == "" {
			s.Problem = in.hindrance(cmp.Or(list[s.Command].Queue, wire.MainQueue), processes, refusal)
		}
	}
	return nil
}

// undecrypted returns the problem of a service that has commands which a process cannot decrypt.
func (in *Inspector) undecrypted(processes []wire.Worker) error {
	const problem = "commands wait that %s cannot decrypt (%s); give each process a Config.Cipher that has their key"
	if why := in.Box.Trouble(); why != "" {
		return fmt.Errorf(problem, "this process", why)
	}
	for _, p := range processes {
		if p.Undecrypted != "" {
			return fmt.Errorf(problem, fmt.Sprintf("the process %d on %s", p.PID, p.Host), p.Undecrypted)
		}
	}
	return nil
}

// Package inspect gathers what the admin page and telemetry show of a bus. It only reads.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/activity"
	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/control"
	"github.com/asyncgen/asyncgen/runtime/internal/deadletters"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/meter"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/schedules"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// timeout bounds each part of an overview, so that a page shows up when a server is down.
const timeout = 3 * time.Second

// Inspector implements [observe.Inspector].
type Inspector struct {
	Queue     string
	Transport *transport.Transport
	Control   *control.Control
	Timers    *schedules.Schedules
	Outcomes  *outcomes.Tracker
	Routes    *command.Table
	Meter     *meter.Meter
	Log       *slog.Logger
	// Stopped reports why the bus has stopped working, and Workers how many it has for a queue, and how many are busy.
	Stopped func() error
	Workers func(queue string) (all, busy int)
	// Stranded has an error for each queue that has commands and no worker, of those named and
	// those that this process sends to.
	Stranded func(ctx context.Context, queues []string) error
	// Orphans has an error for each command that has a schedule, and that no worker knows.
	Orphans func(ctx context.Context) error

	// Cluster is zero without a durable store.
	Cluster         activity.Log
	Census          *deadletters.Census
	OpenDeadLetters func(context.Context) deadletters.Letters
	Box             *encryption.Box
	// Workflows is nil without a store.
	Workflows *workflow.Workflows
	// These fail without a store.
	OpenService func(context.Context) (*listing.Service, error)
	OpenBacklog func(context.Context) (backlog.Backlog, error)
	ListBatches func(ctx context.Context, id, cursor string) (report.BatchPage, error)
	ListWorkers func(context.Context) ([]wire.Worker, error)
}

// Logger returns the bus's.
func (in *Inspector) Logger() *slog.Logger { return in.Log }

// Ready reports why the bus cannot do its work now.
func (in *Inspector) Ready(ctx context.Context) error {
	if err := in.Stopped(); err != nil {
		return err
	}
	return in.checkServers(ctx)
}

// checkServers reports why the backend or the store cannot take a command.
func (in *Inspector) checkServers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := in.Transport.CheckBackend(ctx); err != nil {
		return fmt.Errorf("the backend: %w", err)
	}
	_, err := in.Control.Read(ctx)
	if err == nil {
		err = in.Transport.CheckStore(ctx)
	}
	if err != nil {
		return fmt.Errorf("the store: %w", err)
	}
	return nil
}

// Summary asks no server.
func (in *Inspector) Summary() observe.Summary {
	scope := map[bool]string{false: report.Process, true: report.Cluster}
	list := in.Control.Catalogue(&in.Control.State().Value)
	return observe.Summary{
		Service: in.Queue,
		Scopes: report.Scopes{
			Queues:   scope[!in.Transport.Volatile],
			Controls: scope[in.Transport.Records.Driver().Durable],
			Activity: report.Process,
		},
		Commands:   slices.Sorted(maps.Keys(list)),
		Queues:     in.Control.Queues(&in.Control.State().Value),
		Indexes:    listing.IndexNames(list),
		HasSignals: len(signalNames(list)) > 0,
		Stored:     in.Transport.Store != nil,
	}
}

// Overview has all that can be had, and a problem for each part that cannot.
func (in *Inspector) Overview(ctx context.Context) report.Overview {
	o := report.Overview{
		Service:  in.Queue,
		Backend:  in.Transport.Backend.Name,
		Now:      in.Transport.Now().UTC(),
		Scopes:   in.Summary().Scopes,
		Problems: []string{},
	}
	o.Host, _ = os.Hostname()
	if store := in.Transport.Store; store != nil {
		o.Store = store.Driver().Name
	}
	// The check may wait for a commit, so it runs beside the reads.
	checked := make(chan error, 1)
	go func() { checked <- in.checkServers(ctx) }()
	storeCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	state, controlErr := in.Control.Read(storeCtx)
	list := in.Control.Catalogue(&state.Value)
	processes, processErr := in.processes(storeCtx)
	var timerErr, queueErr error
	o.Timers, timerErr = in.timers(storeCtx, list)
	o.Queues, o.Outbox, queueErr = in.Queues(ctx)
	o.Commands, o.History = in.commands(list, &state.Value)
	o.Switches = state.Value.Modes
	var stranded, clusterErr error
	if controlErr == nil && queueErr == nil {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		stranded = errors.Join(in.Stranded(ctx, in.Control.Queues(&state.Value)), in.Orphans(ctx))
		clusterErr = in.addCluster(ctx, &o)
	}
	refusal := <-checked
	for i, q := range o.Queues {
		if in.Transport.Store != nil && processErr == nil {
			o.Queues[i].Consumers = consumersOf(q.Name, processes)
		}
	}
	for i, timer := range o.Timers {
		if timer.State != "stopped" && processErr == nil {
			o.Timers[i].Problem = cmp.Or(in.hindrance(list[timer.Name].Queue, processes, refusal), timer.Problem)
		}
	}
	outage := errors.Join(cmp.Or(controlErr, timerErr, processErr, clusterErr), queueErr)
	o.Outages = lines(cmp.Or(outage, refusal))
	o.Problems = append(o.Problems, o.Outages...)
	o.Problems = append(o.Problems, lines(errors.Join(stranded, in.undecrypted(processes)))...)
	return o
}

func lines(err error) []string {
	if err == nil {
		return nil
	}
	return slices.Compact(strings.Split(redact.Error(err).Error(), "\n"))
}

func (in *Inspector) addCluster(ctx context.Context, o *report.Overview) error {
	if in.Cluster.Store == nil {
		return nil
	}
	hour, err := in.Cluster.Read(ctx, activity.Hour(), "")
	if err == nil {
		o.Cluster = &hour
	}
	return err
}

// Modes implements [observe.Inspector].
func (in *Inspector) Modes(name string) map[string]string {
	modes, switches := map[string]string{}, &in.Control.State().Value
	for command, l := range in.Control.Catalogue(switches) {
		if name != control.All && name != command && name != l.Service {
			continue
		}
		if modes[command], _ = in.Control.Mode(switches, command, l.Service); l.Flow {
			modes[command] = control.Queued
		}
	}
	return modes
}

func (in *Inspector) commands(list control.Catalogue, switches *wire.Control) ([]report.Command, []report.Sample) {
	byName, history := in.Meter.Read()
	for name, listing := range list {
		c := byName[name]
		c.Service, c.Queue, c.AlwaysQueued = listing.Service, listing.Queue, listing.Flow
		c.Mode, c.Switched = in.Control.Mode(switches, name, listing.Service)
		byName[name] = c
	}
	commands := make([]report.Command, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		c := byName[name]
		c.Name, c.Registered = name, in.Routes.Route(name) != nil
		commands = append(commands, c)
	}
	return commands, history
}

func (in *Inspector) timers(ctx context.Context, list control.Catalogue) (shown []report.Timer, failure error) {
	shown = []report.Timer{}
	for _, name := range list.Timers() {
		timer, err := in.Timers.Marked(name, list[name]).Report(ctx)
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("read the timer %s: %w", name, err))
		}
		shown = append(shown, timer)
	}
	return shown, failure
}

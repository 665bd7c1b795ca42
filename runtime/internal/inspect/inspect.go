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
	// Stopped reports why the bus has stopped working, and Workers how many it has for a queue.
	Stopped func() error
	Workers func(queue string) int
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
	return observe.Summary{
		Service: in.Queue,
		Scopes: report.Scopes{
			Queues:   scope[!in.Transport.Volatile],
			Controls: scope[in.Transport.Records.Driver().Durable],
			Activity: report.Process,
		},
		Commands: slices.Sorted(maps.Keys(in.Control.Catalogue(&in.Control.State().Value))),
		Queues:   in.Control.Queues(&in.Control.State().Value), Stored: in.Transport.Store != nil,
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
	storeCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	state, controlErr := in.Control.Read(storeCtx)
	list := in.Control.Catalogue(&state.Value)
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
		clusterErr = errors.Join(in.addCluster(ctx, &o), in.markUnserved(ctx, o.Timers, list))
	}
	if controlErr == nil {
		stranded = errors.Join(stranded, in.undecrypted(ctx))
	}
	o.Outages = lines(errors.Join(cmp.Or(controlErr, timerErr, clusterErr), queueErr))
	o.Problems = append(append(o.Problems, o.Outages...), lines(stranded)...)
	return o
}

// undecrypted returns the problem of a service that has commands which a worker cannot decrypt.
func (in *Inspector) undecrypted(ctx context.Context) error {
	const problem = "commands wait that %s cannot decrypt (%s); give each worker a Config.Cipher that has their key"
	if why := in.Box.Trouble(); why != "" {
		return fmt.Errorf(problem, "this process", why)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// Without a store there is no list, and other parts of an overview tell of an outage.
	workers, _ := in.ListWorkers(ctx)
	for _, w := range workers {
		if w.Undecrypted != "" {
			return fmt.Errorf(problem, fmt.Sprintf("the process %d on %s", w.PID, w.Host), w.Undecrypted)
		}
	}
	return nil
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

// markUnserved gives a problem to each timer that should run, and whose queue nobody consumes.
// Only such a worker sends its ticks.
func (in *Inspector) markUnserved(ctx context.Context, shown []report.Timer, list control.Catalogue) (err error) {
	var workers []wire.Worker
	problem := "this process does not run it, and without a store it cannot tell of others"
	if in.Transport.Store != nil && len(shown) > 0 {
		problem = "no worker consumes its queue, so it does not tick"
		if workers, err = in.ListWorkers(ctx); err != nil {
			return err
		}
	}
	for i, timer := range shown {
		queue := list[timer.Name].Queue
		if timer.State != "stopped" && in.Workers(queue) == 0 &&
			!slices.ContainsFunc(workers, func(w wire.Worker) bool { return slices.Contains(w.Queues, queue) }) {
			shown[i].Problem = problem
		}
	}
	return nil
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

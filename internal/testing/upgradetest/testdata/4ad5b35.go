package main

import (
	"context"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/mysql"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

const stuck = 4

func options() []backends.Option {
	return []backends.Option{
		backends.WithSQLite(sqlite.WithLease(lease)),
		backends.WithPostgres(postgres.WithLease(lease)),
		backends.WithMySQL(mysql.WithLease(lease)),
	}
}

func register(bus *async.Bus, fn testjobs.Func) error {
	keyed := testjobs.Keyed(func(ctx context.Context, _ string, n int) error { return fn(ctx, n) })
	return errors.Join(testjobs.RegisterJobs(bus, fn), testjobs.RegisterFlow(bus, keyed))
}

func sendNext(bus *async.Bus, n int) error {
	return async.Send(ctx, bus, testjobs.FlowOrderedCommand{Key: "a", N: n})
}

func sendBefore() {
	run(testjobs.FlowOrderedCommand{Key: "held", N: 20})
	await(func() bool { return of(bus.DeadLetters().Count(ctx, "")) == 2 })
	batch := of(bus.Batch(ctx, testjobs.JobsDoCommand{N: 32}, func(ctx context.Context) error {
		return errors.Join(
			async.Send(ctx, bus, testjobs.JobsDoCommand{N: 30}),
			async.Send(ctx, bus, testjobs.JobsHeavyCommand{N: 31}),
		)
	}))
	<-started
	await(func() bool { return of(bus.BatchProgress(ctx, batch)).Succeeded == 1 })
	note("batch", batch)
}

func sendStuck() {
	run(testjobs.FlowLimitedCommand{Key: "full", N: 23})
	run(testjobs.FlowLimitedCommand{Key: "full", N: 24})
	run(testjobs.FlowOrderedCommand{Key: "running", N: 34})
}

func sendAfter() {
	jobs := testjobs.NewFlowProducer(bus)
	cancelled := of(async.Submit(ctx, bus, testjobs.JobsDoCommand{N: 29}, async.After(time.Hour)))
	must(errors.Join(
		jobs.Ordered(ctx, "held", 21),
		jobs.Ordered(ctx, "held", 22),
		jobs.Limited(ctx, "full", 25),
		jobs.Limited(ctx, "full", 26),
		jobs.Newest(ctx, "edit", 27),
		jobs.Newest(ctx, "edit", 28),
		jobs.Ordered(ctx, "running", 35),
		cancelled.Cancel(ctx),
		bus.Schedule(ctx, "yearly", async.TimerConfig{Cron: "@yearly"}, testjobs.JobsDoCommand{N: 33}),
	))
	note("cancelled", cancelled.ID())
}

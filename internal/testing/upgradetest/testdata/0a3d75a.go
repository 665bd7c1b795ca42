package main

import (
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

const stuck = 1

func options() []backends.Option {
	return []backends.Option{
		backends.WithSQLite(sqlite.WithLease(lease)),
		backends.WithPostgres(postgres.WithLease(lease)),
	}
}

func register(bus *async.Bus, fn testjobs.Func) error { return testjobs.RegisterJobs(bus, fn) }

func sendNext(bus *async.Bus, n int) error { return async.Send(ctx, bus, testjobs.JobsDoCommand{N: n}) }

// This release has no more features.
func sendBefore() {}
func sendStuck()  {}
func sendAfter()  {}

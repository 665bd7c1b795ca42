package backendtest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// WithLease splits an address of the form "2s url" into its parts. A plain url has the lease 0, the default.
func WithLease(address string) (url string, lease time.Duration) {
	first, rest, _ := strings.Cut(address, " ")
	if lease, err := time.ParseDuration(first); err == nil {
		return rest, lease
	}
	return address, 0
}

// RunDatabase runs all the suites on a SQL backend. fresh returns the address of an empty
// database, which open must take as [WithLease] does. crash is as for [Fleet.SurviveKills].
func RunDatabase(t *testing.T, fresh func(*testing.T) string, open func(context.Context, string) (async.Backend, error), crash func(busy func())) {
	fleet := func(t *testing.T, lease string) *Fleet {
		address := lease + fresh(t)
		return NewFleet(NewRig(t, At(address, open)), address)
	}
	t.Run("Kills", func(t *testing.T) { fleet(t, "2s ").SurviveKills(crash) })
	// These mostly wait.
	t.Run("Together", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"FatalJob":         func(t *testing.T) { fleet(t, "1s ").SurviveAFatalJob() },
			"GracefulRestarts": func(t *testing.T) { fleet(t, "").SurviveRestarts() },
			"SlowJob":          func(t *testing.T) { fleet(t, "2s ").RunSlowJobOnce(5 * time.Second) },
			"KilledReplay":     func(t *testing.T) { fleet(t, "2s ").SurviveAKilledReplay(0) }, // A replay is one commit.
			"OpenedTwice":      func(t *testing.T) { oneDatabaseOpenedTwice(NewRig(t, At(fresh(t), open))) },
			"Suite":            func(t *testing.T) { Run(t, At(fresh(t), open)) },
			"Flow":             func(t *testing.T) { RunFlow(t, At(fresh(t), open), nil) },
			"Many":             func(t *testing.T) { RunMany(t, At(fresh(t), open), nil) },
			"Store":            func(t *testing.T) { RunStore(t, At(fresh(t), open), nil) },
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
}

// ReadFixture checks a database that holds the version 1 fixture: on the queue
// "shop", one command of each kind, and the records that go with them.
func ReadFixture(t *testing.T, open Opener) {
	r := NewRig(t, open)
	r.Queue = "shop"
	ctx, bus := t.Context(), r.Bus(async.Config{})
	letter, err := bus.DeadLetters().Get(ctx, "dead")
	if r.Must(err); letter.Command != "do" || string(letter.Payload) != `{"n":5}` || letter.Reason != async.DeadPermanent ||
		letter.Error != "out of paper" || letter.Attempts != 1 || letter.Metadata["trace"] != "a b&c" || letter.DiedAt.Year() != 2026 {
		t.Errorf("the dead letter is %+v", letter)
	}
	finished, err := async.Track[testjobs.JobsAskCommand](ctx, bus, "rejected")
	r.Must(err)
	got, err := finished.Wait(ctx)
	if limit, _ := errors.AsType[*testjobs.LimitError](err); got != 12 || limit == nil || limit.Limit != 6 || err.Error() != "card: over the limit of 6" {
		t.Errorf("the outcome is %d, %v", got, err)
	}
	queued, err := async.Submit(ctx, bus, testjobs.JobsAskCommand{N: 4}, async.Dedupe("order-4"))
	if r.Must(err); queued.ID() != "tracked" {
		t.Errorf("the dedupe key leads to %s", queued.ID())
	}

	record, tries := Record(nil)
	r.AtomicWorker(async.Config{}, record)
	if got, err := queued.Wait(ctx); got != 8 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{N: -1}, async.After(2*time.Second)))
	// The others are delayed until 2100, done already, or dead.
	for want := map[int]int{1: 1, 2: 3, 3: 1, 4: 1, -1: 1}; len(want) > 0; {
		try := Receive(t, tries)
		if want[try.N] != try.Attempt {
			t.Fatalf("ran %+v, with %v to come", try, want)
		}
		delete(want, try.N)
	}
}

package upgrade

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// The shop's numbers for what it fills a database with.
const (
	waiting = iota + 1
	retrying
	delayed
	dead
	ticketed
	finished
	deduplicated
)

func TestUpgrade(t *testing.T) {
	for database, fresh := range databases(t) {
		for name, test := range map[string]func(rig){
			"OpensWhole":                          opensWhole,
			"SideBySide":                          sideBySide,
			"RollsBack":                           rollsBack,
			"BatchesAndSchedulesOutlastARollback": batchesAndSchedulesOutlastARollback,
			"Resumes":                             func(r rig) { r.migrateUnderTraffic(200_000) },
		} {
			t.Run(database+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(fresh(t))
			})
		}
	}
}

func (r rig) status(bus *async.Bus, id string) async.Status[struct{}] {
	r.Helper()
	_, status, err := async.TrackCommand[testjobs.JobsDoCommand](r.Context(), bus, id)
	r.Must(err)
	return status
}

func opensWhole(r rig) {
	r.run(r.first, "fill", "1h")
	ctx, bus, tickets := r.Context(), r.Bus(async.Config{}), r.told("ticket")
	r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{N: deduplicated}, async.Dedupe("key")))
	var got []string
	for _, e := range r.Backlog(bus, async.BacklogQuery{}) {
		got = append(got, fmt.Sprint(string(e.Payload), " ", e.State, " ", e.Attempts, " ", e.LastError, " ", time.Until(e.DueAt) > time.Minute))
		if found := r.Backlog(bus, async.BacklogQuery{ID: e.ID}); len(found) != 1 {
			r.Errorf("the number of %s finds %+v", e.Payload, found)
		}
	}
	slices.Sort(got)
	if want := []string{
		`{"n":1} queued 0  false`, `{"n":2} retrying 1 busy true`, `{"n":3} queued 0  true`, `{"n":5} queued 0  false`, `{"n":7} queued 0  false`,
	}; !slices.Equal(got, want) {
		r.Errorf("the backlog is %q", got)
	}
	for n, want := range map[int]async.State{retrying: async.StateRetrying, dead: async.StateDead, ticketed: async.StateQueued, finished: async.StateSucceeded} {
		if status := r.status(bus, tickets[n][0]); status.State != want {
			r.Errorf("%d is %+v", n, status)
		}
	}

	_, err := bus.Backlog().RunAt(ctx, async.BacklogQuery{Queue: "*"}, time.Now())
	r.Must(errors.Join(err, bus.DeadLetters().Replay(ctx, tickets[dead][0])))
	r.spawn(r.current, "work", "")
	r.awaitRuns(waiting, retrying, delayed, dead, ticketed, deduplicated)
	for n, id := range tickets {
		if status := r.status(bus, id[0]); status.State != async.StateSucceeded {
			r.Errorf("%d has ended as %+v", n, status)
		}
	}
}

func (r rig) awaitEmpty() {
	r.Helper()
	r.Eventually("the queue is empty", func() bool { return r.count(`SELECT count(*) FROM asyncgen_messages WHERE topic = 'shop'`) == 0 })
}

// awaitRuns waits until the queue is empty, and checks that each of want has run once, and no other.
func (r rig) awaitRuns(want ...int) {
	r.Helper()
	r.awaitEmpty()
	ran := r.told("ran")
	if !slices.Equal(slices.Sorted(maps.Keys(ran)), want) || len(slices.Concat(slices.Collect(maps.Values(ran))...)) != len(want) {
		r.Errorf("the runs are %v, want one each of %v", ran, want)
	}
}

func rollsBack(r rig) {
	const snoozed, cancelled, urgent = 8, 9, 10
	r.run(r.current, "fill", "1h")
	ctx, bus := r.Context(), r.Bus(async.Config{})
	ticket, err := async.Submit(ctx, bus, testjobs.JobsDoCommand{N: cancelled})
	r.Must(errors.Join(err, ticket.Cancel(ctx)))
	r.status(bus, ticket.ID())

	record, tries := backendtest.Record(func(context.Context, int) error { return async.Snooze(time.Hour) })
	worker := r.Worker(async.Config{Consume: []string{"heavy"}}, record)
	r.Must(errors.Join(bus.ResumeQueue(ctx, "heavy"), async.Send(ctx, bus, testjobs.JobsHeavyCommand{N: snoozed})))
	backendtest.Receive(r, tries)
	r.Must(worker.Close())
	_, err = bus.Backlog().RunAt(ctx, async.BacklogQuery{Queue: "*"}, time.Now())
	r.Must(errors.Join(err, async.Send(ctx, bus, testjobs.JobsDoCommand{N: urgent}, async.Priority(async.PriorityHigh)), bus.Close()))

	first := r.spawn(r.first, "work", "")
	r.Eventually("the snoozed one has run", func() bool { return r.told("ran")[snoozed] != nil })
	r.awaitRuns(waiting, retrying, delayed, ticketed, deduplicated, snoozed)
	r.run(r.first, "track", ticket.ID())
	r.run(r.first, "track", r.told("ticket")[retrying][0])
	if states := r.told("state")[0]; !slices.Equal(states, []string{"dead", "succeeded"}) {
		r.Errorf("the first release sees the states %q", states)
	}

	// The cancelled one, and the one under flow control, wait for this release to come back.
	r.Must(first.Interrupt())
	r.spawn(r.current, "work", "")
	r.Eventually("only the dead letter is left", func() bool { return r.count(`SELECT count(*) FROM asyncgen_messages`) == 1 })
	r.awaitRuns(waiting, retrying, delayed, ticketed, deduplicated, snoozed, urgent)
}

// The tables stay as the first release has made them, with no index of tracking numbers.
func batchesAndSchedulesOutlastARollback(r rig) {
	const member, tick = 8, 9
	r.run(r.first, "fill", "1h")
	r.Open = backendtest.At(r.url, func(ctx context.Context, url string) (async.Backend, error) {
		return backends.Open(ctx, url, backends.WithSQLite(sqlite.WithoutMigrations()), backends.WithPostgres(postgres.WithoutMigrations()))
	})
	ctx, bus := r.Context(), r.Bus(async.Config{})
	id := r.Batch(ctx, bus, func(ctx context.Context) error { return async.Send(ctx, bus, testjobs.JobsDoCommand{N: member}) })
	r.Must(errors.Join(bus.Schedule(ctx, "one", async.TimerConfig{Every: 100 * time.Millisecond}, testjobs.JobsDoCommand{N: tick}), bus.FireTimer(ctx, "one")))
	if err := bus.FireTimer(ctx, "one"); !errors.Is(err, async.ErrTimerBusy) {
		r.Errorf("beside a tick that waits: %v", err)
	}

	first := r.spawn(r.first, "work", "")
	r.Eventually("the first release has worked", func() bool { return len(r.told("ran")) == 3 })
	r.Must(first.Interrupt())
	r.ExpectProgress(bus, id, async.BatchProgress{Total: 1, Pending: 1})

	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	for ran := map[int]int{}; ran[tick] < 3 || ran[backendtest.Then] == 0; {
		ran[backendtest.Receive(r, tries).N]++
	}
	r.ExpectProgress(bus, id, async.BatchProgress{Total: 1, Succeeded: 1})
}

// sideBySide kills the workers and the senders of both releases in turn, and cancels commands meanwhile.
func sideBySide(r rig) {
	const rounds, perRound = 8, 100
	r.run(r.first, "fill", "0s")
	ctx, releases, next := r.Context(), [2]string{r.first, r.current}, 0
	start := func(slot int) *testserver.Process {
		next += 1_000_000
		return r.spawn(releases[slot%2], [2]string{"work", "send"}[slot/2], strconv.Itoa(next))
	}
	processes := []*testserver.Process{start(0), start(1), start(2), start(3)}
	bus, cancelled := r.Bus(async.Config{}), map[string]bool{}
	for round := range rounds {
		before := len(r.told("ran"))
		r.Eventually("more have run", func() bool {
			for _, e := range r.Backlog(bus, async.BacklogQuery{Limit: 1}) {
				n, err := bus.Backlog().Cancel(ctx, async.BacklogQuery{ID: e.ID})
				r.Must(err)
				cancelled[string(e.Payload)] = cancelled[string(e.Payload)] || n > 0
			}
			return len(r.told("ran")) >= before+perRound
		})
		slot := round % len(processes)
		if processes[slot].Ended() {
			r.Fatalf("process %d has ended by itself", slot)
		}
		processes[slot].Kill()
		processes[slot] = start(slot)
	}
	processes[2].Kill()
	processes[3].Kill()
	r.awaitEmpty()

	ran, repeats := r.told("ran"), 0
	for n := range r.told("sent") {
		if repeats += max(0, len(ran[n])-1); ran[n] == nil && !cancelled[fmt.Sprintf(`{"n":%d}`, n)] {
			r.Errorf("%d was lost", n)
		}
	}
	backendtest.ExpectDuplicates(r, repeats, backendtest.DuplicateLimit(rounds/2, 0, 0))
	for n, id := range r.told("ticket") {
		r.Eventually("its ticket has ended", func() bool { return r.status(bus, id[0]).State.Final() })
		if state := r.status(bus, id[0]).State; n > deduplicated && state != async.StateSucceeded && (state != async.StateCancelled || !cancelled[fmt.Sprintf(`{"n":%d}`, n)]) {
			r.Errorf("%d has ended as %s", n, state)
		}
	}
}

package backendtest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// Vacuumed is a PostgreSQL script that leaves the tables as autovacuum leaves
// those of a healthy queue: with pages from a burst, and statistics of no rows.
const Vacuumed = `
	INSERT INTO asyncgen_messages (topic, command, payload) SELECT 'burst', '', repeat('x', 300)::bytea
	FROM generate_series(1, 20000);
	DELETE FROM asyncgen_messages WHERE topic = 'burst';
	VACUUM ANALYZE;`

// RunEveryStatement uses each feature of a database, so that a test can look at
// the statements. It keeps a method running until ran has been true of each part.
func (r *Rig) RunEveryStatement(
	inTx func(context.Context, func(context.Context) error) error, ran func(part string) bool, parts ...string,
) {
	ctx, release := r.Context(), make(chan struct{})
	defer close(release)
	record, tries := Record(func(ctx context.Context, n int) error {
		switch n {
		case 0:
			<-release
		case 5:
			if info, _ := async.InfoFrom(ctx); info.Attempt == 1 {
				return errors.New("not yet")
			}
		case 1:
			return async.Permanent(errors.New("broken"))
		}
		return nil
	})
	bus := r.AtomicWorker(async.Config{}, record)
	jobs, dead := testjobs.NewJobsProducer(bus), bus.DeadLetters()
	r.Must(jobs.Do(ctx, 0))
	held := Receive(r, tries)
	for held.N != 0 {
		held = Receive(r, tries)
	}

	// PostgreSQL changes to a generic plan at a statement's sixth run.
	for range 7 {
		r.Must(inTx(ctx, func(ctx context.Context) error { return jobs.Do(async.With(ctx, async.Dedupe("key")), 2) }))
	}
	ticket, err := async.Submit(ctx, bus, testjobs.AtomicDoCommand{N: 3}, async.After(50*time.Millisecond))
	r.Must(err)
	r.final(ticket)
	caller := r.Bus(async.Config{})
	_, err = testjobs.NewJobsProducer(caller).Ask(ctx, 4)
	r.Must(errors.Join(err, caller.Close(), r.Ready(bus)))

	r.SendAll(ctx, testjobs.Func(func(ctx context.Context, _ int) error { return jobs.Do(ctx, 1) }), 0, 3, 1)
	r.AwaitDead(bus, 3)
	page, err := dead.List(ctx, async.DeadQuery{Limit: 1})
	r.Must(err)
	_, err = dead.List(ctx, async.DeadQuery{Command: "do", Cursor: page.Next})
	r.Must(err)
	_, err = dead.Get(ctx, page.Letters[0].ID)
	r.Must(errors.Join(err, dead.Replay(ctx, page.Letters[0].ID)))
	_, err = dead.DeleteCommand(ctx, "do")
	r.Must(err)
	r.Overview(bus)

	r.runConsoleStatements(bus)

	later, backlog := time.Now().Add(time.Hour), bus.Backlog()
	for range 7 {
		ticket, err := async.Submit(ctx, bus, testjobs.JobsThriceCommand{}, async.At(later))
		r.Must(err)
		for _, q := range []query{
			{ID: ticket.ID()}, {Command: "thrice", State: async.StateRetrying}, {State: async.StateRunning},
			{State: async.StateWaiting}, {Queue: "main"},
		} {
			r.Backlog(bus, q)
			_, err = backlog.Count(ctx, q)
			r.Must(err)
		}
		r.counted(1)(backlog.RunAt(ctx, query{Command: "thrice"}, later.Add(time.Hour)))
		r.Must(ticket.Cancel(ctx))
	}
	r.Must(jobs.Do(ctx, 5))
	r.counted(1)(backlog.Cancel(ctx, query{ID: held.ID}))

	other := *r
	other.Queue += "-controlled"
	other.runFlowStatements()
	other.Queue += "-many"
	other.runManyStatements()
	other.Queue += "-history"
	other.runHistoryStatements()
	other.Queue += "-workflows"
	other.runWorkflowStatements()
	other.Queue += "-gathered"
	other.runGatherStatements()

	backend := r.Open(r)
	r.Queue += ".nacked"
	r.Publish(backend, "id", "{}")
	messages, err := backend.Subscribe(ctx, r.Queue)
	r.Must(err)
	Receive(r, messages).Nack()
	Receive(r, messages).Ack()
	for _, part := range parts {
		r.Eventually("a statement has "+part, func() bool { return ran(part) })
	}
}

func (r *Rig) runFlowStatements() {
	ctx, starts := r.Context(), r.NewStarts("a0")
	bus := r.FlowWorker(async.Config{}, starts.Run)
	jobs := testjobs.NewFlowProducer(bus)
	r.Must(jobs.Ordered(ctx, "a", 0))
	starts.Expect("a0")
	starts.End("a0", async.Permanent(errors.New("broken")))
	r.AwaitDead(bus, 1)
	for n := 1; n <= 7; n++ {
		r.Must(errors.Join(jobs.Ordered(ctx, "a", n), jobs.Debounced(ctx, "b", n), jobs.Rated(ctx, "c", n)))
		starts.Expect(fmt.Sprint("c", n))
		r.AwaitWaiting(bus, query{Command: "ordered", Key: "a"}, "dead letter", 1)
		r.Overview(bus)
		r.counted(1)(bus.Backlog().RunAt(ctx, query{Command: "debounced"}, time.Now().Add(time.Hour)))
		r.counted(1)(bus.Backlog().Cancel(ctx, query{Command: "ordered", Key: "a"}))
		r.counted(1)(async.Withdraw(ctx, bus, testjobs.FlowDebouncedCommand{Key: "b"}))
	}
	_, err := bus.DeadLetters().ReplayCommand(ctx, "ordered")
	r.Must(err)
	starts.Expect("a0")
	starts.ExpectNoMore(bus)
}

func (r *Rig) runManyStatements() {
	ctx := r.Context()
	record, tries := Record(nil)
	bus := r.Worker(async.Config{}, record)
	for range 7 {
		id := r.Batch(ctx, bus, func(ctx context.Context) error {
			return errors.Join(
				async.SendAll(ctx, bus, Jobs(0, 2), async.After(time.Hour)),
				async.SendAll(ctx, bus, Jobs(2, 3)),
			)
		})
		Receive(r, tries)
		_, err := bus.BatchProgress(ctx, id)
		r.Must(err)
		_, err = bus.Backlog().Cancel(ctx, query{Batch: id})
		r.Must(err)
		r.AwaitThen(tries, id)
		r.Must(errors.Join(
			bus.Schedule(ctx, id, async.TimerConfig{Cron: "@yearly"}, testjobs.JobsDoCommand{}),
			bus.FireTimer(ctx, id),
		))
		Receive(r, tries)
		r.Schedules(bus)
		r.Overview(bus)
	}
}

func (r *Rig) runHistoryStatements() {
	ctx, bus := r.Context(), r.CustomerWorker(async.Config{}, endByNumber)
	for round := range 7 {
		r.Must(errors.Join(SendMixed(ctx, bus, "ann", 0), SendMixed(ctx, bus, "ann", 12), SendMixed(ctx, bus, "ann", 2),
			async.Send(ctx, bus, testjobs.CustomersMailCommand{Customer: "ann"}, async.After(time.Hour))))
		first := r.History(bus, async.HistoryQuery{Index: "customer", Key: "ann"}, 3)[0]
		for _, q := range []async.HistoryQuery{
			{}, {ID: first.ID}, {Command: "mail"}, {State: async.StateSucceeded, Queue: "main"}, {Parent: first.ID},
			{Batch: first.ID}, {Index: "customer", Key: "ann", Command: "mail", Since: first.SentAt, Until: time.Now()},
		} {
			_, countErr := bus.History().Count(ctx, q)
			q.Limit = 1
			page, err := bus.History().List(ctx, q)
			r.Must(errors.Join(countErr, err))
			q.Cursor = page.Next
			page, err = bus.History().List(ctx, q)
			r.Must(err)
			q.Cursor = page.Previous
			_, err = bus.History().List(ctx, q)
			r.Must(err)
		}
		r.Backlog(bus, query{Index: "customer", Key: fmt.Sprint(round)})
		r.counted(4)(bus.Erase(ctx, "customer", "ann"))
	}
}

func (r *Rig) runWorkflowStatements() {
	ctx, s := r.Context(), r.ShopWorker(async.Config{}, secretive, new(trail).task(nil))
	for range 7 {
		ended, waiting := r.Launch(s, "ann", 1), r.Launch(s, "ann", 1)
		r.awaitSteps(s, ended, 4)
		r.awaitSteps(s, waiting, 4)
		r.Must(s.Packed(ctx, "a", "box"))
		r.History(s.Bus, async.HistoryQuery{Command: "plan"}, 1)
		r.counted(1)(s.Bus.Erase(ctx, "parcel", "box"))
		r.counted(7)(s.Bus.Erase(ctx, "key", "ann"))
	}
}

func (r *Rig) runGatherStatements() {
	ctx, l := r.Context(), new(trail)
	bus, bulk := r.bulkBus(async.Config{}, l.runs(nil))
	for n := range 7 {
		r.Must(errors.Join(bulk.Patient(ctx, "a", 1, 2), bulk.Patient(ctx, "a", 3, 4),
			async.Send(ctx, bus, testjobs.FlowOrderedLimitedCommand{N: n}, async.Expires(time.Millisecond))))
		r.Overview(bus)
	}
	r.Must(errors.Join(testjobs.RegisterFlow(bus, testjobs.Keyed(r.NewStarts().Run)), bus.Start(ctx)))
	r.expectNoRows(bus)
}

func (r *Rig) runConsoleStatements(bus *async.Bus) {
	ctx, client := r.Context(), r.Admin(bus)
	for n := range 3 {
		r.Must(errors.Join(
			async.Send(ctx, bus, testjobs.JobsNoteCommand{N: n}, async.After(time.Hour)),
			async.Send(ctx, bus, testjobs.FlowRatedCommand{N: n}, async.After(time.Hour)),
		))
	}
	for _, name := range []string{"note", "rated"} {
		r.searchInSteps(bus, report.Filter{Command: name})
		r.counted(3)(bus.Backlog().Cancel(ctx, query{Command: name}))
	}
	Read[report.BatchPage](r, client, "batches", nil)
	Read[report.Gates](r, client, "flow", nil)
	_, err := client.Post(ctx, "dead/delete", report.Change{Filter: report.Filter{Cause: "none"}})
	r.Must(err)
}

package backendtest

import (
	"context"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// ShortLease keeps a test from waiting twenty seconds for a lease to end.
const ShortLease = 2 * time.Second

// Vacuumed is a PostgreSQL script that leaves the tables as autovacuum leaves
// those of a healthy queue: with pages from a burst, and statistics of no rows.
const Vacuumed = `
	INSERT INTO asyncgen_messages (topic, command, payload) SELECT 'burst', '', repeat('x', 300)::bytea FROM generate_series(1, 20000);
	DELETE FROM asyncgen_messages WHERE topic = 'burst';
	VACUUM ANALYZE;`

// RunEveryStatement uses each feature of a database, so that a test can look at
// the statements. It keeps a method running until ran has been true of each part.
func (r *Rig) RunEveryStatement(inTx func(context.Context, func(context.Context) error) error, ran func(part string) bool, parts ...string) {
	ctx, release := r.Context(), make(chan struct{})
	defer close(release)
	record, tries := Record(func(_ context.Context, n int) error {
		switch n {
		case 0:
			<-release
		case 1:
			return async.Permanent(errors.New("broken"))
		}
		return nil
	})
	bus := r.AtomicWorker(async.Config{}, record)
	jobs, dead := testjobs.NewJobsProducer(bus), bus.DeadLetters()
	r.Must(jobs.Do(ctx, 0))
	Receive(r, tries)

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

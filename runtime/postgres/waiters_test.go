package postgres_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// These rules of flow control need a commit that comes late, or a row as only another build or a crash leaves it.

func oneAtATime() async.Config {
	return async.Config{Limits: map[string]async.LimitConfig{"pair": {Limit: 1}}}
}

func (r rig) awaitBlocked(count int) {
	r.Eventually("the commands wait for their keys", func() bool {
		query := fmt.Sprint("SELECT count(*) FROM asyncgen_messages WHERE state = ", driver.Blocked)
		return r.server.SQL(r, r.url, query) == fmt.Sprint(count)
	})
}

// Both commands of the sequence come to wait for the limit, since the first has committed after the second got there.
func aWaiterKeepsToItsSequence(r rig) {
	ctx, tx, starts := r.Context(), r.begin(r.url), r.NewStarts("a0", "a1")
	r.FlowWorker(oneAtATime(), starts.Run)
	_, jobs := r.FlowProducer()
	r.Must(jobs.Limited(ctx, "a", 0))
	starts.Expect("a0")
	r.Must(jobs.OrderedLimited(postgres.WithTx(ctx, tx), "a", 1))
	r.Must(jobs.OrderedLimited(ctx, "a", 2))
	r.awaitBlocked(1)
	r.Must(tx.Commit(ctx))
	r.awaitBlocked(2)
	starts.End("a0", nil)
	starts.Expect("a1")
	starts.End("a1", errors.New("not yet"))
	starts.Expect("a1", "a2")
}

func aDesertedCallGivesUpItsPlace(r rig) {
	ctx, starts := r.Context(), r.NewStarts("a0")
	r.FlowWorker(oneAtATime(), starts.Run)
	_, jobs := r.FlowProducer()
	r.Must(jobs.Limited(ctx, "a", 0))
	starts.Expect("a0")
	r.Must(jobs.Limited(ctx, "a", 1))
	r.awaitBlocked(1)
	r.server.SQL(r, r.url, "UPDATE asyncgen_messages SET is_nested = 1 WHERE token = 0")
	r.Must(jobs.Limited(ctx, "a", 2))
	r.awaitBlocked(2)
	starts.End("a0", nil)
	starts.Expect("a2")
}

func anUnknownCommandHoldsOnlyWhatFollowsIt(r rig) {
	ctx, tx, starts := r.Context(), r.begin(r.url), r.NewStarts("a1")
	r.FlowWorker(async.Config{HoldTimeout: time.Millisecond}, starts.Run)
	bus, jobs := r.FlowProducer()
	r.Must(errors.Join(jobs.Ordered(ctx, "a", 1), jobs.Ordered(ctx, "a", 2)))
	starts.Expect("a1")
	r.Must(jobs.Ordered(postgres.WithTx(ctx, tx), "a", 3))
	_, err := tx.Exec(ctx, `UPDATE asyncgen_messages SET command = 'unknown' WHERE seq = 3`)
	r.Must(errors.Join(err, tx.Commit(ctx), jobs.Ordered(ctx, "a", 4)))
	r.AwaitDead(bus, 1)
	starts.End("a1", nil)
	starts.Expect("a2")
	r.AwaitWaiting(bus, async.BacklogQuery{}, "dead letter", 1)
	_, err = bus.DeadLetters().DeleteCommand(ctx, "unknown")
	r.Must(err)
	starts.Expect("a4")
}

// Each round finds a newer duplicate than the last has seen, since a trigger adds one to each round that changes a row.
func aStreamOfDuplicatesStarvesNone(r rig) {
	_, jobs := r.FlowProducer()
	r.Must(jobs.Newest(r.Context(), "a", 1))
	r.server.SQL(r, r.url, `CREATE TABLE sent AS SELECT * FROM asyncgen_messages;
		CREATE FUNCTION send() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO asyncgen_messages (topic, state, id, command, metadata, payload, mark, unique_key, own)
			SELECT topic, state, gen_random_uuid()::text::bytea, command, metadata, payload, mark, unique_key, own
			FROM sent;
			RETURN NULL;
		END $$;
		CREATE TRIGGER send AFTER UPDATE OF state ON asyncgen_messages FOR EACH STATEMENT EXECUTE FUNCTION send()`)
	starts := r.NewStarts()
	r.FlowWorker(async.Config{Workers: 1}, starts.Run)
	starts.Expect("a1")
}

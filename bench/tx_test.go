package bench

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// withEntries adds the application's table to each database.
func withEntries(at place) place {
	return func(t testing.TB) string {
		url := at(t)
		conn, err := pgx.Connect(t.Context(), url)
		must(t, err)
		_, err = conn.Exec(t.Context(), "CREATE TABLE entries (n bigint PRIMARY KEY, text text NOT NULL)")
		must(t, errors.Join(err, conn.Close(t.Context())))
		return url
	}
}

// enter is the one insert of each transaction.
func (m method) enter(ctx context.Context, tx pgx.Tx, n int, text string) error {
	_, err := tx.Exec(ctx, "INSERT INTO entries VALUES ($1, $2)", n, text)
	if err == nil {
		m(n)
	}
	return err
}

// entering is the [Ledger] that makes that insert.
type entering method

func (e entering) Do(ctx context.Context, n int, text string) error {
	tx, _ := postgres.TxFrom(ctx)
	return method(e).enter(ctx, tx, n, text)
}

func oursInTx(at place) entrant {
	return entrant{"`tx`", func(t testing.TB, run method) queue {
		bus := newBus(t, onPool(t, openPool(t, vacuumed(t, at(t)))), async.Config{Queue: newName(), Workers: workers})
		must(t, RegisterLedger(bus, entering(run)))
		return queue{send: inTx(bus), start: func() { must(t, bus.Start(t.Context())) }}
	}}
}

// barePgx has no queue: each caller commits the insert itself.
func barePgx(at place) entrant {
	return entrant{"bare pgx, with no queue", func(t testing.TB, run method) queue {
		pool, backlog := openPool(t, at(t)), 0
		q := queue{fill: func(n int, _ string) { backlog = n }}
		q.send = func(ctx context.Context, n int, text string) error {
			return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return run.enter(ctx, tx, n, text) })
		}
		q.start = func() { sendAll(t, q, 0, backlog, workers, small, nil) }
		return q
	}}
}

func riverInTx(name string, at place, tuning riverTuning) entrant {
	return riverDoing(name, at, tuning, func(run method) riverWork {
		return func(ctx context.Context, pool *pgxpool.Pool, j *river.Job[job]) error {
			return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
				if err := run.enter(ctx, tx, j.Args.N, j.Args.Text); err != nil {
					return err
				}
				_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, j)
				return err
			})
		}
	})
}

func BenchmarkTx(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		switch name {
		case "RabbitMQ":
		case "PostgreSQL":
			at := withEntries(f.at)
			entrants := []entrant{
				oursInTx(at),
				barePgx(at),
				riverInTx("River with `JobCompleteTx`, tuned", at, riverTuning{2000, 20 * time.Millisecond, 36}),
			}
			race(b, name+", one insert", mainLoad, entrants...)
			if !*quick {
				show(name+", the same from a backlog", alternate(draining(b, entrants[0], 10_000),
					draining(b, entrants[1], 10_000), draining(b, entrants[2], 10_000)))
			}
		default:
			if !*quick {
				race(b, name+", an empty method", shortLoad, f.ours("`tx`", inTx))
			}
		}
	})
}

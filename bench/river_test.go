package bench

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

func (job) Kind() string { return "job" }

// riverTuning is zero where River's default holds.
type riverTuning struct {
	workers     int
	cooldown    time.Duration
	connections int32
}

// riverWork is what a job does, given the client's pool.
type riverWork func(context.Context, *pgxpool.Pool, *river.Job[job]) error

func (m method) work(ctx context.Context, _ *pgxpool.Pool, j *river.Job[job]) error {
	return m.Do(ctx, j.Args.N, j.Args.Text)
}

func openRiver(t testing.TB, at place, tuning riverTuning, work riverWork) (*river.Client[pgx.Tx], *pgxpool.Pool) {
	config, err := pgxpool.ParseConfig(at(t))
	must(t, err)
	config.MaxConns = max(config.MaxConns, tuning.connections)
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	quiet := slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: quiet})
	must(t, err)
	_, err = migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	must(t, err)

	handlers := river.NewWorkers()
	river.AddWorker(handlers, river.WorkFunc(func(ctx context.Context, j *river.Job[job]) error {
		return work(ctx, pool, j)
	}))
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		Queues:        map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: tuning.workers}},
		FetchCooldown: tuning.cooldown, FetchPollInterval: tuning.cooldown, Workers: handlers, Logger: quiet,
	})
	must(t, err)
	return client, pool
}

func riverJobs(n int, text string) []river.InsertManyParams {
	jobs := make([]river.InsertManyParams, n)
	for i := range jobs {
		jobs[i].Args = job{i, text}
	}
	return jobs
}

func riverQueue(name string, at place, tuning riverTuning) entrant {
	return riverDoing(name, at, tuning, func(run method) riverWork { return run.work })
}

func riverForRate(at place) entrant {
	return riverQueue("River, tuned for rate", at, riverTuning{5000, 100 * time.Millisecond, 36})
}

func riverDoing(name string, at place, tuning riverTuning, work func(method) riverWork) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		client, pool := openRiver(t, at, tuning, work(run))
		return queue{
			send: func(ctx context.Context, n int, text string) error {
				_, err := client.Insert(ctx, job{n, text}, nil)
				return err
			},
			fill: func(n int, text string) {
				_, err := client.InsertManyFast(t.Context(), riverJobs(n, text))
				must(t, err)
				_, err = pool.Exec(t.Context(), "ANALYZE")
				must(t, err)
			},
			start: func() {
				must(t, client.Start(context.Background()))
				t.Cleanup(func() { must(t, client.Stop(context.Background())) })
			},
		}
	}}
}

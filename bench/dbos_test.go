package bench

import (
	"context"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5/pgxpool"
)

func openDBOS(t testing.TB, url string) (app dbos.Context, start func()) {
	config, err := pgxpool.ParseConfig(url)
	must(t, err)
	config.MaxConns = 36
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	app, err = dbos.NewContext(context.Background(), dbos.Config{
		AppName:      "bench",
		SystemDBPool: pool,
		Logger:       slog.New(slog.DiscardHandler),
	})
	must(t, err)
	return app, func() {
		must(t, dbos.Launch(app))
		t.Cleanup(func() { must(t, dbos.Shutdown(app, time.Minute)) })
	}
}

// dbosSteps runs each workflow in its caller's process, which is quicker than through a queue.
func dbosSteps(name string, at place, awaits bool) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		app, start := openDBOS(t, at(t))
		workflow := func(ctx dbos.Context, j job) (struct{}, error) {
			for range 3 {
				if _, err := dbos.RunAsStep(ctx, func(context.Context) (int, error) { return j.N, nil }); err != nil {
					return struct{}{}, err
				}
			}
			return struct{}{}, run.Do(ctx, j.N, j.Text)
		}
		dbos.RegisterWorkflow(app, workflow, dbos.WithWorkflowName("steps"))
		return queue{start: start, send: func(_ context.Context, n int, text string) error {
			handle, err := dbos.RunWorkflow(app, workflow, job{n, text})
			if err == nil && awaits {
				_, err = handle.GetResult()
			}
			return err
		}}
	}}
}

// dbosQueue has one workflow at a time for each of so many keys.
// Its number of workers has no bound, which is quicker than 32.
func dbosQueue(name string, at place, keys int, poll time.Duration) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		app, start := openDBOS(t, at(t))
		workflow := func(ctx dbos.Context, j job) (struct{}, error) { return struct{}{}, run.Do(ctx, j.N, j.Text) }
		dbos.RegisterWorkflow(app, workflow, dbos.WithWorkflowName("job"))
		_, err := dbos.RegisterQueue(app, "jobs", dbos.WithPartitionConcurrency(1),
			dbos.WithQueueBasePollingInterval(poll))
		must(t, err)
		return queue{
			send: func(_ context.Context, n int, text string) error {
				_, err := dbos.Enqueue[struct{}](app, "jobs", "job", job{n, text},
					dbos.WithEnqueueQueuePartitionKey(strconv.Itoa(n%keys)))
				return err
			},
			start: start,
		}
	}}
}

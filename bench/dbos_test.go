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

// dbosQueue has one workflow at a time for each of so many keys.
// Its number of workers has no bound, which is quicker than 32.
func dbosQueue(name string, at place, keys int, poll time.Duration) entrant {
	return entrant{name, func(t testing.TB, run method) queue {
		config, err := pgxpool.ParseConfig(at(t))
		must(t, err)
		config.MaxConns = 36
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		must(t, err)
		t.Cleanup(pool.Close)
		app, err := dbos.NewContext(context.Background(), dbos.Config{
			AppName:      "bench",
			SystemDBPool: pool,
			Logger:       slog.New(slog.DiscardHandler),
		})
		must(t, err)
		workflow := func(ctx dbos.Context, j job) (struct{}, error) { return struct{}{}, run.Do(ctx, j.N, j.Text) }
		dbos.RegisterWorkflow(app, workflow, dbos.WithWorkflowName("job"))
		_, err = dbos.RegisterQueue(app, "jobs", dbos.WithPartitionConcurrency(1),
			dbos.WithQueueBasePollingInterval(poll))
		must(t, err)
		return queue{
			send: func(_ context.Context, n int, text string) error {
				_, err := dbos.Enqueue[struct{}](app, "jobs", "job", job{n, text},
					dbos.WithEnqueueQueuePartitionKey(strconv.Itoa(n%keys)))
				return err
			},
			start: func() {
				must(t, dbos.Launch(app))
				t.Cleanup(func() { must(t, dbos.Shutdown(app, time.Minute)) })
			},
		}
	}}
}

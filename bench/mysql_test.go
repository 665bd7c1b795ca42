package bench

import (
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testserver"
)

func onMySQL(server *testserver.MySQL) place {
	return func(t testing.TB) string {
		url := server.Database(t)
		t.Cleanup(func() { server.Drop(t, url) })
		return url
	}
}

// watermillSQL has the queue schema. A batch and a poll of 0 are the defaults, and leave the pool at its own.
// The schema with offsets cannot be measured, since some of its commands never run.
func watermillSQL(at place, batch int, poll time.Duration) pubSub {
	return func(t testing.TB) (message.Publisher, message.Subscriber) {
		db, err := sql.Open("mysql", testserver.DSN(at(t)))
		must(t, err)
		if batch > 0 {
			db.SetMaxIdleConns(2 * callers)
		}
		schema := wsql.MySQLQueueSchema{SubscribeBatchSize: batch}
		pub, err := wsql.NewPublisher(wsql.BeginnerFromStdSQL(db), wsql.PublisherConfig{SchemaAdapter: schema},
			watermill.NopLogger{})
		must(t, err)
		sub, err := wsql.NewSubscriber(wsql.BeginnerFromStdSQL(db), wsql.SubscriberConfig{
			SchemaAdapter:    schema,
			OffsetsAdapter:   wsql.MySQLQueueOffsetsAdapter{},
			InitializeSchema: true,
			PollInterval:     poll,
		}, watermill.NopLogger{})
		must(t, err)
		t.Cleanup(func() { _ = errors.Join(sub.Close(), pub.Close(), db.Close()) })
		return pub, sub
	}
}

// taking has an entrant's method sleep.
func taking(d time.Duration, e entrant) entrant {
	return entrant{e.name, func(t testing.TB, run method) queue {
		return e.open(t, func(n int) {
			time.Sleep(d)
			run(n)
		})
	}}
}

// PostgreSQL runs in the same rounds, as the measure.
func BenchmarkMySQL(b *testing.B) {
	for name, start := range map[string]func(testing.TB, ...string) *testserver.MySQL{
		"MariaDB": testserver.MariaDB,
		"MySQL":   testserver.OracleMySQL,
	} {
		b.Run(name, func(b *testing.B) {
			at, postgres := onMySQL(start(b)), onPostgres(b)
			tuned := watermillSQL(at, 1000, 10*time.Millisecond)
			for b.Loop() {
				race(b, name, mainLoad,
					ours("asyncgen", at, workers, plain),
					ours("asyncgen on PostgreSQL", postgres, workers, plain),
					watermillCQRS("watermill-sql, tuned", tuned, 1),
					watermillCQRS("watermill-sql", watermillSQL(at, 0, 0), 1))
				race(b, name+", a method of 10 ms", mainLoad,
					taking(10*time.Millisecond, ours("asyncgen", at, workers, plain)),
					taking(10*time.Millisecond, watermillCQRS("watermill-sql, tuned, with 32 subscriptions", tuned,
						workers)))
				race(b, name+", 1,000 keys", mainLoad,
					ours("in order", at, workers, ordered(1000)), ours("with no order", at, workers, plain))
				race(b, name, shortLoad, ours("`Submit`", at, workers, submitted), ours("`tx`", at, workers, inTx))
			}
		})
	}
}

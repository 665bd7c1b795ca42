package bench

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// inOwnTx has each send made in a transaction of its own, which the caller begins and commits.
func inOwnTx(pool *pgxpool.Pool, q queue) queue {
	send := q.send
	q.send = func(ctx context.Context, n int, text string) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return send(postgres.WithTx(ctx, tx), n, text) })
	}
	return q
}

func ourOutbox(broker, database place) entrant {
	return entrant{"asyncgen", func(t testing.TB, run method) queue {
		pool := openPool(t, vacuumed(t, database(t)))
		return inOwnTx(pool, serve(t, openBus(t, broker(t), async.Config{
			Queue:   newName(),
			Workers: workers,
			Store:   onPool(t, pool),
		}), run, plain, true))
	}}
}

const outboxTopic = "outbox"

// outboxPublisher puts each message in Watermill's outbox, inside the transaction of its context.
type outboxPublisher struct {
	message.Publisher
	schema wsql.SchemaAdapter
}

func (p outboxPublisher) Publish(topic string, msgs ...*message.Message) error {
	tx, _ := postgres.TxFrom(msgs[0].Context())
	pub, err := wsql.NewPublisher(wsql.TxFromPgx(tx), wsql.PublisherConfig{SchemaAdapter: p.schema},
		watermill.NopLogger{})
	if err != nil {
		return err
	}
	return forwarder.NewPublisher(pub, forwarder.PublisherConfig{ForwarderTopic: outboxTopic}).Publish(topic, msgs...)
}

// watermillOutbox is the tuned CQRS on RabbitMQ, with a forwarder before it.
func watermillOutbox(broker, database place) entrant {
	return entrant{"Watermill's forwarder, tuned", func(t testing.TB, run method) queue {
		pool, schema := openPool(t, database(t)), wsql.DefaultPostgreSQLSchema{SubscribeBatchSize: 1000}
		outbox, err := wsql.NewSubscriber(wsql.BeginnerFromPgx(pool), wsql.SubscriberConfig{
			SchemaAdapter:    schema,
			OffsetsAdapter:   wsql.DefaultPostgreSQLOffsetsAdapter{},
			InitializeSchema: true,
			PollInterval:     10 * time.Millisecond,
		}, watermill.NopLogger{})
		must(t, err)
		return inOwnTx(pool, watermillCQRS("", func(t testing.TB) (message.Publisher, message.Subscriber) {
			pub, sub := watermillAMQP(broker, 2*callers)(t)
			relay, err := forwarder.NewForwarder(outbox, pub, watermill.NopLogger{},
				forwarder.Config{ForwarderTopic: outboxTopic})
			must(t, err)
			go func() { _ = relay.Run(context.Background()) }()
			<-relay.Running()
			t.Cleanup(func() { _ = errors.Join(relay.Close(), outbox.Close()) })
			return outboxPublisher{pub, schema}, sub
		}, workers).open(t, run))
	}}
}

func BenchmarkOutbox(b *testing.B) {
	broker, database := onRabbitMQ(b), withEntries(onPostgres(b))
	entrants := []entrant{ourOutbox(broker, database), barePgx(database), watermillOutbox(broker, database)}
	for b.Loop() {
		race(b, "PostgreSQL to RabbitMQ", mainLoad, entrants...)
	}
}

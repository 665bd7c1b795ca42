package pairtest

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/conformance"
)

// ackDeadline stands for the adapter's 30 seconds.
const ackDeadline = time.Second

type sqlPair struct {
	url     string
	schema  wsql.SchemaAdapter
	offsets wsql.OffsetsAdapter
	// unknown hides what the subscriber is, so that it keeps its deadline, as that of any other pair does.
	unknown bool
	// leavesSchema has InitializeSchema off.
	leavesSchema bool
}

func bytea(string) string { return "BYTEA" }

// queueSchema has the settings that the docs advise.
func queueSchema(url string) sqlPair {
	return sqlPair{
		url:     url,
		schema:  wsql.PostgreSQLQueueSchema{SubscribeBatchSize: 1, GeneratePayloadType: bytea},
		offsets: wsql.PostgreSQLQueueOffsetsAdapter{DeleteOnAck: true},
	}
}

// closing is a publisher that closes its pool.
type closing struct {
	message.Publisher
	db *sql.DB
}

func (c closing) Close() error { return errors.Join(c.Publisher.Close(), c.db.Close()) }

// hidden is a subscriber that reflection cannot see into.
type hidden func() *wsql.Subscriber

func (h hidden) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return h().Subscribe(ctx, topic)
}
func (h hidden) SubscribeInitialize(topic string) error { return h().SubscribeInitialize(topic) }
func (h hidden) Close() error                           { return h().Close() }

func (p sqlPair) open() (async.Backend, error) {
	db, err := sql.Open("pgx", p.url)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	pub, err := wsql.NewPublisher(wsql.BeginnerFromStdSQL(db), wsql.PublisherConfig{SchemaAdapter: p.schema}, nil)
	if err != nil {
		return nil, err
	}
	sub, err := wsql.NewSubscriber(wsql.BeginnerFromStdSQL(db), wsql.SubscriberConfig{
		SchemaAdapter:    p.schema,
		OffsetsAdapter:   p.offsets,
		AckDeadline:      new(ackDeadline),
		PollInterval:     50 * time.Millisecond,
		RetryInterval:    50 * time.Millisecond,
		InitializeSchema: !p.leavesSchema,
	}, nil)
	if p.unknown {
		return async.FromWatermill(closing{pub, db}, hidden(func() *wsql.Subscriber { return sub })), err
	}
	return async.FromWatermill(closing{pub, db}, sub), err
}

func register(bus *async.Bus) error {
	return testjobs.RegisterJobs(bus, testjobs.Func(func(context.Context, int) error { return nil }))
}

func TestSQL(t *testing.T) {
	t.Parallel()
	server := testserver.SharedPostgreSQL(t)
	t.Run("Conformance", func(t *testing.T) {
		t.Parallel()
		// These need two commands of a queue to run at once.
		conformance.Run(t, opener(queueSchema(server.Database(t))), "Alone/WorkersShareWhatWasSentBefore",
			"Alone/WorkersAreBounded", "Alone/CloseDrains")
	})
	t.Run("AFatalJobIsGivenUp", func(t *testing.T) {
		t.Parallel()
		url := server.Database(t)
		fleet := backendtest.NewFleet(backendtest.NewRig(t, backendtest.At(url, open)), url)
		fleet.StoreURL = withStore(fleet.Rig)
		fleet.SurviveAFatalJob()
	})
	t.Run("WithoutTheRightToCreateTables", func(t *testing.T) {
		t.Parallel()
		url := server.Database(t)
		r := backendtest.NewRig(t, opener(queueSchema(url)))
		r.Must(errors.Join(r.Producer().Do(t.Context(), 1), r.Producer().Heavy(t.Context(), 2)))
		server.SQL(t, url, `CREATE ROLE service LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
			GRANT ALL ON ALL TABLES IN SCHEMA public TO service;
			GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO service`)
		limited := queueSchema(url + "?user=service")
		limited.leavesSchema = true
		r.Open = opener(limited)
		r.Must(r.Producer().Do(t.Context(), 3))
		record, tries := backendtest.Record(nil)
		r.Worker(async.Config{}, record)
		for range 3 {
			backendtest.Receive(t, tries)
		}
	})
	t.Run("Defaults", func(t *testing.T) {
		t.Parallel()
		queue := sqlPair{
			url:     server.Database(t),
			schema:  wsql.PostgreSQLQueueSchema{},
			offsets: wsql.PostgreSQLQueueOffsetsAdapter{},
		}
		// Any open transaction of the server stalls the offsets schema, so that has one of its own.
		offsets := sqlPair{
			url:     testserver.PostgreSQL(t, "fsync=off").Database(t),
			schema:  wsql.DefaultPostgreSQLSchema{},
			offsets: wsql.DefaultPostgreSQLOffsetsAdapter{},
		}
		unknown := offsets
		unknown.unknown = true
		rig := func(t *testing.T, p sqlPair) *backendtest.Rig { return backendtest.NewRig(t, opener(p)) }
		t.Run("QueueSchema", func(t *testing.T) { slowInABatch(rig(t, queue), 2, nil) })
		t.Run("OffsetsSchema", func(t *testing.T) { slowInABatch(rig(t, offsets), 2, nil) })
		t.Run("ProcessesStartAtOnce", func(t *testing.T) {
			for range 10 {
				r := rig(t, queue)
				var sending sync.WaitGroup
				for _, jobs := range []testjobs.Jobs{r.Producer(), r.Producer()} {
					sending.Go(func() {
						if err := jobs.Do(t.Context(), 1); err != nil {
							t.Error(err)
						}
					})
				}
				sending.Wait()
			}
		})
		t.Run("ClosedUnderABatch", func(t *testing.T) { rig(t, queue).VanishUnderAMethod() })
		t.Run("AnyDeadline", func(t *testing.T) { slowInABatch(rig(t, unknown), 1, nil) })
		t.Run("AnyDeadlineAndAFailure", func(t *testing.T) { slowInABatch(rig(t, unknown), 1, errors.New("again")) })
		t.Run("AnyDeadlineWithAStore", func(t *testing.T) {
			r := rig(t, unknown)
			withStore(r)
			slowInABatch(r, 2, errors.New("again"))
		})
	})
}

// slowInABatch has the second of three jobs outlast the deadline, and then return first. Each try must run once.
func slowInABatch(r *backendtest.Rig, processes int, first error) {
	jobs := r.Producer()
	for n := range 3 {
		r.Must(jobs.Do(r.Context(), n))
	}
	record, ended := backendtest.Record(nil)
	for range processes {
		r.Worker(async.Config{}, func(ctx context.Context, n int) error {
			if info, _ := async.InfoFrom(ctx); n != 1 || info.Attempt > 1 {
				return record(ctx, n)
			}
			time.Sleep(3 * ackDeadline)
			return errors.Join(record(ctx, n), first)
		})
	}
	tries := 3
	if first != nil {
		tries++
	}
	for seen := map[[2]int]bool{}; len(seen) < tries; {
		try := backendtest.Receive(r, ended)
		if seen[[2]int{try.N, try.Attempt}] {
			r.Fatalf("%+v has run twice", try)
		}
		seen[[2]int{try.N, try.Attempt}] = true
	}
	// By then any copy has come back, and has had the time to run.
	r.Must(jobs.Do(async.With(r.Context(), async.After(10*time.Second)), -1))
	if try := backendtest.Receive(r, ended); try.N != -1 {
		r.Errorf("%+v has run again", try)
	}
}

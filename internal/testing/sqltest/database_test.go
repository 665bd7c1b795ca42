package sqltest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

func TestDatabases(t *testing.T) {
	t.Parallel()
	onDatabases(t, func(t *testing.T, fresh func(testing.TB) site) {
		for name, test := range map[string]func(*testing.T, site){
			"InTx":                            inTx,
			"ForeignTransactions":             foreignTransactions,
			"LeasesOutlastTx":                 leasesOutlastTx,
			"ALostLeaseIsLost":                aLostLeaseIsLost,
			"OneBadCallFailsAlone":            oneBadCallFailsAlone,
			"NothingStaysBehind":              nothingStaysBehind,
			"AWorkerLacksTheStore":            aWorkerLacksTheStore,
			"TheOutboxWaits":                  theOutboxWaits,
			"ADeletedRowEndsItsTicket":        aDeletedRowEndsItsTicket,
			"ARetryKeepsItsRow":               aRetryKeepsItsRow,
			"ACancellationWaitsForItsCommit":  aCancellationWaitsForItsCommit,
			"AKilledWorkerDropsOut":           aKilledWorkerDropsOut,
			"ACancellationBeatsAClaim":        aCancellationBeatsAClaim,
			"ACancellationPassesTxMethods":    aCancellationPassesTxMethods,
			"ATicketIsReadInsideATransaction": aTicketIsReadInsideATransaction,
			"AsStoreOfAPair": func(t *testing.T, s site) {
				testserver.Long(t)
				r, _ := s.rig(t)
				queue := memory.New()
				t.Cleanup(func() { _ = queue.Close() })
				backendtest.RunContract(t, func(testing.TB) async.Backend {
					return async.FromWatermill(queue, queue, async.Competing())
				}, r.OpenStore)
			},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, fresh(t))
			})
		}
	})
}

// expectOnly runs what is queued, and checks that it is these jobs.
func expectOnly(r *backendtest.Rig, want ...int) {
	r.Helper()
	record, tries := backendtest.Record(nil)
	bus := r.Worker(async.Config{Workers: 1}, record)
	r.Must(async.Send(r.Context(), bus, testjobs.JobsDoCommand{N: -1}, async.After(300*time.Millisecond)))
	for _, n := range append(want, -1) {
		if try := backendtest.Receive(r, tries); try.N != n {
			r.Fatalf("job %d ran, where %d was next", try.N, n)
		}
	}
	r.Must(bus.Close())
}

func inTx(t *testing.T, s site) {
	r, p := s.rig(t)
	jobs, undo := r.Producer(), errors.New("undo")
	r.Must(p.db.Exec(t.Context(), `CREATE TABLE orders (id int)`))
	order := func(ctx context.Context, n int) error {
		return errors.Join(
			p.db.Exec(ctx, `INSERT INTO orders VALUES ($1)`, n),
			jobs.Do(async.With(ctx, async.Dedupe("k")), n),
		)
	}
	err := p.db.InTx(t.Context(), func(ctx context.Context) error { return errors.Join(order(ctx, 1), undo) })
	if !errors.Is(err, undo) {
		t.Errorf("got %v", err)
	}
	var leaked context.Context
	r.Must(p.db.InTx(t.Context(), func(ctx context.Context) error {
		leaked = ctx
		if err := p.db.InTx(ctx, func(ctx context.Context) error {
			return errors.Join(order(ctx, 20), undo)
		}); !errors.Is(err, undo) {
			t.Errorf("the savepoint gave %v", err)
		}
		_, err := jobs.Ask(ctx, 5)
		expectError(t, err, "inside a transaction")
		// The repeat is dropped, and leaves the transaction usable.
		return errors.Join(p.db.InTx(ctx, func(ctx context.Context) error { return order(ctx, 300) }), order(ctx, 300))
	}))
	if err := jobs.Do(leaked, 4); err == nil || errors.Is(err, async.ErrMayRun) {
		t.Errorf("in a transaction that has ended: %v", err)
	}
	if sum := p.count(r, `SELECT sum(id) FROM orders`); sum != 600 {
		t.Errorf("the orders add up to %d", sum)
	}
	expectOnly(r, 300)
}

func foreignTransactions(t *testing.T, s site) {
	r, p := s.rig(t)
	elsewhere, other := sqliteSite(t).rig(t)
	queue := memory.New()
	t.Cleanup(func() { _ = queue.Close() })
	inMemory := backendtest.NewRig(t, func(testing.TB) async.Backend { return queue })
	storeless := backendtest.NewRig(t, func(testing.TB) async.Backend { return async.FromWatermill(queue, queue) })
	r.Must(p.db.InTx(t.Context(), func(ctx context.Context) error {
		expectError(t, elsewhere.Producer().Do(ctx, 1), "another database")
		expectError(t, inMemory.Producer().Do(ctx, 1), "another database")
		expectError(t, storeless.Producer().Do(ctx, 1), "needs a store")
		expectError(t, other.db.Exec(ctx, `SELECT 1`), "another database")
		return nil
	}))
	r.Must(other.db.InTx(t.Context(), func(ctx context.Context) error {
		_, err := p.db.Ints(ctx, `SELECT 1`)
		expectError(t, err, "another database")
		return nil
	}))
	_, err := async.New(p.backend, async.Config{Queue: "q", Store: queue})
	expectError(t, err, "memory store")
}

// Transactions fill the pool, or hold the one writer, for longer than a lease, while a plain method runs.
func leasesOutlastTx(t *testing.T, s site) {
	testserver.Long(t)
	s = s.withRealLeases()
	r, _ := s.rig(t)
	release := make(chan struct{})
	record, tries := backendtest.Record(func(context.Context, int) error {
		<-release
		return nil
	})
	const atomics = 10
	bus := r.AtomicWorker(async.Config{Workers: atomics + 1}, record)
	r.Must(r.Producer().Do(t.Context(), -1))
	backendtest.Receive(t, tries)
	var batch []*message.Message
	for n := range atomics {
		msg := message.NewMessage(r.Queue+string(rune('a'+n)), []byte(`{"n":1}`))
		msg.Metadata["async-command"] = "tx.do"
		batch = append(batch, msg)
	}
	r.Must(r.Open(t).Publish(r.Queue, batch...))
	backendtest.Receive(t, tries)

	rival, _ := s.rig(t)
	rival.Queue = r.Queue
	logger, logged := backendtest.LogLines()
	rivalBus := rival.AtomicWorker(async.Config{Logger: logger}, record)
	time.Sleep(2 * s.lease)
	close(release)
	for range atomics - 1 {
		backendtest.Receive(t, tries)
	}
	r.Must(errors.Join(bus.Close(), rivalBus.Close()))
	if len(tries) > 0 {
		t.Errorf("%d more tries", len(tries))
	}
	for len(logged) > 0 {
		t.Errorf("the rival logged %s", <-logged)
	}
	expectOnly(r)
}

func aLostLeaseIsLost(t *testing.T, s site) {
	r, p := s.rig(t)
	verdicts := make(chan error)
	record, tries := backendtest.Record(func(context.Context, int) error { return <-verdicts })
	for _, verdict := range []error{nil, errors.New("retry"), async.Permanent(errors.New("bury"))} {
		bus := r.Worker(async.Config{Workers: 1}, record)
		r.Must(r.Producer().Do(t.Context(), 1))
		backendtest.Receive(t, tries)
		// Another worker takes the row, as after a long pause of this one.
		r.Must(p.db.Exec(t.Context(), `UPDATE asyncgen_messages SET token = 7, due = due + 3600000000 WHERE topic = $1`,
			r.Queue))
		verdicts <- verdict
		r.Must(bus.Close())
		mine := ` FROM asyncgen_messages WHERE topic LIKE '` + r.Queue + `%'`
		all, taken := p.count(r, `SELECT count(*)`+mine), p.count(r, `SELECT count(*)`+mine+` AND token = 7`)
		if all != 1 || taken != 1 {
			t.Errorf("after %v there are %d rows, and %d are the other worker's", verdict, all, taken)
		}
		r.Must(p.db.Exec(t.Context(), `DELETE`+mine))
	}
}

func oneBadCallFailsAlone(t *testing.T, s site) {
	r, p := s.rig(t)
	refusal := s.allowOne(r, p, "bad")
	r.Patient = true
	bus := r.Bus(async.Config{})
	jobs, bad := testjobs.NewJobsProducer(bus), testjobs.NewJobsProducer(bus.To("bad"))
	r.Must(bad.Do(t.Context(), 0))
	var wg sync.WaitGroup
	for n := range 300 {
		wg.Go(func() {
			switch n % 10 {
			case 0:
				expectError(t, bad.Do(t.Context(), n), refusal)
			case 1:
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(n)*10*time.Microsecond)
				defer cancel()
				_ = jobs.Heavy(ctx, n)
			default:
				if err := jobs.Text(t.Context(), n, "a NUL, \x00, is fine"); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if n := p.count(r, `SELECT count(*) FROM asyncgen_messages WHERE topic = '`+r.Queue+`'`); n != 240 {
		t.Errorf("%d of 240 calls are stored", n)
	}
}

func nothingStaysBehind(t *testing.T, s site) {
	r, p := s.rig(t)
	late := make(chan struct{})
	record, tries := backendtest.Record(func(_ context.Context, n int) error {
		if n == 0 {
			<-late
		}
		return nil
	})
	worker := r.Worker(async.Config{OutcomeRetention: time.Millisecond, HistoryRetention: time.Millisecond}, record)
	caller := r.Bus(async.Config{DedupeRetention: time.Millisecond})
	for n := 1; n < 20; n++ {
		_, err := async.Call(t.Context(), caller, testjobs.JobsAskCommand{N: n}, async.Dedupe(strings.Repeat("k", n)))
		r.Must(err)
		backendtest.Receive(t, tries)
	}
	// This caller has gone when its reply comes.
	failed := make(chan error)
	go func() {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err := async.Call(ctx, caller, testjobs.JobsAskCommand{})
		failed <- err
	}()
	backendtest.Receive(t, tries)
	r.Must(caller.Close())
	if !errors.Is(<-failed, async.ErrMayRun) {
		t.Error("the call did not end with its bus")
	}
	close(late)
	r.Must(worker.Close())
	// Each process prunes a second after it opens, and then once a minute.
	time.Sleep(time.Second)
	s.rig(t)
	r.Eventually("the rows are pruned", func() bool {
		return p.count(r, `SELECT (SELECT count(*) FROM asyncgen_messages WHERE topic LIKE '`+r.Queue+`%') +
			(SELECT count(*) FROM asyncgen_history) + (SELECT count(*) FROM asyncgen_state WHERE name LIKE '`+r.Queue+
			`%' AND name NOT LIKE '%/control/%' AND name NOT LIKE '%/worker/%' AND name NOT LIKE '%/activity/%')`) == 0
	})
	if late := p.count(r, fmt.Sprintf(`SELECT count(*) FROM asyncgen_state WHERE name LIKE '%%/activity/%%' AND `+
		`expires > %d`, time.Now().Add(26*time.Hour).UnixMicro())); late > 0 {
		t.Errorf("%d records of activity outlast their day", late)
	}
	if late := p.count(r, fmt.Sprintf(`SELECT count(*) FROM asyncgen_state WHERE name LIKE '%%/worker/%%' AND `+
		`expires > %d`, time.Now().Add(3*time.Minute).UnixMicro())); late > 0 {
		t.Errorf("%d workers' records will not soon expire", late)
	}
}

func aWorkerLacksTheStore(t *testing.T, s site) {
	r, _ := s.rig(t)
	queue := memory.New()
	t.Cleanup(func() { _ = queue.Close() })
	// A pair has no replies of its own, so they go through the store.
	r.Open = func(testing.TB) async.Backend { return async.FromWatermill(queue, queue, async.Competing()) }
	jobs, answer := r.Producer(), make(chan string)
	go func() { answer <- fmt.Sprint(jobs.Ask(t.Context(), 2)) }()
	logger, logged := backendtest.LogLines()
	record, tries := backendtest.Record(nil)
	wrong := r.Sharing(queue).Worker(async.Config{Logger: logger, Store: queue}, record)
	if line := backendtest.Receive(t, logged); !strings.Contains(line, "Config.Store") || len(tries) > 0 {
		t.Errorf("after %d tries it logged %s", len(tries), line)
	}
	r.Must(wrong.Close())
	r.Worker(async.Config{}, record)
	if got := backendtest.Receive(t, answer); got != "4 <nil>" {
		t.Errorf("got %s", got)
	}
}

// choosy is a publisher that refuses one topic.
type choosy struct {
	message.Publisher
	refused string
}

func (c choosy) Publish(topic string, msgs ...*message.Message) error {
	if topic == c.refused {
		return errors.New("no such topic")
	}
	return c.Publisher.Publish(topic, msgs...)
}

func theOutboxWaits(t *testing.T, s site) {
	r, p := s.rig(t)
	queue := memory.New()
	t.Cleanup(func() { _ = queue.Close() })
	r.Open = func(testing.TB) async.Backend { return async.FromWatermill(choosy{queue, r.Queue + ".heavy"}, queue) }
	logger, logged := backendtest.LogLines()
	sender := r.Bus(async.Config{Logger: logger})
	jobs := testjobs.NewJobsProducer(sender)
	r.Must(p.db.InTx(t.Context(), func(ctx context.Context) error {
		return errors.Join(jobs.Heavy(ctx, 2), jobs.Do(ctx, 1))
	}))
	// A short program's commands go out before its bus has closed.
	r.Must(sender.Close())
	if line := backendtest.Receive(t, logged); !strings.Contains(line, "stays in the outbox") {
		t.Errorf("it logged %s", line)
	}
	record, tries := backendtest.Record(nil)
	r.Open = func(testing.TB) async.Backend { return queue }
	r.Worker(async.Config{Store: queue}, record)
	if try := backendtest.Receive(t, tries); try.N != 1 {
		t.Errorf("ran %+v", try)
	}
	r.Bus(async.Config{})
	if try := backendtest.Receive(t, tries); try.N != 2 {
		t.Errorf("ran %+v", try)
	}
}

// While the store is down, the broker keeps the commands that need it, and they lose no attempts.
func storeDown(t *testing.T, s site) {
	r, _ := s.rig(t)
	logger, logged := backendtest.LogLines()
	record, tries := backendtest.Record(nil)
	bus := r.AtomicWorker(async.Config{Logger: logger}, record)
	s.servers[0].Kill()
	r.Must(async.Send(t.Context(), bus, testjobs.AtomicDoCommand{N: 1}))
	for deliveries := 0; deliveries < 4; {
		switch line := backendtest.Receive(t, logged); {
		case strings.Contains(line, "could not be settled"):
			deliveries++
		case strings.Contains(line, "async: cannot "):
			// What the bus reads in the background has met the outage too.
		default:
			t.Errorf("it logged %s", line)
		}
	}
	s.servers[0].Start()
	if try := backendtest.Receive(t, tries); try.Attempt != 1 {
		t.Errorf("ran %+v", try)
	}
}

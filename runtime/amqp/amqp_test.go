package amqp_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/amqp"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func TestMain(m *testing.M) {
	backendtest.Main(m, func(ctx context.Context, url string) (async.Backend, error) { return amqp.Open(ctx, url) })
}

func opener(url string, opts ...amqp.Option) backendtest.Opener {
	return backendtest.At(url, func(ctx context.Context, url string) (async.Backend, error) {
		return amqp.Open(ctx, url, opts...)
	})
}

// rig is a test's queue on a server.
type rig struct {
	*backendtest.Rig
	server *testserver.Rabbit
}

// The tests share a server, which takes seconds to start. Each leaves it running.
func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	certs := newCertificates(t)
	server := testserver.RabbitMQ(t, certs.serverConfig()...)
	newRig := func(t *testing.T) rig { return rig{backendtest.NewRig(t, opener(server.URL)), server} }
	type test struct {
		name string
		run  func(rig)
	}
	// These stop the server or look at all of it, so each runs alone.
	for _, test := range []test{
		// Restarts come first, while the server has few queues to recover.
		{"Restart", restart},
		{"Kill", kill},
		{"Kills", kills},
		{"Frozen", frozen},
		{"MemoryAlarm", memoryAlarm},
		{"FrameMaxInURL", frameMaxInURL},
		{"RepliesLeaveNoQueue", repliesLeaveNoQueue},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(newRig(t)) })
	}
	for _, test := range []test{
		{"GracefulRestarts", func(r rig) { backendtest.NewFleet(r.Rig, server.URL).SurviveRestarts() }},
		{"GracefulRestartsWithManyAcks", func(r rig) {
			fleet := backendtest.NewFleet(r.Rig, server.URL)
			fleet.Workers = 256
			fleet.SurviveRestarts()
		}},
		{"FatalJob", func(r rig) { backendtest.NewFleet(r.Rig, server.URL).SurviveAFatalJob() }},
		{"KilledReplay", killedReplay},
		{"Contract", func(r rig) { backendtest.RunContract(r.TB.(*testing.T), r.Open, nil) }},
		{"TLS", certs.test},
		{"ForeignHeaders", foreignHeaders},
		{"DeletedQueues", deletedQueues},
		{"OtherSettings", otherSettings},
		{"ListingLosesNothing", listingLosesNothing},
		{"ManyDeliveriesLoseNothing", manyDeliveriesLoseNothing},
		{"PasswordsStayHidden", passwordsStayHidden},
		{"SeveralNodes", severalNodes},
		{"StockWatermill", stockWatermill},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(newRig(t))
		})
	}
}

func foreignHeaders(r rig) {
	record, tries := backendtest.Record(func(context.Context, int) error { return errors.New("no") })
	bus := r.Worker(async.Config{}, record)
	ch := r.server.Channel(r)
	for range 2 {
		r.Must(ch.Publish("", r.Queue, true, false, amqp091.Publishing{Body: []byte(`{"n":1}`), Headers: amqp091.Table{
			"async-command": []byte("thrice"), "count": int32(7), "flag": true, "none": nil,
			"table": amqp091.Table{"list": []any{1.5, "x"}}, "CC": []any{"nowhere"},
		}}))
	}
	// With an error added, these headers would not fit in a frame.
	r.Must(ch.Publish("", r.Queue, true, false, amqp091.Publishing{
		Headers: amqp091.Table{"async-command": "do", "padding": strings.Repeat("x", 127<<10)},
	}))
	r.AwaitDead(bus, 3)
	page, err := bus.DeadLetters().List(r.Context(), async.DeadQuery{Command: "thrice"})
	r.Must(err)
	if a, b := page.Letters[0], page.Letters[1]; len(tries) != 6 || a.ID == b.ID || a.Metadata["count"] != "7" {
		r.Errorf("%d tries, and %+v", len(tries), page.Letters)
	}
}

func deletedQueues(r rig) {
	ch, jobs := r.server.Channel(r), r.Producer()
	remove := func(name string) {
		_, err := ch.QueueDelete(name, false, false, false)
		r.Must(err)
	}
	r.Must(jobs.Do(r.Context(), 0))
	remove(r.Queue)
	r.Must(jobs.Do(r.Context(), 1))
	record, tries := backendtest.Record(nil)
	bus := r.Worker(async.Config{}, record)
	if try := backendtest.Receive(r, tries); try.N != 1 {
		r.Errorf("ran %d", try.N)
	}
	// The producer may declare the queue again before the broker has cancelled the worker.
	for n := 2; n <= 12; n++ {
		remove(r.Queue)
		r.Must(jobs.Do(r.Context(), n))
		if try := backendtest.Receive(r, tries); try.N != n {
			r.Errorf("ran %d, want %d", try.N, n)
		}
	}
	r.AwaitDead(bus, 0)
}

func otherSettings(r rig) {
	_, err := r.server.Channel(r).QueueDeclare(r.Queue, true, false, false, false, nil)
	r.Must(err)
	bus := r.Bus(async.Config{})
	r.Must(testjobs.RegisterJobs(bus, testjobs.Func(func(context.Context, int) error { return nil })))
	for _, err := range []error{r.Producer().Do(r.Context(), 1), bus.Start(r.Context())} {
		if err == nil || errors.Is(err, async.ErrMayRun) || !strings.Contains(err.Error(),
			"exists with other settings") || !strings.Contains(err.Error(), "inequivalent arg 'x-") {
			r.Errorf("got %v", err)
		}
	}
	r.awaitUnhealthy(r.Bus(async.Config{}), "exists with other settings")
	// Another queue on the same connection is not affected.
	r.Must(testjobs.NewJobsProducer(bus).Heavy(r.Context(), 1))
}

func listingLosesNothing(r rig) {
	r.FillDead(5, 0)
	dead := r.Bus(async.Config{}).DeadLetters()
	for range 100 {
		if page, err := dead.List(r.Context(), async.DeadQuery{}); len(page.Letters) != 5 || err != nil {
			r.Fatalf("listed %d, %v", len(page.Letters), err)
		}
	}
}

func manyDeliveriesLoseNothing(r rig) {
	r.Publish(r.Open(r), "", `{"n":1}`, "async-command", "do")
	ch := r.server.Channel(r)
	deliveries, err := ch.Consume(r.Queue, "", false, false, false, false, nil)
	r.Must(err)
	for range 1001 {
		r.Must(backendtest.Receive(r, deliveries).Nack(false, true))
	}
	bus := r.Bus(async.Config{})
	r.AwaitDead(bus, 1)
	page, err := bus.DeadLetters().List(r.Context(), async.DeadQuery{})
	r.Must(err)
	r.Must(ch.Close())
	r.Must(bus.DeadLetters().Replay(r.Context(), page.Letters[0].ID))
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	backendtest.Receive(r, tries)
}

func repliesLeaveNoQueue(r rig) {
	bus := r.Worker(async.Config{}, func(context.Context, int) error { return nil })
	replyQueues := func() int {
		return strings.Count(strings.Join(r.server.Ctl(r, "list_queues", "name"), " "), r.Queue+".reply.")
	}
	for n := range 20 {
		_, err := testjobs.NewJobsProducer(bus).Ask(r.Context(), n)
		r.Must(err)
	}
	if n := replyQueues(); n != 1 {
		r.Errorf("%d reply queues", n)
	}
	r.Must(bus.Close())
	r.Eventually("the reply queue is gone", func() bool { return replyQueues() == 0 })
}

func passwordsStayHidden(r rig) {
	closed := "127.0.0.1:" + testserver.FreePort(r)
	for _, url := range []string{
		"amqp://guest:s3cret@" + r.server.Address, "amqp://guest:s3cret@" + closed, "amqps://guest:s3cret@" + closed,
		"amqp://guest:s3cret%zz@" + closed, "amqp://guest:s3cret/x@" + closed, "amqp://guest:s3cret#@" + closed,
		"http://guest:s3cret@" + closed, "guest:s3cret@" + closed, "amqp://guest:s3cret@" + closed + ",",
	} {
		if _, err := amqp.Open(r.Context(), url); err == nil || strings.Contains(err.Error(), "s3cret") {
			r.Errorf("%s: %v", url, err)
		}
	}
}

func severalNodes(r rig) {
	r.Open = opener("amqp://guest:guest@127.0.0.1:" + testserver.FreePort(r) + ", " + r.server.Address + "/")
	r.Must(r.Producer().Do(r.Context(), 1))
}

// watermill-amqp's own publisher drops what is sent before a queue is declared.
func stockWatermill(r rig) {
	config := wamqp.NewDurableQueueConfig(r.server.URL)
	config.Publish.ConfirmDelivery = true
	open := func(t testing.TB) async.Backend {
		pub, err := wamqp.NewPublisher(config, watermill.NopLogger{})
		r.Must(err)
		sub, err := wamqp.NewSubscriber(config, watermill.NopLogger{})
		r.Must(err)
		backend := async.FromWatermill(pub, sub, async.Competing())
		t.Cleanup(func() { _ = backend.Close() })
		return backend
	}
	backendtest.RunContract(r.TB.(*testing.T), open, nil)
}

// expectTimeout checks that a call ends with its deadline. The test's own timeout catches one that hangs.
func (r rig) expectTimeout(jobs testjobs.Jobs, text string) error {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 200*time.Millisecond)
	defer cancel()
	done := make(chan error)
	go func() { done <- jobs.Text(ctx, 0, text) }()
	err := backendtest.Receive(r, done)
	if !errors.Is(err, context.DeadlineExceeded) {
		r.Errorf("got %v", err)
	}
	return err
}

package nats_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	gonats "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/conformance"
	"github.com/asyncgen/asyncgen/runtime/nats"
)

// lease is shorter than the suite's slow method.
const lease = 5 * time.Second

func open(ctx context.Context, url string) (async.Backend, error) {
	return nats.Open(ctx, url, nats.WithLease(lease))
}

func TestMain(m *testing.M) { backendtest.Main(m, open) }

type rig struct {
	*backendtest.Rig
	server *testserver.Server
	js     jetstream.JetStream
}

func newRig(t *testing.T, server *testserver.Server) rig {
	r := backendtest.NewRig(t, backendtest.At(server.URL, open))
	conn, err := gonats.Connect(server.URL)
	r.Must(err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	r.Must(err)
	return rig{r, server, js}
}

func (r rig) fleet() *backendtest.Fleet { return backendtest.NewFleet(r.Rig, r.server.URL) }

func TestConformance(t *testing.T) {
	t.Parallel()
	conformance.Run(t, backendtest.At(testserver.NATS(t).URL, open))
}

func TestFaults(t *testing.T) {
	t.Parallel()
	server := testserver.NATS(t)
	for name, test := range map[string]func(rig){
		"Kill":                       kill,
		"KillsOfWorkers":             killsOfWorkers,
		"KillsOfTheServer":           killsOfTheServer,
		"Restarts":                   func(r rig) { r.fleet().SurviveRestarts() },
		"ACrashIsCounted":            func(r rig) { r.fleet().CountACrash() },
		"ALostLeaseEndsTheMethod":    func(r rig) { r.LoseALease(server, open) },
		"TheFirstReleasesStream":     theFirstReleasesStream,
		"TheLargestCommand":          theLargestCommand,
		"ADeletedStream":             aDeletedStream,
		"AnAckOutlivesItsStream":     anAckOutlivesItsStream,
		"AWildcardSubscriber":        aWildcardSubscriber,
		"AnotherStreamHasTheSubject": anotherStreamHasTheSubject,
		"AFullStream":                aFullStream,
		"AConsumerWithSmallFetches":  aConsumerWithSmallFetches,
		"ManyIdleWorkers":            manyIdleWorkers,
		"Readiness":                  readiness,
		"AnOperatorsStream":          anOperatorsStream,
	} {
		t.Run(name, func(t *testing.T) { test(newRig(t, server)) })
	}
}

func kill(r rig) {
	fleet := r.fleet()
	fleet.ForgottenAcks = backendtest.JobsPerRound
	fleet.SurviveAKill(backendtest.Restarting(r.server), nil)
}

// A server that is stopped has stored its acks, so this has no more duplicates than any other backend.
func killsOfWorkers(r rig) {
	r.fleet().SurviveKills(func(busy func()) {
		busy()
		r.server.Stop()
		r.server.Start()
	})
}

// The server confirms an ack before it has stored that, and after a kill gives those commands out again.
func killsOfTheServer(r rig) {
	fleet := r.fleet()
	// After a stop, a kill can repeat only the round under way.
	fleet.ForgottenAcks = backendtest.JobsPerRound
	fleet.SurviveKills(func(busy func()) {
		r.server.Stop()
		r.server.Start()
		backendtest.Restarting(r.server)(busy)
	})
}

// The first release had an example on watermill-nats.
// This is its stream, its consumer and its message, with a foreign producer's headers.
func theFirstReleasesStream(r rig) {
	name := r.Queue + "_2Eheavy"
	stream, err := r.js.CreateStream(r.Context(), jetstream.StreamConfig{
		Name:      name,
		Subjects:  []string{name},
		Retention: jetstream.WorkQueuePolicy,
		Replicas:  1,
	})
	r.Must(err)
	_, err = stream.CreateConsumer(r.Context(), jetstream.ConsumerConfig{
		Durable:       "workers",
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       time.Minute,
		MaxAckPending: -1,
	})
	r.Must(err)
	_, err = r.js.PublishMsg(r.Context(), &gonats.Msg{Subject: name, Data: []byte(`{"n":7}`), Header: gonats.Header{
		"_watermill_message_uuid": {"id"}, "async-command": {"heavy"}, "twice": {"a", "b"}, gonats.MsgIdHdr: {"1"},
	}})
	r.Must(err)
	record, tries := backendtest.Record(func(context.Context, int) error { return errors.New("no") })
	r.Worker(async.Config{}, record)
	for attempt := 1; attempt <= 3; attempt++ {
		if try := backendtest.Receive(r, tries); try.N != 7 || try.ID != "id" || try.Attempt != attempt {
			r.Errorf("ran %+v", try)
		}
	}
	consumer, err := stream.Consumer(r.Context(), "workers")
	r.Must(err)
	if consumer.CachedInfo().Config.AckWait != lease {
		r.Errorf("the consumer has %+v", consumer.CachedInfo().Config)
	}
}

func theLargestCommand(r rig) {
	r.Patient = true
	jobs, text := r.Producer(), strings.Repeat("x", 1<<20-4<<10)
	if err := jobs.Text(r.Context(), 1, text); !errors.Is(err, async.ErrTooLarge) || errors.Is(err, async.ErrMayRun) {
		r.Errorf("got %v", err)
	}
	text = text[400:]
	r.Must(jobs.Text(r.Context(), 1, text))
	r.Worker(async.Config{}, func(context.Context, int) error {
		return async.Permanent(errors.New(strings.Repeat("no\n", 9000)))
	})
	dead, err := r.Open(r).Subscribe(r.Context(), r.Queue+".dead")
	r.Must(err)
	if !strings.Contains(string(backendtest.Receive(r, dead).Payload), text) {
		r.Error("its dead letter has lost the arguments")
	}
}

func aDeletedStream(r rig) {
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	jobs := r.Producer()
	for n := range 3 {
		r.Must(errors.Join(r.js.DeleteStream(r.Context(), r.Queue), jobs.Do(r.Context(), n)))
		backendtest.Receive(r, tries)
	}
}

// The new stream's first command has the number of the one that is running.
func anAckOutlivesItsStream(r rig) {
	release := make(chan struct{})
	record, tries := backendtest.Record(func(context.Context, int) error {
		<-release
		return nil
	})
	r.Worker(async.Config{Workers: 1}, record)
	jobs := r.Producer()
	r.Must(jobs.Do(r.Context(), 1))
	backendtest.Receive(r, tries)
	r.Must(errors.Join(r.js.DeleteStream(r.Context(), r.Queue), jobs.Do(r.Context(), 2)))
	config := jetstream.ConsumerConfig{Durable: "workers", AckPolicy: jetstream.AckExplicitPolicy, AckWait: lease}
	_, err := r.js.CreateConsumer(r.Context(), r.Queue, config)
	r.Must(err)
	time.Sleep(200 * time.Millisecond)
	close(release)
	if try := backendtest.Receive(r, tries); try.N != 2 {
		r.Errorf("ran %+v", try)
	}
}

func (r rig) createStream(config jetstream.StreamConfig) jetstream.Stream {
	config.Name, config.Retention = cmp.Or(config.Name, r.Queue), cmp.Or(config.Retention, jetstream.WorkQueuePolicy)
	stream, err := r.js.CreateStream(r.Context(), config)
	r.Must(err)
	r.Cleanup(func() { _ = r.js.DeleteStream(context.Background(), config.Name) })
	return stream
}

// expectRefusal checks that a send is certainly not queued, and that no worker starts.
func (r rig) expectRefusal(part string) {
	r.Helper()
	bus := r.Bus(async.Config{})
	r.Must(testjobs.RegisterJobs(bus, testjobs.Func(func(context.Context, int) error { return nil })))
	for _, err := range []error{testjobs.NewJobsProducer(bus).Do(r.Context(), 1), bus.Start(r.Context())} {
		if !strings.Contains(fmt.Sprint(err), part) || errors.Is(err, async.ErrMayRun) {
			r.Errorf("got %v, want a refusal with %q", err, part)
		}
	}
}

func anOperatorsStream(r rig) {
	for why, config := range map[string]jetstream.StreamConfig{
		"memory storage":     {Storage: jetstream.MemoryStorage},
		"interest retention": {Retention: jetstream.InterestPolicy},
		"discard policy old": {MaxBytes: 1 << 20}, "each subject": {MaxMsgsPerSubject: 5},
	} {
		r.createStream(config)
		r.expectRefusal(why)
		r.Must(r.js.DeleteStream(r.Context(), r.Queue))
	}
	r.createStream(jetstream.StreamConfig{Name: r.Queue + "_2Edead", MaxAge: time.Hour})
	bus := r.Bus(async.Config{})
	r.Must(testjobs.RegisterJobs(bus, testjobs.Func(func(context.Context, int) error { return nil })))
	if err := bus.Start(r.Context()); !strings.Contains(fmt.Sprint(err), "_2Edead: it may drop") {
		r.Errorf("with dead letters that expire, got %v", err)
	}
	r.Must(r.js.DeleteStream(r.Context(), r.Queue))

	r.createStream(jetstream.StreamConfig{MaxAge: time.Hour})
	r.expectRefusal("a maximum age; change that, or open the backend with nats.AcceptLoss()")
	backend, err := nats.FromConn(r.Context(), r.js.Conn(), nats.AcceptLoss())
	r.Must(err)
	record, tries := backendtest.Record(nil)
	bus = r.Sharing(backend).Worker(async.Config{}, record)
	r.Must(testjobs.NewJobsProducer(bus).Do(r.Context(), 1))
	backendtest.Receive(r, tries)
	r.Must(errors.Join(bus.Close(), backend.Close()))
	if r.js.Conn().IsClosed() {
		r.Error("the connection is closed")
	}
}

// The subscriber keeps the server from telling that no stream has a subject.
func aWildcardSubscriber(r rig) {
	_, err := r.js.Conn().Subscribe("*", func(*gonats.Msg) {})
	r.Must(errors.Join(err, r.js.Conn().Flush()))
	r.Must(r.Producer().Do(r.Context(), 1))
	r.Worker(async.Config{}, func(context.Context, int) error { return async.Permanent(errors.New("no")) })
	r.Eventually("the dead letter is stored", func() bool {
		dead, err := r.js.Stream(r.Context(), r.Queue+"_2Edead")
		return err == nil && dead.CachedInfo().State.Msgs == 1
	})
}

func anotherStreamHasTheSubject(r rig) {
	early := r.Producer()
	r.Must(errors.Join(early.Do(r.Context(), 1), r.js.DeleteStream(r.Context(), r.Queue)))
	other := r.createStream(jetstream.StreamConfig{Name: r.Queue + "audit", Subjects: []string{r.Queue}})
	if early.Do(r.Context(), 2) == nil {
		r.Error("a send has gone to the other stream")
	}
	r.expectRefusal("overlap")
	r.createStream(jetstream.StreamConfig{Subjects: []string{r.Queue + "other"}})
	r.expectRefusal("commands are sent to " + r.Queue)
	if info, err := other.Info(r.Context()); err != nil || info.State.Msgs > 0 {
		r.Errorf("the other stream has %+v: %v", info, err)
	}
}

func aFullStream(r rig) {
	r.createStream(jetstream.StreamConfig{MaxBytes: 512 << 10, Discard: jetstream.DiscardNew})
	r.DrainOnceFull(func() {
		if err := r.Ready(r.Bus(async.Config{})); !strings.Contains(fmt.Sprint(err), "is full") {
			r.Errorf("its readiness is %v", err)
		}
	})
}

// There is no room for a dead letter either.
func TestAFullServer(t *testing.T) {
	t.Parallel()
	newRig(t, testserver.NATSWith(t, "jetstream { max_file_store: 1MB }")).DrainOnceFull(func() {})
}

func aConsumerWithSmallFetches(r rig) {
	const commands = 500
	consumer := jetstream.ConsumerConfig{Durable: "workers", AckWait: lease, MaxRequestBatch: 2}
	_, err := r.createStream(jetstream.StreamConfig{}).CreateConsumer(r.Context(), consumer)
	r.Must(err)
	r.SendAll(r.Context(), r.Producer(), 0, commands, 8)
	logger, logged := backendtest.LogLines()
	r.Open = backendtest.At(r.server.URL, func(ctx context.Context, url string) (async.Backend, error) {
		return nats.Open(ctx, url, nats.WithLease(lease), nats.WithLogger(logger))
	})
	record, tries := backendtest.Record(func(context.Context, int) error { return nil })
	r.Worker(async.Config{Workers: 20}, record)
	for range commands {
		backendtest.Receive(r, tries)
	}
	if len(logged) > 0 {
		r.Errorf("it logged %s", <-logged)
	}
}

// The consumer is one that lets few fetches wait, as those of the server's default do for many processes.
func manyIdleWorkers(r rig) {
	consumer := jetstream.ConsumerConfig{
		Durable:    "workers",
		AckPolicy:  jetstream.AckExplicitPolicy,
		AckWait:    lease,
		MaxWaiting: 2,
	}
	_, err := r.createStream(jetstream.StreamConfig{}).CreateConsumer(r.Context(), consumer)
	r.Must(err)
	logger, logged := backendtest.LogLines()
	r.Open = backendtest.At(r.server.URL, func(ctx context.Context, url string) (async.Backend, error) {
		return nats.Open(ctx, url, nats.WithLease(lease), nats.WithLogger(logger))
	})
	const processes, workers = 4, 20
	release := make(chan struct{})
	defer close(release)
	record, tries := backendtest.Record(func(context.Context, int) error { <-release; return nil })
	for range processes {
		r.Worker(async.Config{Workers: workers}, record)
	}
	jobs := r.Producer()
	for n := range processes * workers {
		r.Must(jobs.Do(r.Context(), n))
		backendtest.Receive(r, tries)
	}
	if len(logged) > 0 {
		r.Errorf("it logged %s", <-logged)
	}
}

func readiness(r rig) {
	r.NotReadyDuring(func() func() { r.server.Stop(); return r.server.Start })
	r.NotReadyDuring(r.server.Freeze)
}

func TestALoneLeafNode(t *testing.T) {
	t.Parallel()
	hub := testserver.FreePort(t)
	testserver.NATSWith(t, "leafnodes { listen: \"127.0.0.1:"+hub+"\" }")
	r := newRig(t, testserver.NATSWith(t, `server_name: leaf
		jetstream { domain: leaf }
		leafnodes { remotes: [{url: "nats://127.0.0.1:`+hub+`"}] }`))
	if r.js.Conn().ConnectedClusterName() == "" {
		t.Error("the leaf node has no cluster's name, so this tests nothing")
	}
	r.Must(r.Producer().Do(r.Context(), 1))
}

func TestAClusterKeepsCommandsWithoutTheirLeader(t *testing.T) {
	t.Parallel()
	servers := testserver.NATSCluster(t)
	r := newRig(t, servers[0])
	r.Open, r.Patient = backendtest.At(servers[0].URL+", "+strings.TrimPrefix(servers[1].URL, "nats://"), open), true
	jobs := r.Producer()
	for n := range 20 {
		r.Must(jobs.Do(r.Context(), n))
	}
	stream, err := r.js.Stream(r.Context(), r.Queue)
	r.Must(err)
	if stream.CachedInfo().Config.Replicas != 3 {
		t.Fatalf("the stream has %+v", stream.CachedInfo().Config)
	}
	release := make(chan struct{})
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{Workers: 2}, func(ctx context.Context, n int) error {
		<-release
		return record(ctx, n)
	})
	servers[stream.CachedInfo().Cluster.Leader[0]-'a'].Kill()
	close(release)
	for seen := map[int]bool{}; len(seen) < 20; {
		seen[backendtest.Receive(t, tries).N] = true
	}
}

func TestOpenRefuses(t *testing.T) {
	nobody := "nats://me:hunter2@127.0.0.1:" + testserver.FreePort(t)
	for want, url := range map[string]string{
		"not of the form":   "nats://me:hunter2/x@127.0.0.1",
		"the form nats://":  "hunter2",
		"percent":           "",
		"no servers":        nobody,
		"servers available": strings.Replace(nobody, "@", "%2C@", 1) + ",127.0.0.1:" + testserver.FreePort(t),
	} {
		_, err := open(t.Context(), url)
		if !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", url, err)
		}
	}
	url := testserver.NATS(t).URL
	for want, opt := range map[string]nats.Option{
		"at least 2s": nats.WithLease(time.Second),
		"1 to 5":      nats.WithReplicas(6),
	} {
		if _, err := nats.Open(t.Context(), url, opt); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	r := backendtest.NewRig(t, backendtest.At(url, func(ctx context.Context, url string) (async.Backend, error) {
		return nats.Open(ctx, url, nats.WithReplicas(3))
	}))
	if err := r.Producer().Do(t.Context(), 1); !strings.Contains(fmt.Sprint(err), "replicas") {
		t.Errorf("got %v", err)
	}
}

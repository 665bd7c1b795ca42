package nats_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	gonats "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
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
		"KillsOfWorkers":           killsOfWorkers,
		"KillsOfTheServer":         killsOfTheServer,
		"Restarts":                 func(r rig) { r.fleet().SurviveRestarts() },
		"ACrashIsCounted":          func(r rig) { r.fleet().CountACrash() },
		"ALostLeaseEndsTheMethod":  func(r rig) { r.LoseALease(server, open) },
		"TheFirstReleasesStream":   theFirstReleasesStream,
		"TheFirstReleaseTakesOurs": theFirstReleaseTakesOurs,
		"TheLargestCommand":        theLargestCommand,
		"ADeletedStream":           aDeletedStream,
		"AnOperatorsStream":        anOperatorsStream,
	} {
		t.Run(name, func(t *testing.T) { test(newRig(t, server)) })
	}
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

// The first release had an example on watermill-nats. This is its stream, its consumer and its message, with a foreign producer's headers.
func theFirstReleasesStream(r rig) {
	name := r.Queue + "_2Eheavy"
	stream, err := r.js.CreateStream(r.Context(), jetstream.StreamConfig{Name: name, Subjects: []string{name}, Retention: jetstream.WorkQueuePolicy, Replicas: 1})
	r.Must(err)
	_, err = stream.CreateConsumer(r.Context(), jetstream.ConsumerConfig{Durable: "workers", AckPolicy: jetstream.AckExplicitPolicy, AckWait: time.Minute, MaxAckPending: -1})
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
	if r.Must(err); consumer.CachedInfo().Config.AckWait != lease {
		r.Errorf("the consumer has %+v", consumer.CachedInfo().Config)
	}
}

// That example fails unless it can create each stream again.
func theFirstReleaseTakesOurs(r rig) {
	r.Must(r.Producer().Do(r.Context(), 1))
	_, err := r.js.CreateStream(r.Context(), jetstream.StreamConfig{Name: r.Queue, Subjects: []string{r.Queue}, Retention: jetstream.WorkQueuePolicy, Replicas: 1})
	r.Must(err)
}

func theLargestCommand(r rig) {
	r.Patient = true
	jobs, text := r.Producer(), strings.Repeat("x", 1<<20-4<<10)
	if err := jobs.Text(r.Context(), 1, text); !errors.Is(err, async.ErrTooLarge) || errors.Is(err, async.ErrMayRun) {
		r.Errorf("got %v", err)
	}
	text = text[400:]
	r.Must(jobs.Text(r.Context(), 1, text))
	r.Worker(async.Config{}, func(context.Context, int) error { return async.Permanent(errors.New(strings.Repeat("no\n", 9000))) })
	dead, err := r.Open(r).Subscribe(r.Context(), r.Queue+".dead")
	if r.Must(err); !strings.Contains(string(backendtest.Receive(r, dead).Payload), text) {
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

func anOperatorsStream(r rig) {
	_, err := r.js.CreateStream(r.Context(), jetstream.StreamConfig{Name: r.Queue, Retention: jetstream.WorkQueuePolicy, MaxAge: time.Hour})
	r.Must(err)
	logger, logged := backendtest.LogLines()
	backend, err := nats.FromConn(r.Context(), r.js.Conn(), nats.WithLogger(logger))
	r.Must(err)
	record, tries := backendtest.Record(nil)
	bus := r.Sharing(backend).Worker(async.Config{}, record)
	r.Must(r.Producer().Do(r.Context(), 1))
	backendtest.Receive(r, tries)
	r.Must(errors.Join(bus.Close(), backend.Close()))
	if line := backendtest.Receive(r, logged); !strings.Contains(line, "may drop") || len(logged) > 0 || r.js.Conn().IsClosed() {
		r.Errorf("it logged %s and %d more; the connection is %v", line, len(logged), r.js.Conn().Status())
	}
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
	if r.Must(err); stream.CachedInfo().Config.Replicas != 3 {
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
	for want, url := range map[string]string{"not of the form": "nats://me:hunter2/x@127.0.0.1", "the form nats://": "hunter2", "percent": "", "no servers": nobody,
		"servers available": strings.Replace(nobody, "@", "%2C@", 1) + ",127.0.0.1:" + testserver.FreePort(t),
	} {
		if _, err := open(t.Context(), url); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", url, err)
		}
	}
	url := testserver.NATS(t).URL
	for want, opt := range map[string]nats.Option{"at least 2s": nats.WithLease(time.Second), "1 to 5": nats.WithReplicas(6)} {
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

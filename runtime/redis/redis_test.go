package redis_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	goredis "github.com/redis/go-redis/v9"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/conformance"
	"github.com/asyncgen/asyncgen/runtime/redis"
)

// lease is shorter than the suite's slow method.
const lease = 5 * time.Second

func open(ctx context.Context, url string) (async.Backend, error) {
	return redis.Open(ctx, url, redis.WithLease(lease))
}

func TestMain(m *testing.M) { backendtest.Main(m, open) }

type rig struct {
	*backendtest.Rig
	server *testserver.Server
	client *goredis.Client
}

func newRig(t *testing.T, server *testserver.Server) rig {
	client := goredis.NewClient(&goredis.Options{Addr: strings.TrimPrefix(server.URL, "redis://")})
	t.Cleanup(func() { _ = client.Close() })
	return rig{backendtest.NewRig(t, backendtest.At(server.URL, open)), server, client}
}

func TestRedis(t *testing.T) { testServer(t, testserver.Redis) }

func TestValkey(t *testing.T) { testServer(t, testserver.Valkey) }

func testServer(t *testing.T, start func(testing.TB) *testserver.Server) {
	t.Parallel()
	t.Run("Conformance", func(t *testing.T) {
		t.Parallel()
		conformance.Run(t, backendtest.At(start(t).URL, open))
	})
	t.Run("Faults", func(t *testing.T) {
		t.Parallel()
		server := start(t)
		for name, test := range map[string]func(rig){
			"Kills":                    func(r rig) { backendtest.NewFleet(r.Rig, server.URL).SurviveKills(backendtest.Restarting(server)) },
			"Restarts":                 func(r rig) { backendtest.NewFleet(r.Rig, server.URL).SurviveRestarts() },
			"ACrashIsCounted":          func(r rig) { backendtest.NewFleet(r.Rig, server.URL).CountACrash() },
			"ALostLeaseEndsTheMethod":  func(r rig) { r.LoseALease(server, open) },
			"TheFirstReleasesStream":   theFirstReleasesStream,
			"AnotherGroupKeepsEntries": anotherGroupKeepsEntries,
			"DeletedStreamsAndEntries": deletedStreamsAndEntries,
			"AFullServerIsDrained":     aFullServerIsDrained,
			"ANackOutlivesItsStream":   aNackOutlivesItsStream,
			"UnsafeSettings":           unsafeSettings,
			"FromClientLeavesItOpen":   fromClientLeavesItOpen,
		} {
			t.Run(name, func(t *testing.T) { test(newRig(t, server)) })
		}
	})
}

func (r rig) add(values ...string) string {
	id, err := r.client.XAdd(r.Context(), &goredis.XAddArgs{Stream: r.Queue, Values: values}).Result()
	r.Must(err)
	return id
}

func (r rig) length(stream string) int64 { return r.client.XLen(r.Context(), stream).Val() }

// vanish reads an entry as a worker does that is then killed.
func (r rig) vanish() {
	r.Must(r.client.XReadGroup(r.Context(), &goredis.XReadGroupArgs{Group: "workers", Consumer: "gone", Streams: []string{r.Queue, ">"}, Count: 1}).Err())
}

// The first release had an example on watermill-redisstream. This is what it left: an entry that was read, one that was not, and a foreign one.
func theFirstReleasesStream(r rig) {
	r.Must(r.client.XGroupCreateMkStream(r.Context(), r.Queue, "workers", "0").Err())
	for n := range 2 {
		r.add("async-command", "do", "async-version", "1", "_watermill_message_uuid", fmt.Sprint("id", n), "payload", fmt.Sprintf(`{"n":%d}`, n))
	}
	r.add("something", "else")
	r.vanish()
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	for range 2 {
		if try := backendtest.Receive(r, tries); try.ID != fmt.Sprint("id", try.N) || try.Attempt != 1 {
			r.Errorf("ran %+v", try)
		}
	}
	r.Eventually("nothing is left but the dead letter", func() bool { return r.length(r.Queue) == 0 && r.length(r.Queue+".dead") == 1 })
}

func anotherGroupKeepsEntries(r rig) {
	r.Must(r.client.XGroupCreateMkStream(r.Context(), r.Queue, "audit", "0").Err())
	record, tries := backendtest.Record(nil)
	bus := r.Worker(async.Config{}, record)
	r.Must(r.Producer().Do(r.Context(), 1))
	backendtest.Receive(r, tries)
	if r.Must(bus.Close()); r.length(r.Queue) != 1 || r.client.XPending(r.Context(), r.Queue, "workers").Val().Count != 0 {
		r.Error("the entry is gone, or not acked")
	}
}

func deletedStreamsAndEntries(r rig) {
	r.Must(r.client.XGroupCreateMkStream(r.Context(), r.Queue, "workers", "0").Err())
	id := r.add("async-command", "do")
	r.vanish()
	r.Must(r.client.XDel(r.Context(), r.Queue, id).Err())
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	r.Eventually("the deleted entry is forgotten", func() bool { return r.client.XPending(r.Context(), r.Queue, "workers").Val().Count == 0 })
	r.Must(errors.Join(r.client.Del(r.Context(), r.Queue).Err(), r.Producer().Do(r.Context(), 2)))
	if try := backendtest.Receive(r, tries); try.N != 2 {
		r.Errorf("ran %+v", try)
	}
}

func aFullServerIsDrained(r rig) {
	r.Must(r.Worker(async.Config{}, func(context.Context, int) error { return nil }).Close())
	r.Must(errors.Join(r.Producer().Do(r.Context(), 1), r.client.ConfigSet(r.Context(), "maxmemory", "1").Err()))
	defer func() { r.Must(r.client.ConfigSet(r.Context(), "maxmemory", "0").Err()) }()
	r.Worker(async.Config{}, func(context.Context, int) error { return nil })
	r.Eventually("the command has run", func() bool { return r.length(r.Queue) == 0 })
}

func aNackOutlivesItsStream(r rig) {
	r.add("payload", "first")
	messages, err := r.Open(r).Subscribe(r.Context(), r.Queue)
	r.Must(err)
	first := backendtest.Receive(r, messages)
	r.Must(r.client.Del(r.Context(), r.Queue).Err())
	first.Nack()
	if r.add("payload", "second"); string(backendtest.Receive(r, messages).Payload) != "second" {
		r.Error("the deleted entry came again")
	}
}

func unsafeSettings(r rig) {
	logger, logged := backendtest.LogLines()
	for _, setting := range [][3]string{{"appendfsync", "always", "always"}, {"appendfsync", "everysec", "always"}, {"maxmemory-policy", "allkeys-lru", "noeviction"}} {
		name, value, safe := setting[0], setting[1], setting[2]
		r.Must(r.client.ConfigSet(r.Context(), name, value).Err())
		backend, err := redis.Open(r.Context(), " "+strings.Replace(r.server.URL, "redis", "VALKEY", 1)+"\n", redis.WithLogger(logger))
		r.Must(errors.Join(err, r.client.ConfigSet(r.Context(), name, safe).Err()))
		r.Must(errors.Join(backend.Close(), backend.Close()))
		if value != safe && !strings.Contains(backendtest.Receive(r, logged), name+" to "+safe) || len(logged) > 0 {
			r.Errorf("%s %s has the wrong warnings", name, value)
		}
	}
}

func fromClientLeavesItOpen(r rig) {
	backend, err := redis.FromClient(r.Context(), r.client)
	r.Must(err)
	msg := message.NewMessage("id", nil)
	r.Must(backend.Publish(r.Queue, msg))
	if msg.Metadata["payload"] = "x"; backend.Publish(r.Queue, msg) == nil {
		r.Error("metadata has replaced the payload")
	}
	if r.Must(backend.Close()); r.length(r.Queue) != 1 {
		r.Error("the client is closed")
	}
}

func TestOpenRefuses(t *testing.T) {
	nobody := "redis://:hunter2@127.0.0.1:" + testserver.FreePort(t)
	for want, url := range map[string]string{
		"not of the form": "redis://:hunter2/x@127.0.0.1", "the form redis://": "hunter2", "check its parameters": nobody + "?hunter2=1", "refused": nobody,
		"percent-encode": "redis://127.0.0.1:" + testserver.FreePort(t) + "#hunter2@host",
	} {
		if _, err := open(t.Context(), url); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", url, err)
		}
	}
	if _, err := redis.Open(t.Context(), nobody, redis.WithLease(time.Second)); !strings.Contains(fmt.Sprint(err), "at least 2s") {
		t.Errorf("got %v", err)
	}
}

package redis_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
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

func TestOldestRedis(t *testing.T) { testServer(t, testserver.OldestRedis) }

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
			"Kill": func(r rig) {
				backendtest.NewFleet(r.Rig, server.URL).SurviveAKill(backendtest.Restarting(server), nil)
			},
			"Kills": func(r rig) {
				backendtest.NewFleet(r.Rig, server.URL).SurviveKills(backendtest.Restarting(server))
			},
			"Restarts":                  func(r rig) { backendtest.NewFleet(r.Rig, server.URL).SurviveRestarts() },
			"ACrashIsCounted":           func(r rig) { backendtest.NewFleet(r.Rig, server.URL).CountACrash() },
			"ALostLeaseEndsTheMethod":   func(r rig) { r.LoseALease(server, open) },
			"TheFirstReleasesStream":    theFirstReleasesStream,
			"AnotherGroupKeepsEntries":  anotherGroupKeepsEntries,
			"DeletedStreamsAndEntries":  deletedStreamsAndEntries,
			"AFullServerIsDrained":      aFullServerIsDrained,
			"RetriesPassAFullServer":    retriesPassAFullServer,
			"AMethodSendsToAFullServer": aMethodSendsToAFullServer,
			"Readiness":                 readiness,
			"ANackOutlivesItsStream":    aNackOutlivesItsStream,
			"UnsafeSettings":            unsafeSettings,
			"FromClientLeavesItOpen":    fromClientLeavesItOpen,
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
	r.Must(r.client.XReadGroup(r.Context(), &goredis.XReadGroupArgs{
		Group:    "workers",
		Consumer: "gone",
		Streams:  []string{r.Queue, ">"},
		Count:    1,
	}).Err())
}

// The first release had an example on watermill-redisstream.
// This is what it left: an entry that was read, one that was not, and a foreign one.
func theFirstReleasesStream(r rig) {
	r.Must(r.client.XGroupCreateMkStream(r.Context(), r.Queue, "workers", "0").Err())
	for n := range 2 {
		r.add("async-command", "do", "async-version", "1", "_watermill_message_uuid", fmt.Sprint("id", n), "payload",
			fmt.Sprintf(`{"n":%d}`, n))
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
	r.Eventually("nothing is left but the dead letter", func() bool {
		return r.length(r.Queue) == 0 && r.length(r.Queue+".dead") == 1
	})
}

func anotherGroupKeepsEntries(r rig) {
	r.Must(r.client.XGroupCreateMkStream(r.Context(), r.Queue, "audit", "0").Err())
	record, tries := backendtest.Record(nil)
	bus := r.Worker(async.Config{}, record)
	r.Must(r.Producer().Do(r.Context(), 1))
	backendtest.Receive(r, tries)
	r.Must(bus.Close())
	if r.length(r.Queue) != 1 || r.client.XPending(r.Context(), r.Queue, "workers").Val().Count != 0 {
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
	r.Eventually("the deleted entry is forgotten", func() bool {
		return r.client.XPending(r.Context(), r.Queue, "workers").Val().Count == 0
	})
	r.Must(errors.Join(r.client.Del(r.Context(), r.Queue).Err(), r.Producer().Do(r.Context(), 2)))
	if try := backendtest.Receive(r, tries); try.N != 2 {
		r.Errorf("ran %+v", try)
	}
}

func aFullServerIsDrained(r rig) {
	r.Must(r.Producer().Do(r.Context(), 1))
	defer r.set("maxmemory", "1")()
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
	r.add("payload", "second")
	if string(backendtest.Receive(r, messages).Payload) != "second" {
		r.Error("the deleted entry came again")
	}
}

// set changes a setting of the server, until restore is called.
func (r rig) set(name, value string) (restore func()) {
	old := r.client.ConfigGet(r.Context(), name).Val()[name]
	r.Must(r.client.ConfigSet(r.Context(), name, value).Err())
	return func() { r.Must(r.client.ConfigSet(r.Context(), name, old).Err()) }
}

func retriesPassAFullServer(r rig) {
	used, _ := strconv.Atoi(r.client.InfoMap(r.Context(), "memory").Item("Memory", "used_memory"))
	defer r.set("maxmemory", strconv.Itoa(used+1<<20))()
	// No freed buffer makes room then.
	r.DrainOnceFull(func() { r.set("maxmemory", "1") })
}

func aMethodSendsToAFullServer(r rig) {
	jobs := r.Producer()
	r.Must(jobs.Do(r.Context(), 1))
	used, _ := strconv.Atoi(r.client.InfoMap(r.Context(), "memory").Item("Memory", "used_memory"))
	defer r.set("maxmemory", strconv.Itoa(max(1, used-2<<20)))()
	sent := make(chan int, 1)
	r.Worker(async.Config{Workers: 1}, func(ctx context.Context, n int) error {
		if n == 1 {
			count := 0
			for count < 100 && jobs.Text(ctx, 2, strings.Repeat("x", 256<<10)) == nil {
				count++
			}
			sent <- count
		}
		return nil
	})
	if count := backendtest.Receive(r, sent); count == 0 || count == 100 {
		r.Errorf("the method has sent %d commands", count)
	}
	r.Eventually("all have run", func() bool { return r.length(r.Queue) == 0 })
	if jobs.Do(r.Context(), 3) == nil {
		r.Error("a call from outside a method has passed the limit")
	}
}

func readiness(r rig) {
	r.NotReadyDuring(func() func() { r.server.Stop(); return r.server.Start })
	r.NotReadyDuring(func() func() { return r.set("maxmemory", "1") })
	r.NotReadyDuring(func() func() {
		r.Must(r.client.Do(r.Context(), "REPLICAOF", "127.0.0.1", testserver.FreePort(r)).Err())
		return func() { r.Must(r.client.Do(r.Context(), "REPLICAOF", "NO", "ONE").Err()) }
	})
	if r.length(r.Queue) != 0 {
		r.Error("a probe has left an entry")
	}
}

func unsafeSettings(r rig) {
	ctx := r.Context()
	logger, logged := backendtest.LogLines()
	// as returns the URL of a user who may not run some command. Hosted servers refuse CONFIG.
	as := func(refused string) string {
		r.Must(r.client.Do(ctx, "ACL", "SETUSER", refused, "on", ">pw", "~*", "+@all", "-"+refused).Err())
		return strings.Replace(r.server.URL, "://", "://"+refused+":pw@", 1)
	}
	try := func(url string, opts ...redis.Option) error {
		backend, err := redis.Open(ctx, url, append(opts, redis.WithLogger(logger))...)
		if err == nil {
			r.Must(errors.Join(backend.Close(), backend.Close()))
		}
		return err
	}
	expectRefusal := func(url, fix string) {
		if err := fmt.Sprint(try(url)); !strings.Contains(err, fix) || !strings.Contains(err, "redis.AcceptLoss()") {
			r.Errorf("got %s, want %q", err, fix)
		}
		r.Must(try(url, redis.AcceptLoss()))
	}
	r.Must(errors.Join(try(" "+strings.Replace(r.server.URL, "redis", "VALKEY", 1)+"\n"), try(as("config"))))
	expectRefusal(as("info"), "run INFO")
	for _, setting := range [][3]string{
		{"maxmemory-policy", "allkeys-lru", "to noeviction"},
		{"appendonly", "no", "appendonly to yes"},
	} {
		restore := r.set(setting[0], setting[1])
		expectRefusal(as("config"), setting[2])
		restore()
	}
	r.Eventually("the append-only file is written", func() bool {
		info := r.client.Info(ctx, "persistence").Val()
		return strings.Contains(info, "aof_rewrite_in_progress:0") && strings.Contains(info, "aof_rewrite_scheduled:0")
	})
	defer r.set("appendfsync", "everysec")()
	r.Must(try(r.server.URL))
	if !strings.Contains(backendtest.Receive(r, logged), "appendfsync to always") || len(logged) > 0 {
		r.Error("it has the wrong warnings")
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
	r.Must(backend.Close())
	if r.length(r.Queue) != 1 {
		r.Error("the client is closed")
	}
}

func TestOpenRefuses(t *testing.T) {
	nobody := "redis://:hunter2@127.0.0.1:" + testserver.FreePort(t)
	for want, url := range map[string]string{
		"not of the form":      "redis://:hunter2/x@127.0.0.1",
		"the form redis://":    "hunter2",
		"check its parameters": nobody + "?hunter2=1",
		"refused":              nobody,
		"percent-encode":       "redis://127.0.0.1:" + testserver.FreePort(t) + "#hunter2@host",
	} {
		_, err := open(t.Context(), url)
		if !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", url, err)
		}
	}
	_, err := redis.Open(t.Context(), nobody, redis.WithLease(time.Second))
	if !strings.Contains(fmt.Sprint(err), "at least 2s") {
		t.Errorf("got %v", err)
	}
}

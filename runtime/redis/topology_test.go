package redis_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/conformance"
	"github.com/asyncgen/asyncgen/runtime/redis"
)

func (r rig) port() string {
	_, port, _ := net.SplitHostPort(r.client.Options().Addr)
	return port
}

func TestACluster(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	var nodes []rig
	for i := range 3 {
		bus := testserver.FreePort(t)
		node := newRig(t, testserver.RedisWith(t, "cluster-enabled yes", "cluster-port "+bus))
		node.Must(node.client.ClusterAddSlotsRange(ctx, i*16384/3, (i+1)*16384/3-1).Err())
		for _, other := range nodes {
			node.Must(other.client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", node.port(), bus).Err())
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.Eventually("the cluster is whole", func() bool {
			return strings.Contains(node.client.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	}
	conformance.Run(t, nodes[0].Open)

	defer nodes[2].set("maxmemory-policy", "allkeys-lfu")()
	if _, err := open(ctx, nodes[0].server.URL); !strings.Contains(fmt.Sprint(err), "allkeys-lfu") {
		t.Errorf("with another node that evicts, got %v", err)
	}
}

// The primary dies under a running method, with commands waiting.
func TestASentinelFailover(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	primary := newRig(t, testserver.RedisWith(t, "repl-diskless-sync-delay 0"))
	replica := newRig(t, testserver.RedisWith(t, "replicaof 127.0.0.1 "+primary.port()))
	isLinked := func() bool { return strings.Contains(replica.client.Info(ctx).Val(), "master_link_status:up") }
	replica.Eventually("the replica follows", isLinked)
	sentinel := newRig(t, testserver.RedisWith(t, "sentinel monitor shop 127.0.0.1 "+primary.port()+" 1",
		"sentinel down-after-milliseconds shop 3000", "sentinel failover-timeout shop 5000"))
	if _, err := open(ctx, sentinel.server.URL); !strings.Contains(fmt.Sprint(err), "NewFailoverClient") {
		t.Errorf("opening the Sentinel itself gave %v", err)
	}
	sentinel.Eventually("the Sentinel knows the replica", func() bool {
		return strings.Contains(sentinel.client.Info(ctx).Val(), "slaves=1")
	})

	client := goredis.NewFailoverClient(&goredis.FailoverOptions{
		MasterName:    "shop",
		SentinelAddrs: []string{sentinel.client.Options().Addr},
	})
	t.Cleanup(func() { _ = client.Close() })
	backend, err := redis.FromClient(ctx, client, redis.WithLease(lease))
	primary.Must(err)
	r, failed := primary.Sharing(backend), make(chan struct{})
	began, running := backendtest.Record(func(context.Context, int) error { <-failed; return nil })
	record, ended := backendtest.Record(nil)
	bus := r.Worker(async.Config{Workers: 1}, func(ctx context.Context, n int) error {
		return errors.Join(began(ctx, n), record(ctx, n))
	})
	jobs := testjobs.NewJobsProducer(bus)
	const before = 20
	for n := range before {
		r.Must(jobs.Do(ctx, n))
	}
	backendtest.Receive(t, running)
	r.Eventually("the replica has the commands", func() bool { return replica.length(r.Queue) == before })

	primary.server.Kill()
	close(failed)
	r.Eventually("the replica is the primary", func() bool {
		return strings.Contains(replica.client.Info(ctx).Val(), "role:master")
	})
	r.Eventually("it is ready", func() bool { return r.Ready(bus) == nil })
	// After many failed dials, go-redis repeats the last error for up to a second, even if one connection works.
	r.Eventually("it accepts a command", func() bool { return jobs.Do(ctx, before) == nil })
	for seen := map[int]bool{}; len(seen) <= before; {
		seen[backendtest.Receive(t, ended).N] = true
	}
	r.Eventually("all are acked", func() bool { return replica.length(r.Queue) == 0 })
}

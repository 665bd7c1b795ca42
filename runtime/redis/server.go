package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// This file has what is asked about the server itself.

// info is the answer to INFO, which hosted servers give where they refuse CONFIG.
type info map[string]string

func readInfo(ctx context.Context, server redis.Cmdable) (info, error) {
	text, err := server.Info(ctx).Result()
	found := info{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		found[name] = value
	}
	return found, err
}

// mode is standalone, cluster or sentinel. Valkey has its own name for it.
func (i info) mode() string { return i["redis_mode"] + i["server_mode"] }

func (i info) bytes(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64)
	return n
}

// checkServers refuses each server that may lose accepted commands.
func (s *streams) checkServers(ctx context.Context) error {
	var err error
	switch client := s.client.(type) {
	case *redis.ClusterClient:
		err = client.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
			return s.checkServer(ctx, master)
		})
	case *redis.Ring:
		err = errors.New("a Ring gives a queue to another server while its own is down, " +
			"and strands the commands there; use a Cluster")
	default:
		err = s.checkServer(ctx, client)
	}
	if err != nil {
		return fmt.Errorf("%w, or open the backend with redis.AcceptLoss()", err)
	}
	return nil
}

func (s *streams) checkServer(ctx context.Context, server redis.Cmdable) error {
	settings, err := readInfo(ctx, server)
	if err != nil {
		return fmt.Errorf("the server does not tell whether it keeps commands (%w); let this user run INFO", err)
	}
	if policy := settings["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys-") {
		return fmt.Errorf("the server has the maxmemory-policy %s, so it drops whole queues when its memory is full; "+
			"set that to noeviction", policy)
	}
	if settings["aof_enabled"] != "1" {
		return errors.New("the server has no append-only file, so a restart loses accepted commands; " +
			"set appendonly to yes")
	}
	if sync := server.ConfigGet(ctx, "appendfsync").Val()["appendfsync"]; sync != "" && sync != "always" {
		s.logger.Warn("redis: the server does not sync each write, so a power cut may lose the last commands; " +
			"set appendfsync to always")
	}
	return nil
}

// probe reports why the stream takes no command now. It adds an entry with an ID that is never valid, which
// the server looks at only once it has found that it can write: that it is no replica, and
// has memory and a working disk.
func (s *streams) probe(ctx context.Context, stream string) error {
	err := s.client.XAdd(ctx, &redis.XAddArgs{
		Stream:     stream,
		NoMkStream: true,
		ID:         "0-0",
		Values:     []string{"probe", ""},
	}).Err()
	if errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "The ID specified in XADD") {
		return nil
	}
	return err
}

// hasOverdraft reports whether the server of a stream is less than a tenth and 4 MiB past its maxmemory.
func (s *streams) hasOverdraft(ctx context.Context, stream string) bool {
	var server redis.Cmdable = s.client
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		master, err := cluster.MasterForKey(ctx, stream)
		if err != nil {
			return false
		}
		server = master
	}
	memory, err := readInfo(ctx, server)
	limit := memory.bytes("maxmemory")
	return err == nil && memory.bytes("used_memory")-memory.bytes("mem_not_counted_for_evict") < limit+limit/10+4<<20
}

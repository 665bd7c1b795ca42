// Package redis is the backend on Redis Streams, for Redis 6.2 or later and for Valkey.
// It is a module of its own, so that only a program which uses it gets the client.
//
//	backend, err := redis.Open(ctx, "redis://user:password@host:6379/0")
//
// Each queue is a stream with the consumer group "workers". A command's metadata are plain fields, so any client can send one:
//
//	XADD shop * async-command mail.Mailer.Send payload '{"to":"a@example.com"}'
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/asyncgen/asyncgen/runtime/async"
)

const (
	defaultLease, minLease = 20 * time.Second, 2 * time.Second
	// poolSize leaves room for sends and acks beside the one connection that each idle queue waits on.
	poolSize    = 100
	openTimeout = 10 * time.Second
)

// Option configures [Open] and [FromClient].
type Option func(*streams)

// WithLease sets how long a killed worker's commands wait for another. A worker renews the lease while
// a method runs. The default is 20 seconds, and the least is 2. Give all of a service's processes the same.
func WithLease(d time.Duration) Option { return func(s *streams) { s.lease = d } }

// WithLogger sets where the backend logs unsafe settings, and trouble that it waits out. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *streams) { s.logger = logger } }

// Open connects to the server at url, and fails if that does not answer. The scheme is
// redis, valkey or unix, or for TLS rediss or valkeys. Parameters are those of [redis.ParseURL].
func Open(ctx context.Context, url string, opts ...Option) (async.Backend, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(url), "://")
	config, err := redis.ParseURL(strings.Replace(strings.ToLower(scheme), "valkey", "redis", 1) + "://" + rest)
	// With a # in the password, the client would connect to localhost.
	if err != nil || strings.Contains(rest, "#") {
		// The error may quote the password.
		return nil, errors.New("redis: open: the URL is not of the form redis://user:password@host:port/database; check its parameters, and percent-encode special characters in the password")
	}
	config.PoolSize, config.ContextTimeoutEnabled = cmp.Or(config.PoolSize, poolSize), true
	client := redis.NewClient(config)
	backend, err := open(ctx, &streams{client: client, owned: true}, config.Addr, opts)
	if err != nil {
		_ = client.Close()
	}
	return backend, err
}

// FromClient is like [Open], on a client of yours, which closing the backend leaves open.
// Its pool needs a connection for each queue that is consumed, beside those for sends and acks.
func FromClient(ctx context.Context, client redis.UniversalClient, opts ...Option) (async.Backend, error) {
	if client == nil {
		return nil, errors.New("redis: open: the client is nil")
	}
	return open(ctx, &streams{client: client}, "", opts)
}

func open(ctx context.Context, s *streams, address string, opts []Option) (async.Backend, error) {
	for _, opt := range opts {
		opt(s)
	}
	s.logger, s.lease = cmp.Or(s.logger, slog.Default()), cmp.Or(s.lease, defaultLease)
	if s.lease < minLease {
		return nil, fmt.Errorf("redis: open: the lease is %v, and must be at least %v", s.lease, minLease)
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err := s.client.Ping(ctx).Err(); err != nil {
		return nil, fmt.Errorf("redis: open: %w", err)
	}
	s.warnOfSettings(ctx)
	return async.FromWatermill(s, s, async.Competing(), async.Leasing(), async.ConnectedTo("redis", address)), nil
}

// warnOfSettings says nothing where the server does not tell, as many hosted ones do not.
func (s *streams) warnOfSettings(ctx context.Context) {
	get := func(name string) string { return s.client.ConfigGet(ctx, name).Val()[name] }
	if sync := get("appendfsync"); sync != "" && (sync != "always" || get("appendonly") != "yes") {
		s.logger.Warn("redis: the server may lose accepted commands when it or its machine fails; set appendonly to yes, and appendfsync to always")
	}
	if policy := get("maxmemory-policy"); strings.HasPrefix(policy, "allkeys-") {
		s.logger.Warn("redis: the server drops whole queues when its memory is full; set maxmemory-policy to noeviction", "policy", policy)
	}
}

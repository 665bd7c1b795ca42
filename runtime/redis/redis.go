// Package redis is the backend on Redis Streams, for Redis 6.2 or later and for Valkey.
// It is a module of its own, so that only a program which uses it gets the client.
//
//	backend, err := redis.Open(ctx, "redis://user:password@host:6379/0")
//
// Each queue is a stream with the consumer group "workers".
// A command's metadata are plain fields, so any client can send one:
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

// AcceptLoss lets the backend use a server that may lose accepted commands. Without it, opening refuses a server that
// evicts keys when its memory is full, has no append-only file, or does not allow INFO.
func AcceptLoss() Option { return func(s *streams) { s.acceptsLoss = true } }

// Open connects to the server at url, or to the Cluster that it is a node of, and fails if that does not answer.
// The scheme is redis, valkey or unix, or for TLS rediss or valkeys. Parameters are those of [redis.ParseURL].
func Open(ctx context.Context, url string, opts ...Option) (async.Backend, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(url), "://")
	config, err := redis.ParseURL(strings.Replace(strings.ToLower(scheme), "valkey", "redis", 1) + "://" + rest)
	// With a # in the password, the client would connect to localhost.
	if err != nil || strings.Contains(rest, "#") {
		// The error may quote the password.
		return nil, errors.New("redis: open: the URL is not of the form redis://user:password@host:port/database; " +
			"check its parameters, and percent-encode special characters in the password")
	}
	config.PoolSize, config.ContextTimeoutEnabled = cmp.Or(config.PoolSize, poolSize), true
	s, err := configure(opts)
	if err != nil {
		return nil, err
	}
	if s.client, err = connect(ctx, config); err != nil {
		return nil, fmt.Errorf("redis: open: %w", err)
	}
	s.owned = true
	backend, err := s.open(ctx, config.Addr)
	if err != nil {
		_ = s.client.Close()
	}
	return backend, err
}

// connect returns the kind of client that the server needs.
func connect(ctx context.Context, config *redis.Options) (redis.UniversalClient, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	client := redis.NewClient(config)
	server, err := readInfo(ctx, client)
	if _, answered := errors.AsType[redis.Error](err); err != nil && !answered {
		return nil, errors.Join(err, client.Close())
	}
	switch server.mode() {
	case "sentinel":
		return nil, errors.Join(
			errors.New("the server is a Sentinel; give redis.FromClient a client from NewFailoverClient"),
			client.Close(),
		)
	case "cluster":
		return redis.NewClusterClient(&redis.ClusterOptions{
			Addrs:                 []string{config.Addr},
			ContextTimeoutEnabled: true,
			NewClient: func(node *redis.Options) *redis.Client {
				own := *config
				own.Addr, own.MaxRetries = node.Addr, node.MaxRetries
				return redis.NewClient(&own)
			},
		}), client.Close()
	}
	return client, nil
}

// FromClient is like [Open], on a client of yours, which closing the backend leaves open.
// It may be one for a Sentinel or a Cluster.
// Its pool needs a connection for each queue that is consumed, beside those for sends and acks.
func FromClient(ctx context.Context, client redis.UniversalClient, opts ...Option) (async.Backend, error) {
	if client == nil {
		return nil, errors.New("redis: open: the client is nil")
	}
	s, err := configure(opts)
	if err != nil {
		return nil, err
	}
	s.client = client
	return s.open(ctx, "")
}

// configure returns streams that have yet to be given a client.
func configure(opts []Option) (*streams, error) {
	s := new(streams)
	for _, opt := range opts {
		opt(s)
	}
	s.logger, s.lease = cmp.Or(s.logger, slog.Default()), cmp.Or(s.lease, defaultLease)
	if s.lease < minLease {
		return nil, fmt.Errorf("redis: open: the lease is %v, and must be at least %v", s.lease, minLease)
	}
	return s, nil
}

func (s *streams) open(ctx context.Context, address string) (async.Backend, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err := s.client.Ping(ctx).Err(); err != nil {
		return nil, fmt.Errorf("redis: open: %w", err)
	}
	if !s.acceptsLoss {
		if err := s.checkServers(ctx); err != nil {
			return nil, fmt.Errorf("redis: open: %w", err)
		}
	}
	return async.FromWatermill(s, s, async.Competing(), async.Leasing(), async.Probing(s.probe),
		async.ConnectedTo("redis", address)), nil
}

// Package backends opens any of asyncgen's backends from a URL, so that
// configuration can choose one. It links all of them; a program that needs one
// imports that one's package, which also has its options.
package backends

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/amqp"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
	"github.com/asyncgen/asyncgen/runtime/mysql"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// Option configures [Open] and [OpenStore].
type Option func(*settings)

type settings struct {
	amqp     []amqp.Option
	memory   []memory.Option
	mysql    []mysql.Option
	postgres []postgres.Option
	sqlite   []sqlite.Option
}

// WithLogger sets where the backend logs trouble that it waits out. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(s *settings) {
		WithAMQP(amqp.WithLogger(logger))(s)
		WithMySQL(mysql.WithLogger(logger))(s)
		WithPostgres(postgres.WithLogger(logger))(s)
		WithSQLite(sqlite.WithLogger(logger))(s)
	}
}

// WithAMQP passes options to the RabbitMQ backend. They have no effect if the URL names another backend.
func WithAMQP(opts ...amqp.Option) Option {
	return func(s *settings) { s.amqp = append(s.amqp, opts...) }
}

// WithMemory passes options to the memory backend. They have no effect if the URL names another backend.
func WithMemory(opts ...memory.Option) Option {
	return func(s *settings) { s.memory = append(s.memory, opts...) }
}

// WithMySQL passes options to the MySQL backend. They have no effect if the URL names another backend.
func WithMySQL(opts ...mysql.Option) Option {
	return func(s *settings) { s.mysql = append(s.mysql, opts...) }
}

// WithPostgres passes options to the PostgreSQL backend. They have no effect if the URL names another backend.
func WithPostgres(opts ...postgres.Option) Option {
	return func(s *settings) { s.postgres = append(s.postgres, opts...) }
}

// WithSQLite passes options to the SQLite backend. They have no effect if the URL names another backend.
func WithSQLite(opts ...sqlite.Option) Option {
	return func(s *settings) { s.sqlite = append(s.sqlite, opts...) }
}

// Open opens the backend at url, which is one of:
//
//	memory:
//	sqlite:path/to/file.db
//	postgres://user:password@host/database
//	mysql://user:password@host/database
//	amqp://user:password@host/vhost
//
// postgresql:// and amqps:// work too, and sqlite:///file.db is an absolute path.
//
// Redis and NATS are not among them, since their clients would be in every program. Give their URLs to the Open of
// the modules runtime/redis and runtime/nats.
// Kafka, and any other server that Watermill reaches, is for [async.FromWatermill].
func Open(ctx context.Context, url string, opts ...Option) (async.Backend, error) {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	scheme, rest := split(url)
	switch scheme {
	case "memory":
		if rest != "" && rest != "//" {
			return nil, errors.New(`backends: nothing may follow "memory:"`)
		}
		return memory.New(s.memory...), nil
	case "sqlite":
		return opened(sqlite.Open(ctx, strings.TrimPrefix(rest, "//"), s.sqlite...))
	case "postgres", "postgresql":
		return opened(postgres.Open(ctx, scheme+":"+rest, s.postgres...))
	case "mysql":
		return opened(mysql.Open(ctx, scheme+":"+rest, s.mysql...))
	case "amqp", "amqps":
		return opened(amqp.Open(ctx, scheme+":"+rest, s.amqp...))
	}
	if e, ok := elsewhere(scheme); ok {
		return nil, fmt.Errorf("backends: this package does not link a client of %s; %s", e.server, e.remedy)
	}
	// No part of the URL is shown, since any may be a password.
	return nil, errors.New("backends: the URL must start with memory:, sqlite:, postgres://, mysql:// or amqp://")
}

// unlinked is a server whose backend is in another module.
type unlinked struct{ server, remedy string }

func elsewhere(scheme string) (unlinked, bool) {
	const modules = "add the module github.com/asyncgen/asyncgen/runtime/"
	switch scheme {
	case "redis", "rediss", "valkey", "valkeys":
		return unlinked{"Redis", modules + "redis, and give the URL to redis.Open"}, true
	case "nats":
		return unlinked{"NATS", modules + "nats, and give the URL to nats.Open"}, true
	case "kafka":
		return unlinked{"Kafka", "give the publisher and subscriber of watermill-kafka to async.FromWatermill"}, true
	}
	return unlinked{}, false
}

// OpenStore is like [Open], and returns a value for [async.Config.Store]. It refuses the URL of a broker.
func OpenStore(ctx context.Context, url string, opts ...Option) (async.Store, error) {
	scheme, _ := split(url)
	broker, isBroker := elsewhere(scheme)
	if isBroker || scheme == "amqp" || scheme == "amqps" {
		return nil, fmt.Errorf("backends: %s cannot be a store; use sqlite:, postgres:// or mysql://",
			cmp.Or(broker.server, "RabbitMQ"))
	}
	backend, err := Open(ctx, url, opts...)
	if err != nil {
		return nil, err
	}
	return backend.(async.Store), nil
}

func split(url string) (scheme, rest string) {
	scheme, rest, _ = strings.Cut(strings.TrimSpace(url), ":")
	return strings.ToLower(scheme), rest
}

// opened keeps a nil pointer out of the interface.
func opened[B async.Backend](backend B, err error) (async.Backend, error) {
	if err != nil {
		return nil, err
	}
	return backend, nil
}

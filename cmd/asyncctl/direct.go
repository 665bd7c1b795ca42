package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/adminclient"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/mysql"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// This file reaches a service through its backend, whether or not it runs.

const user = "admin"

func (o *options) logger(least slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(o.stderr, &slog.HandlerOptions{Level: least}))
}

func schemeOf(url string) (scheme, rest string) {
	scheme, rest, _ = strings.Cut(strings.TrimSpace(url), ":")
	return strings.ToLower(scheme), rest
}

// checkExists keeps a mistyped URL from showing a service that has nothing to do.
func checkExists(url string) error {
	switch scheme, rest := schemeOf(url); scheme {
	case "memory":
		return misuse("a memory backend lives in its own process; use -url")
	case "sqlite":
		_, err := os.Stat(strings.TrimPrefix(rest, "//"))
		return err
	}
	return nil
}

// withBus calls fn with a bus that never consumes, on tables that it never migrates.
func (o *options) withBus(ctx context.Context, logger *slog.Logger, fn func(*async.Bus) error) error {
	if o.backend == "" || o.queue == "" {
		return misuse("this needs -backend, and the service's Config.Queue as -queue")
	}
	if err := cmp.Or(checkExists(o.backend), checkExists(o.store)); err != nil {
		return err
	}
	opts := []backends.Option{
		backends.WithLogger(logger), backends.WithPostgres(postgres.WithoutMigrations()),
		backends.WithMySQL(mysql.WithoutMigrations()), backends.WithSQLite(sqlite.WithoutMigrations()),
	}
	backend, err := backends.Open(ctx, o.backend, opts...)
	if err != nil {
		return err
	}
	defer func() { _ = backend.Close() }()
	cfg := async.Config{Queue: o.queue, Passive: true, Logger: logger, Queues: map[string]async.QueueConfig{}}
	for name := range strings.FieldsSeq(strings.ReplaceAll(o.dedicated, ",", " ")) {
		cfg.Queues[name] = async.QueueConfig{}
	}
	if o.store != "" {
		if cfg.Store, err = backends.OpenStore(ctx, o.store, opts...); err != nil {
			return err
		}
		defer func() { _ = cfg.Store.Close() }()
	}
	bus, err := async.New(backend, cfg)
	if err != nil {
		return err
	}
	o.warnOfUnknownQueue(ctx, bus)
	return errors.Join(fn(bus), bus.Close())
}

// warnOfUnknownQueue is for a misspelled name.
// It also has the bus learn the service's commands before it is asked about one.
func (o *options) warnOfUnknownQueue(ctx context.Context, bus *async.Bus) {
	// Any reading of the backlog begins with the commands that workers have registered.
	_, err := bus.Backlog().Count(ctx, async.BacklogQuery{ID: "-", State: async.StateRunning})
	if inspector, _ := bus.AsyncInspector(); err == nil && len(inspector.Summary().Commands) == 0 {
		o.warn(fmt.Sprintf("no worker of a service with the queue %q has ever used this database; check -queue",
			o.queue))
	}
}

func (o *options) withOwnPage(ctx context.Context, fn func(context.Context, *adminclient.Client) error) error {
	return o.withBus(ctx, o.logger(slog.LevelError), func(bus *async.Bus) error {
		secret := rand.Text()
		page, err := admin.New(bus, admin.Config{Authorize: admin.Credentials(user, secret)})
		if err != nil {
			return err
		}
		return fn(ctx, adminclient.Over(page, secret))
	})
}

// serve gives the page until ctx ends.
func (o *options) serve(ctx context.Context) error {
	return o.withBus(ctx, o.logger(slog.LevelInfo), func(bus *async.Bus) error {
		secret, shown := strings.TrimSpace(o.getenv("ASYNCCTL_TOKEN")), "in ASYNCCTL_TOKEN"
		if secret == "" {
			secret = rand.Text()
			shown = secret
		}
		page, err := admin.New(bus, admin.Config{Authorize: admin.Credentials(user, secret), ReadOnly: o.readOnly})
		if err != nil {
			return err
		}
		listener, err := net.Listen("tcp", o.listen)
		if err != nil {
			return err
		}
		mux := http.NewServeMux()
		mux.Handle("/", page)
		server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		_, _ = fmt.Fprintf(o.stdout, "The page is http://%s/ (user %s, password %s).\n", listener.Addr(), user, shown)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}

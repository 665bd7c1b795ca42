package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlpool"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

const (
	pingTimeout = sqlpool.PingTimeout
	// connectTimeout bounds a new connection, unless the URL has connect_timeout.
	connectTimeout = 10 * time.Second
	// maxIdle is how long one of the engine's connections is kept that it has had no use for.
	maxIdle = 3 * time.Second
)

// pools is the connections to a server. It replaces those that have gone
// silent, and those that a failover has left read-only.
type pools struct {
	// app is the application's pool, and own the engine's.
	app, own *pgxpool.Pool
	ownsApp  bool
	// turns has a token for each connection of app that the backend has, or is getting.
	turns chan struct{}
	// wasReadOnly says that the last write was refused for that reason.
	wasReadOnly atomic.Bool
}

// newPool returns a pool that soon gives up a silent connection.
func newPool(ctx context.Context, config *pgxpool.Config) (pool *pgxpool.Pool, err error) {
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	timeout, beforeClose := cmp.Or(config.PingTimeout, pingTimeout), config.BeforeClose
	config.ShouldPing = func(ctx context.Context, idle pgxpool.ShouldPingParams) bool {
		if idle.IdleDuration <= time.Second {
			return false
		}
		ping, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		err := idle.Conn.Ping(ping)
		if err != nil && ctx.Err() == nil {
			// The others have most likely gone the same way, and each would take as long to tell.
			pool.Reset()
		}
		// The pool's own ping then fails at once, and it drops the connection.
		return err != nil
	}
	config.BeforeClose = func(conn *pgx.Conn) {
		if beforeClose != nil {
			beforeClose(conn)
		}
		hangUp(conn)
	}
	pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	return pool, err
}

// hangUp closes the socket of a broken connection. pgx would keep its place
// in the pool for 15 seconds, waiting for the server to close first.
func hangUp(conn *pgx.Conn) {
	if conn.IsClosed() {
		_ = conn.PgConn().Conn().Close()
	}
}

func newPools(ctx context.Context, app *pgxpool.Pool, ownsApp bool, size int) (*pools, error) {
	config := app.Config()
	p := &pools{app: app, ownsApp: ownsApp, turns: make(chan struct{}, config.MaxConns)}
	config.MaxConns = int32(min(size, math.MaxInt32))
	config.MinConns = 0
	config.MinIdleConns = 0
	config.MaxConnIdleTime = maxIdle
	// Each check reverses the order of the idle connections. With more checks, two would take turns and both stay.
	config.HealthCheckPeriod = maxIdle + time.Second
	config.ConnConfig.OnNotification = nil
	// An application's tracer would report each poll.
	config.ConnConfig.Tracer = nil
	var err error
	p.own, err = newPool(ctx, config)
	return p, err
}

// close does not wait long: a pool closes only when its connections are back, and a method may never return its own.
func (p *pools) close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		p.own.Close()
		if p.ownsApp {
			p.app.Close()
		}
	}()
	driver.Sleep(pingTimeout, closed)
}

// extraConn takes a connection out of the engine's pool, for the listener.
func (p *pools) extraConn(ctx context.Context) (conn *pgx.Conn, closeConn func(), err error) {
	pooled, err := p.own.Acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	conn = pooled.Hijack()
	return conn, func() {
		ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
		defer cancel()
		hangUp(conn)
		_ = conn.Close(ctx)
	}, nil
}

// send runs a batch on one of the engine's connections.
func (p *pools) send(ctx context.Context, conn *pgxpool.Conn, batch *pgx.Batch) error {
	err := conn.SendBatch(ctx, batch).Close()
	switch {
	case sqlState(err) == readOnly:
		// A new connection may find the new primary.
		p.wasReadOnly.Store(true)
		p.own.Reset()
	case err != nil && errors.Is(context.Cause(ctx), sqlq.ErrSilent):
		p.own.Reset()
		return fmt.Errorf("%w: %w", sqlq.ErrSilent, err)
	}
	return err
}

// wrote notes a commit.
// If it is the first after a read-only time, the application's connections may have stayed read-only.
func (p *pools) wrote() {
	if p.wasReadOnly.Load() && p.wasReadOnly.Swap(false) {
		p.app.Reset()
	}
}

// borrow returns a connection of the application's pool on which begin has worked, and the function that gives it back.
// It waits as long as ctx for a pool that is in use, and only a moment for a connection that is silent.
func (p *pools) borrow(ctx context.Context, begin func(context.Context, *pgx.Conn) error) (giveBack func(), err error) {
	// Waiting here keeps callers in order, where the short tries below would not.
	select {
	case p.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, fmt.Errorf("all %d connections of the pool are in use: %w", cap(p.turns), ctx.Err())
	}
	for misses := 0; ; {
		conn, err := p.acquire(ctx)
		switch {
		case err == nil && misses == 0 && isReadOnly(ctx, conn.Conn()):
			p.app.Reset()
			conn.Release()
			misses++
			continue
		case err == nil:
			try, cancel := context.WithTimeout(ctx, pingTimeout<<misses)
			err = begin(try, conn.Conn())
			cancel()
			release := func() {
				hangUp(conn.Conn())
				conn.Release()
			}
			if err == nil {
				return sync.OnceFunc(func() {
					release()
					<-p.turns
				}), nil
			}
			broken := conn.Conn().IsClosed()
			release()
			if broken && ctx.Err() == nil && misses < 2 {
				p.app.Reset()
				misses++
				continue
			}
		}
		<-p.turns
		return nil, err
	}
}

// acquire bounds the pool's ping, since the application may have set no PingTimeout.
func (p *pools) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	for {
		try, cancel := context.WithTimeout(ctx, 2*pingTimeout)
		conn, err := p.app.Acquire(try)
		late := try.Err() != nil
		cancel()
		if err == nil || !late || ctx.Err() != nil {
			return conn, err
		}
		// With connections to spare, it was not waiting for one.
		if p.app.Stat().IdleConns() > 0 {
			p.app.Reset()
		}
	}
}

// isReadOnly uses what PostgreSQL 14 and later report unasked, and asks PostgreSQL 13.
func isReadOnly(ctx context.Context, conn *pgx.Conn) bool {
	status := conn.PgConn().ParameterStatus
	if standby := status("in_hot_standby"); standby != "" {
		return standby == "on" || status("default_transaction_read_only") == "on"
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	var readOnly string
	// A connection that does not answer fails at its next use.
	_ = conn.QueryRow(ctx, "SHOW transaction_read_only").Scan(&readOnly)
	return readOnly == "on"
}

// Package sqlpool begins and ends transactions on an application's database/sql pool, and never waits long for a silent
// connection.
//
// database/sql alone would wait: it gives a driver no context for a commit or a rollback, and some drivers ignore the
// end of a context in other calls too.
package sqlpool

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// PingTimeout bounds a call that costs the server nothing, such as a BEGIN or a rollback.
const PingTimeout = 2 * time.Second

// Steps are what a database adds to each transaction. Any but Commit may be nil.
type Steps struct {
	// Before and Begun come on either side of the BEGIN.
	Before func(context.Context, *sql.Conn) error
	Begun  func(context.Context, *sql.Tx) error
	// Commit must commit, by a statement or with [sql.Tx.Commit].
	// Rollback comes before [sql.Tx.Rollback], unless Commit has worked.
	Commit, Rollback func(context.Context, *sql.Tx) error
	// After gives the connection its own settings back, once the transaction has ended.
	After func(context.Context, *sql.Conn) error
}

// Begin opens a transaction whose handle is a *sql.Tx. ctx bounds only the wait for it.
// Each try asks for steps of its own, since those of one that was given up may still be running.
func Begin(ctx context.Context, pool *sql.DB, steps func() Steps) (*driver.Tx, error) {
	// Each idle connection may be unfit, as after a restart or a failover. A new one then has the last word.
	for late, spare := 0, pool.Stats().Idle; ; {
		// A pool that is in use takes as long as a connection that is silent. Only the latter is lost by giving up.
		try, cancel := context.WithTimeout(ctx, PingTimeout<<min(late/4, 3))
		l := &loan{steps: steps()}
		l.lasting, l.abandon = context.WithCancel(context.WithoutCancel(ctx))
		err := l.within(try, func() error { return l.begin(pool) })
		timedOut := try.Err() != nil
		cancel()
		if err == nil {
			end := sync.OnceFunc(l.end)
			return &driver.Tx{Handle: l.tx, Rollback: end, Commit: func(ctx context.Context) error {
				defer end()
				return l.within(ctx, l.commit)
			}}, nil
		}
		l.discard()
		switch stats := pool.Stats(); {
		case ctx.Err() != nil && stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections:
			return nil, fmt.Errorf("all connections of the pool are in use: %w", ctx.Err())
		case ctx.Err() != nil:
			return nil, err
		case timedOut:
			late++
		case spare > 0:
			spare--
		default:
			return nil, err
		}
	}
}

// loan is a connection of the pool, with a transaction.
type loan struct {
	steps Steps
	// lasting is the context of each call to the driver.
	// database/sql rolls back when that ends, though a late nil from a method is success.
	lasting context.Context
	abandon context.CancelFunc

	// mu is held by each call, which may go on after it was abandoned.
	mu        sync.Mutex
	conn      *sql.Conn
	tx        *sql.Tx
	committed bool
}

// within runs fn, and gives the connection up if ctx ends first.
func (l *loan) within(ctx context.Context, fn func() error) error {
	if l.lasting.Err() != nil {
		return sql.ErrTxDone
	}
	done := make(chan error, 1)
	l.mu.Lock()
	go func() {
		defer l.mu.Unlock()
		done <- fn()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		l.abandon()
		return context.Cause(ctx)
	}
}

func (l *loan) begin(pool *sql.DB) (err error) {
	if l.conn, err = pool.Conn(l.lasting); err == nil && l.steps.Before != nil {
		err = l.steps.Before(l.lasting, l.conn)
	}
	if err == nil {
		l.tx, err = l.conn.BeginTx(l.lasting, nil)
	}
	if err == nil && l.steps.Begun != nil {
		err = l.steps.Begun(l.lasting, l.tx)
	}
	return err
}

func (l *loan) commit() error {
	err := l.steps.Commit(l.lasting, l.tx)
	l.committed = err == nil
	return err
}

// end rolls back what is not committed, and gives the connection back.
func (l *loan) end() {
	ctx, cancel := context.WithTimeout(context.Background(), PingTimeout)
	defer cancel()
	if l.within(ctx, func() (err error) {
		if !l.committed && l.steps.Rollback != nil {
			err = l.steps.Rollback(l.lasting, l.tx)
		}
		if failure := l.tx.Rollback(); err == nil && !errors.Is(failure, sql.ErrTxDone) {
			err = failure
		}
		if err == nil && l.steps.After != nil {
			err = l.steps.After(l.lasting, l.conn)
		}
		if err == nil {
			err = l.conn.Close()
		}
		return err
	}) != nil {
		l.discard()
	}
	l.abandon()
}

// discard closes the connection once the driver has let go of it, and waits only a moment for that.
func (l *loan) discard() {
	l.abandon()
	done := make(chan struct{})
	go func() {
		defer close(done)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.conn != nil {
			Discard(l.conn)
		}
	}()
	driver.Sleep(PingTimeout/20, done)
}

// Discard closes a connection, so that its pool does not hand it out again.
func Discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
}

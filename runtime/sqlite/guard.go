package sqlite

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"sync"
)

// SQLite rolls a whole transaction back by itself at some errors, and database/sql does not notice.
// Each later statement would then commit alone.
// The application may run those on the *sql.Tx itself, so only a driver can stop them. This file has that driver.

var errEnded = errors.New("the transaction has ended early; " +
	"SQLite rolls one back when a write is interrupted by its context, " +
	"at a full disk or an I/O error, and for ON CONFLICT ROLLBACK")

// checkOpen fails if a connection has no transaction. SQL has no way to ask, but to begin one.
// run must use a query, since one driver clears last_insert_rowid() before any other statement.
func checkOpen(run func(statement string) error) error {
	err := run("BEGIN")
	switch {
	case err == nil:
		return errors.Join(errEnded, run("ROLLBACK"))
	case says(err, "within a transaction"):
		return nil
	}
	return err
}

// driverConn and driverStmt are what the guard needs of a driver.
type (
	driverConn interface {
		sqldriver.ConnPrepareContext
		sqldriver.ExecerContext
	}
	driverStmt interface {
		sqldriver.Stmt
		sqldriver.StmtExecContext
		sqldriver.StmtQueryContext
	}
)

// guards is a pool with no connections of its own. It makes a *sql.Tx of the transaction of another pool's connection.
type guards struct{ pool *sql.DB }

func newGuards(d sqldriver.Driver) guards {
	pool := sql.OpenDB(guardConnector{d})
	pool.SetMaxIdleConns(0)
	return guards{pool}
}

// adopt returns the open transaction of conn, guarded.
// Once that has ended, giveBack returns when conn can be used again.
func (g guards) adopt(ctx context.Context, conn *sql.Conn) (tx *sql.Tx, giveBack func(), err error) {
	lent, returned := make(chan *guardedConn), make(chan error, 1)
	go func() {
		returned <- conn.Raw(func(raw any) error {
			inner, ok := raw.(driverConn)
			if !ok {
				return fmt.Errorf("the driver's %T takes no contexts", raw)
			}
			closed := make(chan struct{})
			lent <- &guardedConn{inner, sync.OnceFunc(func() { close(closed) })}
			<-closed
			return nil
		})
	}()
	select {
	case c := <-lent:
		// database/sql would roll back when the context ends, though a late nil from a method is success.
		tx, err = g.pool.BeginTx(context.WithValue(context.WithoutCancel(ctx), guardKey{}, c), nil)
		if err != nil {
			c.close()
			<-returned
			return nil, nil, err
		}
		return tx, func() { <-returned }, nil
	case err := <-returned:
		return nil, nil, err
	}
}

type guardKey struct{}

// guardConnector takes each connection from the context.
type guardConnector struct{ driver sqldriver.Driver }

func (c guardConnector) Driver() sqldriver.Driver { return c.driver }

func (guardConnector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	return ctx.Value(guardKey{}).(*guardedConn), nil
}

// guardedConn is a connection and its transaction. It runs no statement once that has ended.
type guardedConn struct {
	inner driverConn
	close func()
}

// run runs a statement that gives no rows, as a query.
func (c *guardedConn) run(statement string) error {
	stmt, err := c.prepare(context.Background(), statement)
	if err != nil {
		return err
	}
	defer func() { _ = stmt.Close() }()
	rows, err := stmt.QueryContext(context.Background(), nil)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	if err := rows.Next(nil); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (c *guardedConn) check() error { return checkOpen(c.run) }

func (c *guardedConn) Begin() (sqldriver.Tx, error) { return c, nil }

func (c *guardedConn) Commit() error {
	err := c.check()
	if err == nil {
		err = c.run("COMMIT")
	}
	if err != nil {
		// The transaction may still be open, as after a deferred constraint.
		_ = c.Rollback()
	}
	return err
}

func (c *guardedConn) Rollback() error { return c.run("ROLLBACK") }

func (c *guardedConn) Close() error {
	c.close()
	return nil
}

func (c *guardedConn) CheckNamedValue(value *sqldriver.NamedValue) error {
	if checker, ok := c.inner.(sqldriver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return sqldriver.ErrSkip
}

func (c *guardedConn) ExecContext(
	ctx context.Context, query string, args []sqldriver.NamedValue,
) (sqldriver.Result, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	return c.inner.ExecContext(ctx, query, args)
}

func (c *guardedConn) QueryContext(
	ctx context.Context, query string, args []sqldriver.NamedValue,
) (sqldriver.Rows, error) {
	querier, ok := c.inner.(sqldriver.QueryerContext)
	if !ok {
		return nil, sqldriver.ErrSkip
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	return querier.QueryContext(ctx, query, args)
}

func (c *guardedConn) Prepare(query string) (sqldriver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *guardedConn) PrepareContext(ctx context.Context, query string) (sqldriver.Stmt, error) {
	stmt, err := c.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return &guardedStmt{stmt, c}, nil
}

func (c *guardedConn) prepare(ctx context.Context, query string) (driverStmt, error) {
	stmt, err := c.inner.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	inner, ok := stmt.(driverStmt)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the driver's %T takes no contexts", stmt), stmt.Close())
	}
	return inner, nil
}

// guardedStmt is a prepared statement of a [guardedConn].
type guardedStmt struct {
	driverStmt
	conn *guardedConn
}

func (s *guardedStmt) CheckNamedValue(value *sqldriver.NamedValue) error {
	if checker, ok := s.driverStmt.(sqldriver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return s.conn.CheckNamedValue(value)
}

func (s *guardedStmt) ExecContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	if err := s.conn.check(); err != nil {
		return nil, err
	}
	return s.driverStmt.ExecContext(ctx, args)
}

func (s *guardedStmt) QueryContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	if err := s.conn.check(); err != nil {
		return nil, err
	}
	return s.driverStmt.QueryContext(ctx, args)
}

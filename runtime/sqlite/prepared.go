package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// maxPrepared bounds the statements that one connection keeps.
const maxPrepared = 200

// preparer is a connection or a transaction.
type preparer interface {
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// prepared is a [sqlq.Querier] that prepares each statement once.
//
// Its statements ignore contexts. They are short, SQLite would roll a whole transaction back if one were interrupted,
// and the driver would spend a goroutine on each to watch for that.
type prepared struct {
	sqlq.Std
	on      preparer
	byQuery map[string]*sql.Stmt
}

func newPrepared(on preparer) *prepared {
	p := &prepared{on: on, byQuery: map[string]*sql.Stmt{}}
	p.DB = p
	return p
}

func (p *prepared) statement(query string) (*sql.Stmt, error) {
	if stmt, ok := p.byQuery[query]; ok {
		return stmt, nil
	}
	if len(p.byQuery) == maxPrepared {
		_ = p.close()
	}
	stmt, err := p.on.PrepareContext(context.Background(), query)
	if err == nil {
		p.byQuery[query] = stmt
	}
	return stmt, err
}

func (p *prepared) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := p.statement(query)
	if err != nil {
		return nil, err
	}
	return stmt.Exec(args...)
}

func (p *prepared) QueryContext(_ context.Context, query string, args ...any) (*sql.Rows, error) {
	stmt, err := p.statement(query)
	if err != nil {
		return nil, err
	}
	return stmt.Query(args...)
}

func (p *prepared) close() (err error) {
	for _, stmt := range p.byQuery {
		err = errors.Join(err, stmt.Close())
	}
	clear(p.byQuery)
	return err
}

// preparedPool is a pool that prepares its first so many queries once for each connection.
// Those that the engine repeats come early, and others are not worth keeping.
type preparedPool struct {
	*sql.DB
	byQuery sync.Map
	size    atomic.Int64
}

func (p *preparedPool) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if known, ok := p.byQuery.Load(query); ok {
		return known.(*sql.Stmt).QueryContext(ctx, args...)
	}
	if p.size.Load() >= maxPrepared {
		return p.DB.QueryContext(ctx, query, args...)
	}
	stmt, err := p.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if _, isKnown := p.byQuery.LoadOrStore(query, stmt); isKnown {
		_ = stmt.Close()
	} else {
		p.size.Add(1)
	}
	return p.QueryContext(ctx, query, args...)
}

package sqlq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

func (u use) timeout() time.Duration {
	if u == slow || u == background {
		return scanTimeout
	}
	return statementTimeout
}

// read runs a query outside any transaction.
func (e *Engine) read(ctx context.Context, u use, query string, args []any, row func(Scanner) error) error {
	return e.tryReading(ctx, u, row, func(ctx context.Context, row func(Scanner) error) error {
		return e.db.Query(ctx, e.dialect.SQL(query), args, row)
	})
}

// search runs one outside any transaction.
func (e *Engine) search(ctx context.Context, s Search, row func(Scanner) error) error {
	return e.searchAs(ctx, brief, s, row)
}

func (e *Engine) searchAs(ctx context.Context, u use, s Search, row func(Scanner) error) error {
	if len(s.Args) == 0 {
		return nil
	}
	return e.tryReading(ctx, u, row, func(ctx context.Context, row func(Scanner) error) error {
		return e.db.Search(ctx, s, row)
	})
}

// tryReading tries again where the connection that it got had gone stale.
func (e *Engine) tryReading(
	ctx context.Context, u use, row func(Scanner) error, read func(context.Context, func(Scanner) error) error,
) error {
	for misses, began := 0, time.Now(); ; misses++ {
		started := false
		err := e.connections.run(ctx, u, u.timeout(), func(ctx context.Context) error {
			return read(ctx, func(s Scanner) error {
				started = true
				return row(s)
			})
		})
		if err == nil || started || misses > e.settings.Connections || time.Since(began) >= 2*u.timeout() ||
			ctx.Err() != nil || e.db.Classify(err) == Refused {
			return e.named(err)
		}
	}
}

// write runs fn in a transaction of its own.
func (e *Engine) write(ctx context.Context, u use, fn func(context.Context, Writer) error) error {
	return e.named(e.connections.run(ctx, u, statementTimeout, func(ctx context.Context) error {
		w, err := e.db.Writer(ctx)
		if err != nil {
			return err
		}
		defer w.Close()
		if err := fn(ctx, w); err != nil {
			return err
		}
		if _, err := w.Apply(ctx, Step{}, true); err != nil {
			return fmt.Errorf("commit: %w", err)
		}
		return nil
	}))
}

// writePatiently is write, tried again for as long as another transaction is in its way.
func (e *Engine) writePatiently(ctx context.Context, fn func(context.Context, Writer) error) error {
	for misses := 0; ; misses++ {
		began := false
		err := e.write(ctx, slow, func(ctx context.Context, w Writer) error {
			began = true
			return fn(ctx, w)
		})
		locked := !began && e.dialect.OneWriter && e.life.Err() == nil && errors.Is(err, context.DeadlineExceeded)
		if err == nil || !locked && e.db.Classify(err) != Busy || !driver.Pause(ctx, misses) {
			return err
		}
	}
}

// exec runs one statement, and returns the number of rows that it changed.
func (e *Engine) exec(ctx context.Context, query string, args ...any) (int64, error) {
	var n int64
	err := e.write(ctx, slow, func(ctx context.Context, w Writer) (err error) {
		n, err = w.Exec(ctx, e.dialect.SQL(query), args...)
		return err
	})
	if err != nil {
		return 0, err
	}
	return n, nil
}

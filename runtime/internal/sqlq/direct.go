package sqlq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// bounded returns the context of one call to the database, which has a deadline whether or not its caller has.
func bounded(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, ErrSilent)
}

// direct runs fn beside the committers, on one of the connections that they leave.
func (e *Engine) direct(ctx context.Context, timeout time.Duration, fn func(context.Context) error) error {
	return e.limited(ctx, e.directConnections, timeout, fn)
}

// limited runs fn with a token in connections.
func (e *Engine) limited(
	ctx context.Context, connections chan struct{}, timeout time.Duration, fn func(context.Context) error,
) error {
	if err := context.Cause(e.life); err != nil {
		return err
	}
	ctx, cancel := driver.Either(ctx, e.life)
	defer cancel()
	select {
	case connections <- struct{}{}:
		defer func() { <-connections }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	ctx, cancel = bounded(ctx, timeout)
	defer cancel()
	return fn(ctx)
}

// awaitDirect waits, after the engine's life has ended, for the statements that this has interrupted. SQLite
// folds its log into the file only as the last connection closes, which one that is in use would put off.
func (e *Engine) awaitDirect() {
	timeout := time.After(closeGrace)
	for _, connections := range []chan struct{}{e.directConnections, e.flowConnection} {
		for range cap(connections) {
			select {
			case connections <- struct{}{}:
			case <-timeout:
				return
			}
		}
	}
}

// read runs a query outside any transaction. It tries again where the connection that it got had gone stale.
func (e *Engine) read(
	ctx context.Context, timeout time.Duration, query string, args []any, row func(Scanner) error,
) error {
	for misses, began := 0, time.Now(); ; misses++ {
		started := false
		err := e.direct(ctx, timeout, func(ctx context.Context) error {
			return e.db.Query(ctx, e.dialect.SQL(query), args, func(s Scanner) error {
				started = true
				return row(s)
			})
		})
		if err == nil || started || misses == Connections || time.Since(began) >= 2*timeout || ctx.Err() != nil ||
			e.db.Classify(err) == Refused {
			return e.named(err)
		}
	}
}

// write runs fn in a transaction of its own.
func (e *Engine) write(ctx context.Context, fn func(context.Context, Writer) error) error {
	return e.named(e.direct(ctx, statementTimeout, func(ctx context.Context) error {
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
		err := e.write(ctx, func(ctx context.Context, w Writer) error {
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
	err := e.write(ctx, func(ctx context.Context, w Writer) (err error) {
		n, err = w.Exec(ctx, e.dialect.SQL(query), args...)
		return err
	})
	if err != nil {
		return 0, err
	}
	return n, nil
}

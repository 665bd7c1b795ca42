package sqlq

import (
	"context"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Identity tells a store from others, and from copies of it.
type Identity struct{ ID, Location string }

func (e *Engine) identify(ctx context.Context, q Reader) (Identity, error) {
	var found Identity
	err := q.Query(ctx, e.identityQuery, nil, func(row Scanner) error { return row.Scan(&found.ID, &found.Location) })
	return found, err
}

// Begin implements [driver.Store].
func (e *Engine) Begin(ctx context.Context) (*driver.Tx, error) {
	if begin := e.settings.BeginForMethods; begin != nil {
		return e.begin(ctx, begin)
	}
	return e.begin(ctx, e.db.Begin)
}

func (e *Engine) begin(ctx context.Context, begin func(context.Context) (*driver.Tx, error)) (*driver.Tx, error) {
	if err := context.Cause(e.open); err != nil {
		return nil, e.named(err)
	}
	tx, err := begin(ctx)
	if err != nil {
		return nil, e.named(fmt.Errorf("begin a transaction: %w", err))
	}
	if tx.Owner = e; e.quickPoller != nil {
		commit := tx.Commit
		tx.Commit = func(ctx context.Context) error {
			defer e.quickPoller.committed()
			return commit(ctx)
		}
	}
	return tx, nil
}

// MarkDone implements [driver.Store].
func (e *Engine) MarkDone(ctx context.Context, mark driver.Record, others ...driver.Record) error {
	tx, err := e.Join(ctx)
	if err != nil {
		return e.named(err)
	}
	ctx, cancel := bounded(ctx, statementTimeout)
	defer cancel()
	if err := tx.MarkDone(ctx, mark); err != nil || len(others) == 0 {
		return e.named(err)
	}
	if tx, ok := tx.(FragileTx); ok {
		return e.named(tx.MarkOthers(ctx, others))
	}
	return e.Commit(ctx, driver.Write{Set: others})
}

// Join returns the context's transaction, once it is sure that this is the store's database.
func (e *Engine) Join(ctx context.Context) (Tx, error) {
	tx := driver.TxFrom(ctx)
	q := e.db.Join(tx.Handle)
	if q == nil {
		return nil, driver.ErrForeignTx
	}
	if tx.Owner == e {
		return q, nil
	}
	ctx, cancel := driver.WithTimeout(ctx, statementTimeout)
	defer cancel()
	err := e.checkDatabase(ctx, q)
	if silent, ok := q.(SilentTx); ok && err == nil {
		err = silent.StillOpen(ctx)
	}
	switch {
	case errors.Is(err, driver.ErrForeignTx):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("the context's transaction has ended or failed, or is on another database: %w", err)
	}
	if first, ok := q.(WriteFirstTx); ok && driver.WillWrite(ctx) {
		if err := first.TakeWriteLock(ctx); err != nil {
			return nil, err
		}
	}
	return q, nil
}

func (e *Engine) checkDatabase(ctx context.Context, q Tx) error {
	if tx, ok := q.(WriteFirstTx); ok {
		return tx.CheckDatabase(ctx)
	}
	found, err := e.identify(ctx, q)
	if err == nil && found != e.identity {
		return driver.ErrForeignTx
	}
	return err
}

// commitInTx leaves the outcome to the transaction. An insert that fails may
// have happened all the same, if the caller goes on and commits.
func (e *Engine) commitInTx(ctx context.Context, w driver.Write) error {
	if len(w.Set)+len(w.Put) <= 1 {
		return e.applyInTx(ctx, w)
	}
	// The caller may commit after an error, and no part may stay then, such as a dedupe key without its message.
	part, err := e.savepoint(ctx)
	if err != nil {
		return driver.NotSent(err)
	}
	defer part.Rollback()
	if err := e.applyInTx(driver.WithTx(ctx, part), w); err != nil {
		return driver.NotSent(err)
	}
	return part.Commit(ctx)
}

func (e *Engine) applyInTx(ctx context.Context, w driver.Write) error {
	var err error
	q := e.db.Join(driver.TxFrom(ctx).Handle)
	if q == nil || len(w.Set) > 0 || !e.dialect.InsertIdentifies {
		q, err = e.Join(ctx)
	}
	for i := 0; err == nil && i < len(w.Set); i++ {
		err = e.setInTx(ctx, q, w.Set[i])
	}
	if err != nil {
		return driver.NotSent(err)
	}
	if len(w.Put) == 0 {
		return nil
	}
	err = q.Insert(ctx, w.Put, e.identity)
	if err != nil && e.db.Classify(err) != Lost {
		return driver.NotSent(err)
	}
	if e.quickPoller != nil {
		e.quickPoller.sentInTx(w.Put)
	}
	return err
}

// readInTx steers its query inside a savepoint, whose rollback gives the application its settings back.
func (e *Engine) readInTx(ctx context.Context, q Tx, query string, args []any, row func(Scanner) error) error {
	if e.dialect.Steer != "" {
		part, err := e.savepoint(ctx)
		if err != nil {
			return err
		}
		defer part.Rollback()
		if _, err := q.Exec(ctx, e.dialect.Steer); err != nil {
			return err
		}
	}
	return q.Query(ctx, e.dialect.SQL(query), args, row)
}

// InTx calls fn with a transaction in its context, and commits if it returns
// nil. Inside another transaction it uses a savepoint.
func (e *Engine) InTx(ctx context.Context, fn func(context.Context) error) error {
	begin := func(ctx context.Context) (*driver.Tx, error) { return e.begin(ctx, e.db.Begin) }
	if driver.TxFrom(ctx) != nil {
		begin = func(ctx context.Context) (*driver.Tx, error) {
			tx, err := e.savepoint(ctx)
			if outer := driver.TxFrom(ctx); err == nil && e.isSilent(outer) {
				// A statement of fn's may end the transaction, so each later use has to ask again.
				tx.Owner = outer.Owner
			}
			return tx, e.named(err)
		}
	}
	tx, err := begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := fn(driver.WithTx(ctx, tx)); err != nil {
		return err
	}
	// A commit that has begun is not interrupted, so that its outcome is known.
	if err = ctx.Err(); err == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
		defer cancel()
		err = tx.Commit(ctx)
	}
	if err != nil {
		return e.named(fmt.Errorf("commit: %w", err))
	}
	return nil
}

func (e *Engine) isSilent(tx *driver.Tx) bool {
	_, silent := e.db.Join(tx.Handle).(SilentTx)
	return silent
}

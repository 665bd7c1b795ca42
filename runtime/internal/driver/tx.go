package driver

import (
	"context"
	"errors"
)

// Tx is a transaction that travels in a context.
type Tx struct {
	// Handle is the database's own value, such as a pgx.Tx.
	Handle any
	// Commit and Rollback are set by [Store.Begin]. Rollback does nothing after Commit.
	Commit   func(ctx context.Context) error
	Rollback func()
	// CommittedEarly, if set, reports after Rollback that what was written since [Store.MarkDone] has
	// committed in part all the same.
	CommittedEarly func() bool
	// Owner is the store that began the transaction, or nil for a caller's own.
	Owner Store
}

type txKey struct{}

// WithTx returns a context that has tx, or with nil has none.
func WithTx(ctx context.Context, tx *Tx) context.Context {
	if tx == nil && TxFrom(ctx) == nil {
		return ctx
	}
	return context.WithValue(ctx, txKey{}, tx)
}

// TxFrom returns the context's transaction, or nil.
func TxFrom(ctx context.Context) *Tx {
	tx, _ := ctx.Value(txKey{}).(*Tx)
	return tx
}

type willWriteKey struct{}

// ToWrite marks the context of work that reads and then writes.
// Some transactions must take their lock before they read.
func ToWrite(ctx context.Context) context.Context {
	return context.WithValue(ctx, willWriteKey{}, true)
}

// WillWrite reports whether ctx was marked by [ToWrite].
func WillWrite(ctx context.Context) bool { return ctx.Value(willWriteKey{}) != nil }

// ErrForeignTx is the error for a transaction that a store cannot take part in.
var ErrForeignTx = errors.New("the context's transaction is on another database; " +
	"give the bus that one as its backend or Config.Store")

// HandleFrom returns the handle of the context's transaction, if it is an H.
func HandleFrom[H any](ctx context.Context) (handle H, ok bool) {
	if tx := TxFrom(ctx); tx != nil {
		handle, ok = tx.Handle.(H)
	}
	return handle, ok
}

package sqltest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
)

//go:generate go tool asyncgen

// Database is what the services need of each database's handle.
type Database interface {
	// Exec runs a statement, and Ints a query whose columns are all integers.
	Exec(ctx context.Context, query string, args ...any) error
	Ints(ctx context.Context, query string, args ...any) ([][]int, error)
	InTx(ctx context.Context, fn func(context.Context) error) error
}

// Transfer is one payment between accounts.
type Transfer struct{ ID, From, To, Amount int }

// Blocked reports whether the bank refuses the transfer.
func (t Transfer) Blocked() bool { return t.ID%7 == 0 }

// Retried reports whether the first try to withdraw fails.
func (t Transfer) Retried() bool { return t.ID%5 == 0 }

// ErrBlocked is the outcome of a blocked transfer.
var ErrBlocked = errors.New("blocked")

// Bank moves money in two steps. Neither is idempotent.
type Bank struct {
	DB       Database
	Commands *BankCommands
	// Journal gets the ID of each transfer that a method starts on, outside the transaction.
	Journal io.Writer
}

// Withdraw fails, where it does, only after it has written and sent.
//
//async:command tx errors=ErrBlocked
func (b *Bank) Withdraw(ctx context.Context, t Transfer) error {
	if err := errors.Join(b.move(ctx, t, t.From, -t.Amount), b.Commands.Deposit(ctx, t)); err != nil {
		return err
	}
	if info, _ := async.InfoFrom(ctx); t.Retried() && info.Attempt == 1 {
		return async.RetryAfter(errors.New("try again"), 50*time.Millisecond)
	}
	if t.Blocked() {
		return ErrBlocked
	}
	return nil
}

// Deposit completes a transfer.
//
//async:command tx
func (b *Bank) Deposit(ctx context.Context, t Transfer) error {
	return b.move(ctx, t, t.To, t.Amount)
}

func (b *Bank) move(ctx context.Context, t Transfer, account, amount int) error {
	if _, err := fmt.Fprintln(b.Journal, t.ID); err != nil {
		return err
	}
	return b.DB.Exec(ctx, `UPDATE accounts SET balance = balance + $1, moves = moves + 1 WHERE id = $2`, amount,
		account)
}

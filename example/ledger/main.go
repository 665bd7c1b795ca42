// Command ledger books entries on eight workers. Each account's run one at a time and in order, also through a retry.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

//go:generate go tool asyncgen

// Ledger keeps accounts. Its two commands share one sequence for each account.
type Ledger interface {
	//async:command order=account backoff=200ms
	Credit(ctx context.Context, account string, cents int) error
	//async:command order=account
	Balance(ctx context.Context, account string) (int, error)
}

// books needs no lock, since no two commands of an account run at once.
type books map[string]*int

func (b books) Credit(ctx context.Context, account string, cents int) error {
	if info, _ := async.InfoFrom(ctx); cents == 100 && info.Attempt == 1 {
		return errors.New("the bank is not answering")
	}
	*b[account] += cents
	return nil
}

func (b books) Balance(_ context.Context, account string) (int, error) { return *b[account], nil }

func run(ctx context.Context, out io.Writer) (err error) {
	// A database as the backend gives the same order across processes.
	backend := memory.New()
	bus, err := async.New(backend, async.Config{Queue: "ledger", Workers: 8})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bus.Close(), backend.Close()) }()
	var ledger Ledger = NewLedgerProducer(bus)
	if err := errors.Join(
		RegisterLedger(bus, books{"rent": new(0), "food": new(0)}), bus.Start(ctx),
		ledger.Credit(ctx, "rent", 100), ledger.Credit(ctx, "rent", 20), ledger.Credit(ctx, "food", 3),
	); err != nil {
		return err
	}
	// The first answers at once. The second waits for the retry, and for the entry behind that.
	for _, account := range []string{"food", "rent"} {
		cents, err := ledger.Balance(ctx, account)
		if err == nil {
			_, err = fmt.Fprintln(out, account, cents)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

package backlog

import (
	"context"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
)

// This file has every way to cancel a command. The store gives a row that waits the state [driver.Cancelled], and flags
// one that runs. A worker then ends it as it ends any other: it tells the callback, the batch and the history.

// ErrFinished matches the error for cancelling a command whose state is final.
var ErrFinished = errors.New("the command has already finished")

// Cancel returns the number of commands that it has cancelled, also with an error.
func (b Backlog) Cancel(ctx context.Context, q Query) (int, error) {
	if err := checkChange(q); err != nil {
		return 0, err
	}
	places, err := b.places(ctx, q, namesOne(q))
	if err != nil {
		return 0, err
	}
	filters := make([]driver.Filter, len(places))
	for i, p := range places {
		filters[i] = p.Filter
	}
	return b.Store.Cancel(ctx, filters...)
}

// CancelTicket cancels a tracked command, or fails with [ErrFinished].
func (b Backlog) CancelTicket(ctx context.Context, id string) error {
	if err := b.checkUnfinished(ctx, id); err != nil {
		return err
	}
	n, err := b.Store.Cancel(ctx, driver.Filter{Match: driver.Match{ID: id}})
	if err != nil || n > 0 {
		return err
	}
	// It has just finished, or else was cancelled before and still runs.
	return b.checkUnfinished(ctx, id)
}

func (b Backlog) checkUnfinished(ctx context.Context, id string) error {
	o, err := b.Outcomes.LookUp(ctx, b.Name, id)
	if driver.TxFrom(ctx) != nil && (errors.Is(err, outcomes.ErrNotFound) || err == nil && !o.Final()) {
		// The transaction's snapshot may be older than the command, or than its end.
		latest, failure := b.Outcomes.LookUp(driver.WithTx(ctx, nil), b.Name, id)
		if !errors.Is(failure, outcomes.ErrNotFound) {
			o, err = latest, failure
		}
	}
	if err == nil && o.Final() {
		return ErrFinished
	}
	return err
}

// Withdraw cancels the waiting commands that have one of some unique keys, and returns how many, also with an error.
func (b Backlog) Withdraw(ctx context.Context, keys []string) (int, error) {
	var filters []driver.Filter
	for _, key := range keys {
		filters = append(filters, driver.Filter{Unique: key, Waiting: true})
	}
	return b.Store.Cancel(ctx, filters...)
}

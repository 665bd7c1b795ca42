// Package cards stands for a provider of payments.
package cards

import (
	"context"
	"log"

	"github.com/asyncgen/asyncgen/runtime/async"
)

//go:generate go tool asyncgen

// Terminal moves money.
type Terminal interface {
	//async:command
	Charge(ctx context.Context, order string, cents int) (receipt string, err error)
	//async:command wait
	Refund(ctx context.Context, receipt string) error
}

// Provider only logs. A real one would be given the tracking number as the key against a second charge,
// since that stays the same in each try.
type Provider struct{ Log *log.Logger }

// Charge returns the tracking number as the receipt.
func (p Provider) Charge(ctx context.Context, order string, cents int) (string, error) {
	info, _ := async.InfoFrom(ctx)
	p.Log.Printf("charged EUR %d.%02d for the order %s", cents/100, cents%100, order)
	return info.ID, nil
}

// Refund takes a charge back.
func (p Provider) Refund(_ context.Context, receipt string) error {
	p.Log.Printf("refunded the charge %s", receipt)
	return nil
}

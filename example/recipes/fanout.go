package recipes

import (
	"context"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// Billing invoices many customers, and then reports.
type Billing interface {
	//async:command attempts=5
	Invoice(ctx context.Context, customer string) error
	//async:command
	Report(ctx context.Context, month string) error
}

// BillAll queues an invoice for each customer, and has Report run after the last.
func BillAll(ctx context.Context, bus *async.Bus, month string, customers []string) (batch string, err error) {
	billing := NewBillingProducer(bus)
	return bus.Batch(ctx, BillingReportCommand{Month: month}, func(ctx context.Context) error {
		for _, customer := range customers {
			if err := billing.Invoice(ctx, customer); err != nil {
				return err
			}
		}
		return nil
	})
}

// Summary is for Report to call, with its own context.
func Summary(ctx context.Context, bus *async.Bus) (string, error) {
	info, _ := async.InfoFrom(ctx)
	progress, err := bus.BatchProgress(ctx, info.Batch)
	return fmt.Sprintf("%d of %d invoices were sent", progress.Succeeded, progress.Total), err
}

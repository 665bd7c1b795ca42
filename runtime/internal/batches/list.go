package batches

import (
	"context"
	"slices"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const pageSize = 25

// List returns one batch, or if id is empty a page of them.
// It goes by their reminders, of which a finished batch's is the last to fall due.
func (bs *Batches) List(ctx context.Context, id, cursor string) (report.BatchPage, error) {
	page, ids := report.BatchPage{Batches: []report.Batch{}}, []string{id}
	if id == "" {
		rows, err := bs.Backlog.List(ctx, driver.Filter{
			Topic:   wire.RemindersTopic(bs.Queue),
			WithKey: wire.Batch,
		}, cursor, pageSize+1)
		if err != nil {
			return page, err
		}
		if ids = nil; len(rows) > pageSize {
			rows, page.Next = rows[:pageSize], rows[pageSize-1].Cursor
		}
		for _, row := range rows {
			if id := row.Message.Metadata[wire.Batch]; !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	for _, id := range ids {
		p, state, err := bs.read(ctx, bs.Queue, id)
		if err != nil {
			return page, err
		} else if state == nil {
			continue
		}
		b := report.Batch{
			ID: id, Total: p.Total, Pending: p.Pending, Succeeded: p.Succeeded, Rejected: p.Rejected, Dead: p.Dead,
			Cancelled: p.Cancelled,
			CreatedAt: state.Created, FinishedAt: state.Finished,
		}
		if state.Then != nil {
			b.Then = state.Then.Command
		}
		page.Batches = append(page.Batches, b)
	}
	return page, nil
}

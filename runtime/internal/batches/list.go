package batches

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const pageSize = 25

// A cursor is one of these, and the ID of the last batch of its page.
const inOpen, inFinished = "open.", "finished."

// List returns one batch, or if id is empty a page of them. The open ones come first, and each kind by age.
func (bs *Batches) List(ctx context.Context, id, cursor string) (page report.BatchPage, err error) {
	page.Batches = []report.Batch{}
	if id != "" {
		b, err := bs.describe(ctx, id)
		if b != nil {
			page.Batches = append(page.Batches, *b)
		}
		return page, err
	}
	cursor = cmp.Or(cursor, inOpen)
	if after, ok := strings.CutPrefix(cursor, inOpen); ok {
		if err := bs.fill(ctx, &page, inOpen, after); err != nil || page.Next != "" {
			return page, err
		}
		cursor = inFinished
	}
	after, ok := strings.CutPrefix(cursor, inFinished)
	if !ok {
		return page, driver.ErrBadCursor
	}
	err = bs.fill(ctx, &page, inFinished, after)
	return page, err
}

// fill adds the batches of a kind that come after an ID, until the page is full.
func (bs *Batches) fill(ctx context.Context, page *report.BatchPage, kind, after string) error {
	if url.PathEscape(after) != after {
		return driver.ErrBadCursor
	}
	prefix := wire.BatchKey(bs.Queue, "")
	if kind == inOpen {
		prefix = wire.OpenBatchKey(bs.Queue, "")
	}
	for {
		found, err := bs.Store.Scan(ctx, prefix, prefix+after, sweepSize)
		if err != nil || len(found) == 0 {
			return err
		}
		for _, r := range found {
			b, err := bs.listed(ctx, r, r.Key[len(prefix):], kind)
			switch {
			case err != nil:
				return err
			case b != nil && len(page.Batches) == pageSize:
				page.Next = kind + after
				return nil
			case b != nil:
				page.Batches = append(page.Batches, *b)
			}
			after = r.Key[len(prefix):]
		}
	}
}

// listed returns nil for a batch that is not of the kind.
func (bs *Batches) listed(ctx context.Context, r driver.Record, id, kind string) (*report.Batch, error) {
	if kind == inFinished {
		if s, err := records.Decode[wire.BatchState](r); err != nil || s.Value.Finished.IsZero() {
			return nil, err
		}
	}
	b, err := bs.describe(ctx, id)
	if b == nil || b.FinishedAt.IsZero() != (kind == inOpen) {
		return nil, err
	}
	return b, err
}

// describe returns nil for a batch that is unknown.
func (bs *Batches) describe(ctx context.Context, id string) (*report.Batch, error) {
	p, state, err := bs.read(ctx, bs.Queue, id)
	if state == nil {
		return nil, err
	}
	b := &report.Batch{
		ID: id, Total: p.Total, Pending: p.Pending, Succeeded: p.Succeeded, Rejected: p.Rejected, Dead: p.Dead,
		Cancelled: p.Cancelled, Expired: p.Expired, CreatedAt: state.Created, FinishedAt: state.Finished,
	}
	if state.Then != nil {
		b.Then = state.Then.Command
	}
	return b, nil
}

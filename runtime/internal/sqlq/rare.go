package sqlq

import (
	"context"
	"fmt"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file keeps a search for a state that few rows have from reading all rows of their queue.

// maxRare is how many rows are worth sorting, where a walk through the queue would find them in order.
const maxRare = 5000

// candidates has, for some states, a query for the rows that may have them, which one index serves.
var candidates = map[string]string{
	wire.Retrying: `FROM {messages} {by attempt} WHERE attempt > 1 AND state + 0 < ` + fmt.Sprint(int(driver.Dead)) +
		` ORDER BY attempt`,
	wire.Waiting: `FROM {messages} {by wait} WHERE wait_key > '' AND wait_key <> '' ORDER BY wait_key, seq`,
}

// narrowToState has a selection that would walk through a queue read only the rows that may have the filter's state.
func (e *Engine) narrowToState(ctx context.Context, s *selection, f driver.Filter) error {
	if s.use != slow || s.isIndexed || f.Part != driver.Unfinished {
		return nil
	}
	if f.State == wire.Running && e.dialect.NoRowRanges {
		// Only this form has the index skip the rows that are due.
		var ranges []string
		for state, last := f.States(); state <= last; state++ {
			ranges = append(ranges, fmt.Sprint(`state = `, int(state), ` AND due > {now}`))
		}
		s.filter = s.and(`(` + strings.Join(ranges, ` OR `) + `)`)
	}
	rows, ok := candidates[f.State]
	if !ok {
		return nil
	}
	var n int
	count := fmt.Sprint(`SELECT count(*) FROM (SELECT 1 AS one `, rows, ` LIMIT `, maxRare, `) AS counted`)
	if err := e.query(ctx, brief, count, nil, ScanInto(&n)); err != nil || n == maxRare {
		return err
	}
	s.from = `(SELECT * ` + rows + ` {fence}) AS found`
	s.isIndexed = true
	return nil
}

package history

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file merges the history with the dead letters, by the times of their ends.

// ended is an entry of either. The place of a dead letter has a number below zero, so that no two places are equal.
type ended struct {
	driver.Ended
	outcome *wire.Outcome
}

const cursorFormat = "%d.%d"

func cursorOf(p driver.Place) string { return fmt.Sprintf(cursorFormat, p.Due, p.Seq) }

func placeOf(cursor string) (p driver.Place, err error) {
	if cursor == "" {
		return driver.Place{Due: math.MaxInt64}, nil
	}
	if _, err := fmt.Sscanf(cursor, cursorFormat, &p.Due, &p.Seq); err != nil || cursorOf(p) != cursor {
		return p, driver.ErrBadCursor
	}
	return p, nil
}

// merge goes back in time, so a step backward goes forward in time.
func (h History) merge(ctx context.Context, s selection, step listing.Step) (part listing.Part[ended], err error) {
	from, err := placeOf(step.From)
	if err != nil {
		return part, err
	}
	var horizon int64
	// Only a key is not served by an index.
	if step.Within > 0 && s.ended.Key != "" {
		if horizon, err = h.Store.Horizon(ctx, s.ended, from, step.Within); err != nil {
			return part, err
		}
	}
	s.ended.Since = max(s.ended.Since, horizon)
	all, err := h.readEnded(ctx, s.ended, from, step)
	for i := 0; err == nil && i < len(s.letters); i++ {
		f := s.letters[i]
		f.Since = s.ended.Since
		var letters []ended
		letters, err = h.readLetters(ctx, f, from, step)
		all = append(all, letters...)
	}
	slices.SortFunc(all, func(a, b ended) int { return a.Compare(b.Place) })
	if !step.Backward {
		slices.Reverse(all)
	}
	for _, e := range all[:min(step.Limit, len(all))] {
		part.Add(e, cursorOf(e.Place))
	}
	if horizon != 0 && len(all) < step.Limit {
		part.Stop = cursorOf(driver.Place{Due: horizon, Seq: -math.MaxInt64})
	}
	return part, err
}

func (h History) readEnded(
	ctx context.Context, f driver.HistoryFilter, from driver.Place, step listing.Step,
) (list []ended, err error) {
	found, err := h.Store.ListEnded(ctx, f, from, step.Backward, step.Limit)
	for i := 0; err == nil && i < len(found); i++ {
		e := ended{Ended: found[i]}
		e.outcome, err = outcomes.OfEnded(&e.Ended)
		list = append(list, e)
	}
	if err != nil {
		return nil, err
	}
	return list, nil
}

func (h History) readLetters(
	ctx context.Context, f driver.Filter, from driver.Place, step listing.Step,
) (list []ended, err error) {
	from.Seq = min(from.Seq, 0) + math.MaxInt64
	f.Backward = !step.Backward
	rows, err := h.Store.List(ctx, f, driver.Position{State: driver.Dead, Place: from}.String(), step.Limit)
	for _, row := range rows {
		e := ended{outcome: outcomes.OfRow(&row.Row, row.Message, time.Time{})}
		e.Ended = driver.Ended{
			Place: driver.Place{Due: row.Due, Seq: row.Seq - math.MaxInt64},
			Topic: row.Topic, Batch: row.Message.Metadata[wire.Batch], Message: row.Message, Sent: row.Sent,
		}
		list = append(list, e)
	}
	return list, err
}

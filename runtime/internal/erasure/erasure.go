// Package erasure removes all that a store has of the commands with one value of an index.
//
// It follows a command's own way, so that none slips from a place that is yet to be visited into one that has been:
// first the commands that are kept to be sent later, then the rows, and then the history.
package erasure

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Templates is a feature that keeps commands in records, to send them later.
type Templates interface {
	// Erase gives up those of a service that match.
	Erase(ctx context.Context, service string, matches func(*wire.Template) (bool, error)) error
}

// Eraser is that of one service, for one operation. The service has a store.
type Eraser struct {
	*listing.Service
	Templates []Templates
}

// Erase returns how many commands it has erased, without their callbacks, also with an error.
func (e Eraser) Erase(ctx context.Context, index, key string) (total int, err error) {
	search, err := e.Search(index, key)
	matches := func(t *wire.Template) (bool, error) { return search.Matches(t.Message(time.Time{})) }
	for i := 0; err == nil && i < len(e.Templates); i++ {
		err = e.Templates[i].Erase(ctx, e.Name, matches)
	}
	// A command that ends during the first pass may leave a callback behind it. A callback leaves none.
	var also []int64
	for pass := 0; err == nil && pass < 2; pass++ {
		if pass == 0 || len(also) > 0 {
			also, err = search.Unindexed(ctx)
		}
		if err == nil {
			var n int
			n, err = e.eraseRows(ctx, search, also)
			total += n
		}
	}
	if err != nil {
		return total, err
	}
	n, err := e.countEnded(ctx, search)
	if err == nil {
		err = e.Store.EraseEnded(ctx, e.Name, search.Entry())
	}
	if err != nil {
		return total, err
	}
	return total + n, nil
}

func (e Eraser) countEnded(ctx context.Context, search *listing.Search) (int, error) {
	return e.Store.CountEnded(ctx, driver.HistoryFilter{Service: e.Name, Index: search.Entry(), NoCallbacks: true})
}

func (e Eraser) eraseRows(ctx context.Context, search *listing.Search, also []int64) (n int, err error) {
	var failure error
	of := driver.Erasure{Service: e.Name, Topics: e.Topics(e.Queues), Index: search.Entry(), Also: also}
	err = e.Store.Erase(ctx, of, func(rows []driver.Row) {
		var started []string
		for _, row := range rows {
			if row.Command != "" && !wire.IsCallback(row.Command) {
				n++
			}
			if row.Started != 0 {
				started = append(started, row.ID)
			}
		}
		failure = cmp.Or(failure, e.emptyDoneMarks(ctx, started))
	})
	return n, cmp.Or(err, failure)
}

// emptyDoneMarks takes the outcomes from the marks of tx commands that have committed, and whose rows are still there.
func (e Eraser) emptyDoneMarks(ctx context.Context, ids []string) error {
	owners := make(map[string]string, len(ids))
	for _, id := range ids {
		owners[wire.DoneKey(e.Name, id)] = id
	}
	marks, err := e.Store.GetAll(ctx, slices.Sorted(maps.Keys(owners)))
	for i := 0; err == nil && i < len(marks); i++ {
		if len(marks[i].Value) == 0 {
			continue
		}
		emptied := driver.DoneMark(e.Name, owners[marks[i].Key], driver.EmptiedMark)
		if err = e.Store.Commit(ctx, driver.Write{Set: []driver.Record{emptied}}); errors.Is(err, driver.ErrConflict) {
			err = nil
		}
	}
	return err
}

// Count returns how many commands Erase would erase now.
func (e Eraser) Count(ctx context.Context, index, key string) (int, error) {
	search, err := e.Search(index, key)
	if err != nil {
		return 0, err
	}
	f := driver.Filter{Part: driver.All, Match: driver.Match{Index: search.Entry()}, NoCallbacks: true}
	if f.Also, err = search.Unindexed(ctx); err != nil {
		return 0, err
	}
	total, err := e.countEnded(ctx, search)
	for _, f.Topic = range e.Topics(e.Queues) {
		if err != nil {
			break
		}
		var n int
		n, err = e.Store.Count(ctx, f)
		total += n
	}
	return total, err
}

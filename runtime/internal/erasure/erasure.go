// Package erasure removes all that a store keeps of the commands that have one value of an index.
//
// An erasure visits the places of a command in the order in which a command passes through them: first the schedules
// and batches that will send it, then the rows, and then the history. So no command can move from a place that is yet
// to be visited into a place that has been.
package erasure

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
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
	// within has the entries of the workflows whose calls are being erased.
	within []string
}

// target is the commands that have one entry: of an index, or of the workflow that has called them.
type target struct {
	entry string
	// matches reports whether a message is one of them.
	matches func(*message.Message) (bool, error)
	// unindexed returns the numbers of the rows that are, and lack the entry.
	unindexed func(context.Context) ([]int64, error)
}

// Erase returns how many commands it has erased, without their callbacks, also with an error.
func (e Eraser) Erase(ctx context.Context, index, key string) (total int, err error) {
	search, err := e.Search(index, key)
	if err != nil {
		return 0, err
	}
	unindexed := func(ctx context.Context) ([]int64, error) { return search.Unindexed(ctx, true) }
	total, err = e.erase(ctx, target{search.Entry(), search.Matches, unindexed})
	if err == nil {
		// No command that is left can answer a step any more.
		err = e.Store.EraseEntries(ctx, e.Name, search.Entry())
	}
	return total, err
}

func (e Eraser) erase(ctx context.Context, t target) (total int, err error) {
	matches := func(template *wire.Template) (bool, error) { return t.matches(template.Message(time.Time{})) }
	for i := 0; err == nil && i < len(e.Templates); i++ {
		err = e.Templates[i].Erase(ctx, e.Name, matches)
	}
	// A command that ends during the first pass may leave a callback behind it. A callback leaves none.
	var also []int64
	for pass := 0; err == nil && pass < 2; pass++ {
		if pass == 0 || len(also) > 0 {
			also, err = t.unindexed(ctx)
		}
		if err == nil {
			var n int
			n, err = e.eraseRows(ctx, t.entry, also)
			total += n
		}
	}
	if err != nil {
		return total, err
	}
	n, err := e.eraseEnded(ctx, t.entry)
	return total + n, err
}

func (e Eraser) eraseEnded(ctx context.Context, entry string) (int, error) {
	called, err := e.eraseCalledByEnded(ctx, entry)
	if err != nil {
		return called, err
	}
	n, err := e.countEnded(ctx, entry, 0)
	if err == nil {
		err = e.Store.EraseEnded(ctx, e.Name, entry)
	}
	if err != nil {
		return called, err
	}
	return called + n, nil
}

func (e Eraser) countEnded(ctx context.Context, entry string, upTo int) (int, error) {
	return e.Store.CountEnded(ctx, driver.HistoryFilter{Service: e.Name, Index: entry, NoCallbacks: true, UpTo: upTo})
}

func (e Eraser) eraseRows(ctx context.Context, entry string, also []int64) (n int, err error) {
	if err := e.listWorkflows(ctx, entry, also); err != nil {
		return 0, err
	}
	var failure error
	var workflows []string
	names := e.workflowNames()
	of := driver.Erasure{Service: e.Name, Topics: e.Topics(e.Queues), Index: entry, Also: also}
	err = e.Store.Erase(ctx, of, func(rows []driver.Row) {
		var started []string
		for _, row := range rows {
			if row.Command != "" && !wire.IsCallback(row.Command) {
				n++
			}
			if row.Started != 0 {
				started = append(started, row.ID)
			}
			if row.Stepped || row.Started != 0 && slices.Contains(names, row.Command) {
				workflows = append(workflows, row.ID)
			}
		}
		failure = cmp.Or(failure, e.emptyDoneMarks(ctx, started), e.dropProgress(ctx, started))
	})
	if err = cmp.Or(err, failure); err != nil {
		return n, err
	}
	called, err := e.eraseCalledByListed(ctx, entry, workflows)
	return n + called, err
}

// dropProgress deletes that of some commands.
func (e Eraser) dropProgress(ctx context.Context, ids []string) error {
	drops := make(map[string]driver.Expiry, len(ids))
	for _, id := range ids {
		drop := progress.Drop(e.Name, id)
		drops[drop.Key] = drop
	}
	found, err := e.Store.GetAll(ctx, slices.Sorted(maps.Keys(drops)))
	if err != nil || len(found) == 0 {
		return err
	}
	var w driver.Write
	for _, r := range found {
		w.Expire = append(w.Expire, drops[r.Key])
	}
	return e.Store.Commit(ctx, w)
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

// Count returns how many commands Erase would erase now, without those that their workflows have called.
// Unless upTo is zero, it counts as a query does, and may stop there.
func (e Eraser) Count(ctx context.Context, index, key string, upTo int) (int, error) {
	search, err := e.Search(index, key)
	if err != nil {
		return 0, err
	}
	f := driver.Filter{Part: driver.All, Match: driver.Match{Index: search.Entry()}, NoCallbacks: true, UpTo: upTo}
	if f.Also, err = search.Unindexed(ctx, upTo == 0); err != nil {
		return 0, err
	}
	total, err := e.countEnded(ctx, search.Entry(), upTo)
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

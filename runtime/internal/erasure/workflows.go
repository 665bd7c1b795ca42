package erasure

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file erases all that an erased workflow has called.
//
// A workflow that has not ended is erased before its calls, so that it does not compensate for them. Its ID is first
// put on a list in the store, where the next erasure finds it if this one fails in between.

const (
	// pageSize is the number of workflows in one read, and on one list.
	pageSize = 1000
	// listKeep is how long a list waits for that next erasure.
	listKeep = 30 * 24 * time.Hour
)

// workflowNames returns the present and earlier names of the commands that are marked workflow.
func (e Eraser) workflowNames() (names []string) {
	for name, l := range e.Commands {
		if l.Workflow {
			names = append(append(names, name), strings.Fields(l.Was)...)
		}
	}
	slices.Sort(names)
	return names
}

// listWorkflows lists those that have a row and an entry, or one of some numbers.
func (e Eraser) listWorkflows(ctx context.Context, entry string, also []int64) error {
	for _, name := range e.workflowNames() {
		f := driver.Filter{
			Part: driver.All, Match: driver.Match{Index: entry, Command: name, NoPayloads: true}, Also: also,
		}
		rows, err := e.Store.List(ctx, f, "", math.MaxInt32)
		rows = slices.DeleteFunc(rows, func(r driver.Found) bool {
			return r.Started == 0 || !slices.Contains(e.Topics(e.Queues), r.Topic)
		})
		for page := range slices.Chunk(rows, pageSize) {
			list := driver.Record{Key: wire.ErasingPrefix(e.Name, entry) + wire.NewID(), Version: 1, Keep: listKeep}
			for _, r := range page {
				list.Value = append(append(list.Value, wire.CallerEntry(r.ID)...), ' ')
			}
			if err == nil {
				err = e.Store.Commit(ctx, driver.Write{Set: []driver.Record{list}})
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// eraseCalledByListed erases the calls of the workflows that are listed for an entry, and of some more.
func (e Eraser) eraseCalledByListed(ctx context.Context, entry string, more []string) (total int, err error) {
	var callers []string
	for _, id := range more {
		callers = append(callers, wire.CallerEntry(id))
	}
	lists, err := e.Store.Scan(ctx, wire.ErasingPrefix(e.Name, entry), "", math.MaxInt32)
	var done driver.Write
	for _, list := range lists {
		callers = append(callers, strings.Fields(string(list.Value))...)
		done.Expire = append(done.Expire, driver.Expiry{Key: list.Key})
	}
	slices.Sort(callers)
	if err == nil {
		total, err = e.eraseCalled(ctx, slices.Compact(callers))
	}
	if err == nil && !done.IsEmpty() {
		err = e.Store.Commit(ctx, done)
	}
	return total, err
}

// eraseCalledByEnded erases the calls of the workflows in the history that have an entry.
func (e Eraser) eraseCalledByEnded(ctx context.Context, entry string) (total int, err error) {
	f := driver.HistoryFilter{Service: e.Name, Index: entry, Commands: e.workflowNames()}
	for from := (driver.Place{Due: math.MaxInt64}); f.Commands != nil; {
		const withPayloads = 50
		page, err := e.Store.ListEnded(ctx, f, from, false, withPayloads)
		if err != nil || len(page) == 0 {
			return total, err
		}
		var callers []string
		for _, ended := range page {
			callers = append(callers, wire.CallerEntry(ended.Message.UUID))
			from = ended.Place
		}
		n, err := e.eraseCalled(ctx, callers)
		if total += n; err != nil {
			return total, err
		}
	}
	return 0, nil
}

// eraseCalled erases the commands that have one of some [wire.CallerEntry].
func (e Eraser) eraseCalled(ctx context.Context, callers []string) (total int, err error) {
	for _, entry := range callers {
		if slices.Contains(e.within, entry) {
			// Another sender has given a workflow the ID of its caller.
			continue
		}
		inner := e
		inner.within = append(slices.Clip(e.within), entry)
		n, err := inner.erase(ctx, target{
			entry:     entry,
			matches:   func(msg *message.Message) (bool, error) { return wire.HasIndexEntry(msg.Metadata, entry), nil },
			unindexed: func(context.Context) ([]int64, error) { return nil, nil },
		})
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

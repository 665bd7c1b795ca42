package sqlq

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Each count of a tally is spread over several records, whose versions add up to it. An
// engine always adds to the same one of those, so processes seldom wait for each other.
const tallyShards = 16

// Tally implements [driver.Store].
func (e *Engine) Tally(ctx context.Context, name string) (map[string]int, error) {
	records, err := e.Scan(ctx, name+"/", "", math.MaxInt32)
	counts := map[string]int{}
	for _, r := range records {
		kind, _, _ := strings.Cut(r.Key[len(name)+1:], "/")
		counts[kind] += int(r.Version)
	}
	return counts, err
}

// DropTally implements [driver.Store].
func (e *Engine) DropTally(ctx context.Context, name string) error {
	records, err := e.Scan(ctx, name+"/", "", math.MaxInt32)
	if err != nil || len(records) == 0 {
		return err
	}
	return e.Commit(ctx, driver.Write{
		Expire: each(records, func(r *driver.Record) driver.Expiry { return driver.Expiry{Key: r.Key} }),
	})
}

// additions sums up the counts of one transaction.
type additions map[driver.Count]int64

func (a *additions) add(c *driver.Count) {
	if c == nil {
		return
	}
	if *a == nil {
		*a = additions{}
	}
	(*a)[*c]++
}

// records returns them in the one order that keeps transactions from deadlocking.
func (a additions) records(shard string) (list []driver.Record) {
	for c := range maps.Keys(a) {
		list = append(list, driver.Record{
			Key:     c.Name + "/" + c.Kind + "/" + shard,
			Version: a[c],
			Value:   []byte{},
			Keep:    driver.Forever,
		})
	}
	slices.SortFunc(list, func(a, b driver.Record) int { return cmp.Compare(a.Key, b.Key) })
	return list
}

package sqlq

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Each count of a tally is spread over several records, whose versions add up to it. An
// engine always adds to the same one of those, so processes seldom wait for each other.
const tallyShards = 16

// AddToRecord ends an insert into {records} that adds to the version. It leaves the time of expiry, which has an index.
const AddToRecord = `ON CONFLICT (key) DO UPDATE SET version = asyncgen_records.version + excluded.version`

type tallies struct{ *Engine }

func (t tallies) Read(ctx context.Context, name string) (map[string]int, error) {
	records, err := t.Scan(ctx, name+"/")
	counts := map[string]int{}
	for _, r := range records {
		kind, _, _ := strings.Cut(r.Key[len(name)+1:], "/")
		counts[kind] += int(r.Version)
	}
	return counts, err
}

func (t tallies) Drop(ctx context.Context, name string) error {
	records, err := t.Scan(ctx, name+"/")
	if err != nil || len(records) == 0 {
		return err
	}
	for i := range records {
		// With no Keep, it has expired.
		records[i].Version++
	}
	return t.Commit(ctx, driver.Write{Set: records})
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

// counts returns those that some leases have, by token.
func (l *leases) counts(of []Lease) (counts map[int64]*driver.Count) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lease := range of {
		if h := l.byToken[lease.Token]; h != nil && h.Count() != nil {
			if counts == nil {
				counts = make(map[int64]*driver.Count, len(of))
			}
			counts[h.Token] = h.Count()
		}
	}
	return counts
}

// applyCounting commits a step together with some counts, and with those of the rows that it turns out to delete.
func (e *Engine) applyCounting(ctx context.Context, w Writer, step Step, added additions) (Result, error) {
	var deleted Result
	if counts := e.leases.counts(step.Delete); counts != nil {
		var err error
		if deleted, err = w.Apply(ctx, Step{Delete: step.Delete}, false); err != nil {
			return deleted, err
		}
		for _, token := range deleted.Settled {
			added.add(counts[token])
		}
		step.Delete = nil
	}
	step.Add = added.records(e.shard)
	result, err := w.Apply(ctx, step, true)
	result.Locked = append(result.Locked, deleted.Locked...)
	return result, err
}

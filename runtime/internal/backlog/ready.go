package backlog

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxExamined bounds the rows whose keys one count looks at, and maxPassed the rows among which it finds them.
const maxExamined, maxPassed = 5000, 100_000

// Ready counts the runs that could start now, among a topic's due rows that have keys and are not blocked.
// No worker may have looked at those yet. isCut says that there are more such rows.
func (b Backlog) Ready(ctx context.Context, topic string) (n int, isCut bool, err error) {
	now := b.Transport.Now().UnixMicro()
	due := driver.Filter{
		Topic: topic, Keyed: true, Waiting: true, Until: now + 1, Within: maxPassed,
		Match: driver.Match{NoPayloads: true},
	}
	rows, err := b.Store.List(ctx, due, "", maxExamined)
	if err != nil {
		return 0, false, err
	}
	isCut = len(rows) == maxExamined
	if last := len(rows) - 1; last >= 0 && rows[last].Message == nil {
		rows, isCut = rows[:last], true
	}
	r, err := b.readRoom(ctx, rows, now)
	for i := 0; err == nil && i < len(rows); i++ {
		if r.take(&rows[i]) {
			n++
		}
	}
	return n, isCut, err
}

// room is what some keys have left, as one count goes through the rows.
type room struct {
	Backlog
	now int64
	// isShut has the sequences in which nothing more can start.
	isShut map[string]bool
	gates  map[string]driver.Gate
	// taken counts the starts of each limit and rate, and elements has those in the last run of each gather key.
	taken, elements map[string]int
}

func (b Backlog) readRoom(ctx context.Context, rows []driver.Found, now int64) (*room, error) {
	r := &room{
		Backlog: b, now: now, isShut: map[string]bool{}, gates: map[string]driver.Gate{},
		taken: map[string]int{}, elements: map[string]int{},
	}
	var sequences, keys []string
	for _, row := range rows {
		sequences = append(sequences, row.Order)
		keys = append(keys, row.Limit, row.Rate)
	}
	firsts, gates, err := b.Store.Standings(ctx, distinct(sequences), distinct(keys))
	for _, first := range firsts {
		r.isShut[first.Order] = first.Running || first.State == driver.Blocked || first.State == driver.Dead ||
			first.Turn <= 0 && first.Due > now
	}
	for _, g := range gates {
		r.gates[g.Key] = g
	}
	return r, err
}

// distinct leaves out the empty key.
func distinct(keys []string) []string {
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return key == "" })
}

// take reports whether a row would start a run of its own.
func (r *room) take(row *driver.Found) bool {
	mark := r.Commands[row.Command]
	switch joined := r.elements[row.Gather] + row.Elements; {
	case row.Token != 0:
		// Its worker has gone, and another has to take note of that.
		return true
	case r.isShut[row.Order] || row.State == driver.New && row.StartAt > r.now:
		return false
	case r.elements[row.Gather] > 0 && joined <= mark.Gather:
		r.elements[row.Gather] = joined
		return false
	}
	r.isShut[row.Order] = row.Order != ""
	if !r.hasRoom(row, wire.Limit, row.Limit) || !r.hasRoom(row, wire.Rate, row.Rate) {
		return false
	}
	r.taken[row.Limit]++
	r.taken[row.Rate]++
	r.elements[row.Gather] = row.Elements
	return true
}

// hasRoom is given the key of a row's limit or rate, which may be empty.
func (r *room) hasRoom(row *driver.Found, kind, key string) bool {
	g, numbers := r.gates[key], r.numbersOf(row, kind)
	switch {
	case key == "":
		return true
	case g.SnoozedUntil > r.now:
		return false
	case kind == wire.Limit:
		return g.Running+r.taken[key] < cmp.Or(numbers.Limit, 1)
	}
	owed := 0
	if g.Spent > r.now && g.Interval > 0 {
		owed = int(math.Ceil(float64(g.Spent-r.now) * 1000 / float64(g.Interval)))
	}
	// A waiter is due a moment before its start.
	return owed+r.taken[key] < cmp.Or(numbers.Burst, 1) || row.Line == key && r.taken[key] == 0
}

// numbersOf returns those in force for a row's limit or rate, as far as a worker has announced its mark.
func (b Backlog) numbersOf(row *driver.Found, kind string) wire.Limits {
	mark := b.Commands[row.Command]
	set := b.Limits[cmp.Or(mark.Group, row.Command)]
	own := set[row.Message.Metadata[wire.KeyPrefix+kind]]
	return wire.Limits{
		Limit: cmp.Or(own.Limit, set[""].Limit, mark.Limit.Number),
		Burst: cmp.Or(own.Burst, set[""].Burst, mark.Rate.Number),
	}
}

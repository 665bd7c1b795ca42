package sqlq

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The history is many lists, each in the order of its ends: one for each kind, batch, parent and entry of an index.
// A query reads the heads of the lists that may have matches, and merges those. So its cost does not grow with the
// history.

const endedColumns = `ended, seq, service, topic, batch, state, attempts, result, error, sent, started,
	journal, id, command, metadata, payload`

// manyLists is the number of lists from which it pays to ask for the first entry of each by itself.
const manyLists = 16

func collectEnded(list *[]driver.Ended) func(Scanner) error {
	return func(from Scanner) error {
		var e driver.Ended
		var row Row
		var id, command []byte
		err := from.Scan(&e.Due, &e.Seq, &e.Service, &e.Topic, &e.Batch, &e.State, &e.Attempts, &e.Result, &e.Error,
			&e.Sent, &e.Started, &e.Journal, &id, &command, &row.Metadata, &row.Payload)
		row.ID = string(id)
		row.Command = string(command)
		e.Message = row.Message()
		*list = append(*list, e)
		return err
	}
}

// Ticket implements [driver.Store].
func (e *Engine) Ticket(ctx context.Context, id string) (*driver.Ended, error) {
	var found []driver.Ended
	err := e.read(ctx, brief, `SELECT `+endedColumns+` FROM {history by id} AS found WHERE ticket_until - {now} > 0`,
		[]any{[]byte(id)}, collectEnded(&found))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return new(slices.MaxFunc(found, func(a, b driver.Ended) int { return a.Compare(b.Place) })), nil
}

// historyList is one of the lists. Its condition has the parameter $1, which is key.
type historyList struct {
	from, where string
	key         any
}

func listBy(column string, key any) historyList {
	return historyList{`{history} {history by ` + column + `}`, column + ` = $1 AND ` + column + ` <> ''`, key}
}

// listsOf returns the lists that together have each match of a filter once.
func (e *Engine) listsOf(ctx context.Context, f *driver.HistoryFilter) (lists []historyList, err error) {
	switch {
	case f.ID != "":
		return []historyList{{`{history by id} AS found`, `1 = 1`, []byte(f.ID)}}, nil
	case f.Parent != "":
		return []historyList{
				{`{history} {history by parent}`, `parent = $1 AND parent <> {no bytes}`, []byte(f.Parent)},
			},
			nil
	case f.Index != "":
		for _, column := range columnsWith(f.Index) {
			lists = append(lists, listBy(column, f.Index))
		}
		return lists, nil
	case f.Batch != "":
		return []historyList{listBy("batch", asText(f.Batch))}, nil
	}
	kinds, err := e.readKinds(ctx)
	for number, kind := range kinds {
		if f.HasKind(kind) {
			lists = append(lists, historyList{`{history} {history by kind}`, `kind = $1`, number})
		}
	}
	return lists, err
}

// conditionOf leaves $1 for the key of a list. No index serves it, apart from the times.
func conditionOf(f *driver.HistoryFilter) filter {
	c := filter{where: unexpired, args: []any{nil}}.and(`{concat}(service {||} '') = $%d`, f.Service)
	if f.State != "" {
		c = c.and(`state = $%d`, f.State)
	}
	if f.Topics != nil {
		c = c.andAny(`topic = $%d`, each(f.Topics, func(topic *string) any { return *topic }))
	}
	if f.Commands != nil {
		c = c.andAny(`command = $%d`, each(f.Commands, func(name *string) any { return []byte(*name) }))
	}
	if f.Parent != "" {
		c = c.and(hasPair, "&"+pair(wire.Parent, f.Parent)+"&")
	}
	if f.NoCallbacks {
		c = c.withoutCallbacks()
	}
	if f.Since != 0 {
		c = c.and(`ended >= $%d`, f.Since)
	}
	if f.Until != 0 {
		c = c.and(`ended < $%d`, f.Until)
	}
	return c.matching(driver.Match{Batch: f.Batch, Key: f.Key, Index: f.Index})
}

// searchLists runs a query for each list. format is given a list's FROM and WHERE.
func (e *Engine) searchLists(
	ctx context.Context, lists []historyList, c filter, format string, row func(Scanner) error,
) error {
	for len(lists) > 0 {
		first := lists[0]
		search := Search{Query: fmt.Sprintf(format, first.from+` WHERE `+first.where+` AND `+c.where)}
		for len(lists) > 0 && lists[0].from == first.from {
			search.Args = append(search.Args, append([]any{lists[0].key}, c.args[1:]...))
			lists = lists[1:]
		}
		if err := e.searchAs(ctx, slow, search, row); err != nil {
			return err
		}
	}
	return nil
}

// CountEnded implements [driver.Store].
func (e *Engine) CountEnded(ctx context.Context, f driver.HistoryFilter) (total int, err error) {
	lists, err := e.listsOf(ctx, &f)
	if err != nil {
		return 0, err
	}
	format := `SELECT count(*) FROM (SELECT 1 AS one FROM %s {in order of ends}`
	if f.UpTo > 0 {
		format += fmt.Sprint(` LIMIT `, f.UpTo)
	}
	format += `) AS counted`
	err = e.searchLists(ctx, lists, conditionOf(&f), format, func(row Scanner) error {
		var n int
		err := row.Scan(&n)
		total += n
		return err
	})
	return total, err
}

// Horizon implements [driver.Store]. Each list gets an equal share of the entries.
func (e *Engine) Horizon(ctx context.Context, f driver.HistoryFilter, from driver.Place, n int) (at int64, err error) {
	lists, err := e.listsOf(ctx, &f)
	if err != nil || len(lists) == 0 {
		return 0, err
	}
	m := merging{Engine: e}
	c := m.beyond(filter{args: []any{nil}}.and(`ended >= $%d`, f.Since), from)
	if f.Until != 0 {
		c = c.and(`ended < $%d`, f.Until)
	}
	format := fmt.Sprint(`SELECT ended FROM (`, m.format(`ended`, 1), ` OFFSET `, n/len(lists), `) AS nth`)
	err = e.searchLists(ctx, lists, c, format, func(row Scanner) error {
		var ended int64
		err := row.Scan(&ended)
		at = max(at, ended)
		return err
	})
	return at, err
}

// merging is one call of ListEnded.
type merging struct {
	*Engine
	forward bool
}

// ListEnded implements [driver.Store].
func (e *Engine) ListEnded(
	ctx context.Context, f driver.HistoryFilter, from driver.Place, forward bool, limit int,
) (page []driver.Ended, err error) {
	lists, err := e.listsOf(ctx, &f)
	m := merging{e, forward}
	// Entries may expire between the reading of their places and that of their columns.
	for last := &from; err == nil && last != nil && len(page) < limit; {
		var more []driver.Ended
		more, last, err = m.read(ctx, lists, m.beyond(conditionOf(&f), *last), limit-len(page))
		page = append(page, more...)
	}
	return page, err
}

// read returns the first entries of some lists. Unless it has come to their end, it also returns where it has stopped.
func (m merging) read(
	ctx context.Context, lists []historyList, c filter, limit int,
) (page []driver.Ended, last *driver.Place, err error) {
	if len(lists) > manyLists {
		lists, _, err = m.narrow(ctx, lists, c, 1, limit)
	}
	if len(lists) > 1 && err == nil {
		lists, last, err = m.narrow(ctx, lists, c, limit, limit)
	}
	if err != nil {
		return nil, nil, err
	}
	if last != nil {
		c = m.upTo(c, *last)
	}
	err = m.searchLists(ctx, lists, c, m.format(endedColumns, limit), collectEnded(&page))
	slices.SortFunc(page, func(a, b driver.Ended) int { return m.compare(a.Place, b.Place) })
	return page[:min(limit, len(page))], last, err
}

// narrow reads the places of the first depth entries of each list, and merges those. It returns the lists that have
// the first limit of them, and the last of those places if there are so many.
func (m merging) narrow(
	ctx context.Context, lists []historyList, c filter, depth, limit int,
) (needed []historyList, last *driver.Place, err error) {
	type head struct {
		driver.Place
		kind int64
	}
	var heads []head
	err = m.searchLists(ctx, lists, c, m.format(`ended, seq, kind`, depth), func(row Scanner) error {
		var h head
		err := row.Scan(&h.Due, &h.Seq, &h.kind)
		heads = append(heads, h)
		return err
	})
	if err != nil || len(heads) == 0 {
		return nil, nil, err
	}
	slices.SortFunc(heads, func(a, b head) int { return m.compare(a.Place, b.Place) })
	if len(heads) >= limit {
		heads = heads[:limit]
		last = &heads[limit-1].Place
	}
	kinds := setOf(each(heads, func(h *head) int64 { return h.kind }))
	return slices.DeleteFunc(slices.Clone(lists), func(l historyList) bool {
		kind, isOfKind := l.key.(int64)
		return isOfKind && !kinds[kind]
	}), last, nil
}

func (m merging) compare(a, b driver.Place) int {
	if m.forward {
		return a.Compare(b)
	}
	return b.Compare(a)
}

func (m merging) format(columns string, limit int) string {
	order := `ended DESC, seq DESC`
	if m.forward {
		order = `ended, seq`
	}
	return fmt.Sprintf(`SELECT %s FROM %%s ORDER BY %s LIMIT %d`, columns, order, limit)
}

// beyond leaves the entries that come after a place, in the order of the reading.
func (m merging) beyond(c filter, p driver.Place) filter {
	if m.forward {
		return c.and(`ended >= $%[1]d AND (ended > $%[1]d OR seq > $%[2]d)`, p.Due, p.Seq)
	}
	return c.and(`ended <= $%[1]d AND (ended < $%[1]d OR seq < $%[2]d)`, p.Due, p.Seq)
}

// upTo leaves the others.
func (m merging) upTo(c filter, p driver.Place) filter {
	if m.forward {
		return c.and(`ended <= $%[1]d AND (ended < $%[1]d OR seq <= $%[2]d)`, p.Due, p.Seq)
	}
	return c.and(`ended >= $%[1]d AND (ended > $%[1]d OR seq >= $%[2]d)`, p.Due, p.Seq)
}

// kindProbes is the number of places from which the search for kinds starts, so that it takes few round trips.
const kindProbes = 32

// readKinds returns all kinds that the history has, by their numbers. It asks for the kind before each one that it
// knows, until that finds no more. It starts from those of its last call, which is usually enough.
func (e *Engine) readKinds(ctx context.Context) (map[int64]driver.Kind, error) {
	probes := slices.Clone(*cmp.Or(e.lastKinds.Load(), new([]int64)))
	for i := range int64(kindProbes) {
		probes = append(probes, math.MaxInt64-i*(math.MaxInt64/kindProbes))
	}
	kinds, asked := map[int64]driver.Kind{}, setOf(probes)
	var numbers []int64
	for len(probes) > 0 {
		search := SearchFor(`SELECT kind, service, topic, command, state FROM {history} {history by kind}
			WHERE kind < $1 ORDER BY kind DESC, ended DESC, seq DESC LIMIT 1`, probes)
		probes = nil
		if err := e.search(ctx, search, func(row Scanner) error {
			var number int64
			var k driver.Kind
			var command []byte
			err := row.Scan(&number, &k.Service, &k.Topic, &command, &k.State)
			k.Command = string(command)
			if _, known := kinds[number]; !known {
				numbers = append(numbers, number)
			}
			kinds[number] = k
			if !asked[number] {
				asked[number] = true
				probes = append(probes, number)
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	e.lastKinds.Store(&numbers)
	return kinds, nil
}

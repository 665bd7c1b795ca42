package sqlq

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file reads the rows of a filter. steer.go and cancel.go change them.

// selection is the rows of a filter, as parts of a query.
type selection struct {
	filter
	from, order string
	// use says whether an index finds the rows at once.
	use use
	// isIndexed says that from has only the rows that another index has found.
	isIndexed bool
}

const (
	byPosition = `state, due, seq`
	// mayBeHeld is [driver.Keys.MayBeHeld].
	mayBeHeld = `length(order_key) + length(limit_key) + length(rate_key) + length(gather_key) > 0`
	// isAside is [driver.Row.IsWaiting].
	isAside = `(length(wait_key) > 0 AND substr(wait_key, 1, 6) <> '` + wire.Signal + `')`
)

func (e *Engine) selectRows(ctx context.Context, f driver.Filter) (s selection, err error) {
	s = selection{from: `{messages} {by due}`, order: byPosition, use: slow}
	switch {
	case f.ID != "":
		s.filter = filter{where: `1 = 1`, args: []any{[]byte(f.ID)}}
		s.from, s.use = `{by id} AS found`, brief
	case f.Index != "":
		s.filter = filter{where: `1 = 1`, args: []any{f.Index}}
		s.from = byIndex(f.Index, f.Also, "") + ` AS found`
		s.isIndexed = true
		f.Index = ""
	case f.Unique != "":
		s.filter = s.and(`unique_key BETWEEN $%[1]d AND $%[1]d AND unique_key <> ''`, f.Unique)
		s.from, s.order, s.use = `{messages} {by unique}`, `unique_key, seq`, brief
	case f.WaitKey != "":
		s.filter = s.and(`wait_key BETWEEN $%[1]d AND $%[1]d AND wait_key <> ''`, f.WaitKey)
		s.from, s.order, s.use = `{messages} {by wait}`, `wait_key, seq`, urgent
	case f.Signals:
		// The character after a slash is a zero.
		s.filter = s.and(`wait_key > $%d AND wait_key < $%d AND wait_key <> ''`, wire.Signal+"/", wire.Signal+"0")
		s.from, s.order, s.use = `{messages} {by wait}`, `wait_key, seq`, brief
	case f.OverdueBy != 0:
		s.filter = s.and(`expires_at > 0 AND expires_at <= {now} AND token = 0`)
		s.from, s.order, s.use = `{messages} {by overdue}`, `expires_at, seq`, brief
	case f.Order != "":
		s.filter = s.and(`order_key = $%d AND order_key <> ''`, f.Order)
		s.from, s.order, s.use = `{messages} {by order}`, `turn, seq`, brief
	case f.Line != "":
		s.filter = s.and(`line = $%d AND line <> ''`, f.Line)
		s.from, s.order, s.use = `{messages} {by line}`, `topic, priority, since, seq`, brief
	}
	s.filter = s.inTopic(f)
	running, err := e.runningCondition(ctx)
	if f.Part == driver.Unfinished {
		s.filter = s.and(`(` + running + ` OR ` + flagged + ` = 0)`)
	}
	if f.Target != "" {
		s.filter, running = s.and(`target = $%d`, f.Target), `1 = 0`
	}
	s.narrow(f, running)
	if err == nil {
		err = e.narrowToState(ctx, &s, f)
	}
	return s, err
}

// runningCondition is that a row's lease is alive.
func (e *Engine) runningCondition(ctx context.Context) (string, error) {
	const inRow = `(token <> 0 AND due > {now})`
	renewed, err := e.bypass.RenewedElsewhere(ctx)
	if len(renewed) == 0 {
		return inRow, e.named(err)
	}
	tokens := each(renewed, func(l *Lease) string { return fmt.Sprint(l.Token) })
	return `(` + inRow + ` OR token IN (` + strings.Join(tokens, ", ") + `))`, nil
}

func (s *selection) narrow(f driver.Filter, running string) {
	if f.Command != "" {
		s.filter = s.and(`command = $%d`, []byte(f.Command))
	}
	if f.Index != "" {
		s.filter = s.and(`(`+hasEntry+` OR seq + 0 IN (`+numbers(f.Also)+`))`, f.Index)
	}
	s.filter = s.matching(driver.Match{Batch: f.Batch, Key: f.Key})
	if f.Parent != "" {
		s.filter = s.and(hasPair, "&"+pair(wire.Parent, f.Parent)+"&")
	}
	if f.Since != 0 {
		s.filter = s.and(`due >= $%d`, f.Since)
	}
	if f.Until != 0 {
		s.filter = s.and(`due < $%d`, f.Until)
	}
	for _, c := range f.Without {
		s.filter = s.and(`NOT (command = $%d AND mark = $%d AND $%d IN (order_key, limit_key, rate_key))`,
			[]byte(c.Command), c.Mark, c.Key)
	}
	if f.Keyed {
		s.filter = s.and(fmt.Sprint(mayBeHeld, ` AND state + 0 <> `, int(driver.Blocked)))
	}
	if f.Holding {
		s.filter = s.and(`turn + 0 < 0`)
	}
	if f.Waiting {
		s.filter = s.and(`NOT ` + running)
	}
	if f.NoCallbacks {
		s.filter = s.withoutCallbacks()
	}
	switch f.State {
	case wire.Running:
		s.filter = s.and(running)
	case wire.Waiting:
		s.filter = s.and(isAside + ` AND NOT ` + running)
	case wire.Retrying:
		s.filter = s.and(`attempt > 1 AND NOT ` + isAside + ` AND NOT ` + running)
	case wire.Queued:
		s.filter = s.and(`attempt <= 1 AND NOT ` + isAside + ` AND NOT ` + running)
	}
}

// query runs a read, inside the context's transaction if it has one.
func (e *Engine) query(ctx context.Context, u use, query string, args []any, row func(Scanner) error) error {
	if driver.TxFrom(ctx) == nil {
		return e.read(ctx, u, query, args, row)
	}
	tx, err := e.Join(ctx)
	if err == nil {
		err = e.readInTx(ctx, tx, query, args, row)
	}
	return e.named(err)
}

// Count implements [driver.Store].
func (e *Engine) Count(ctx context.Context, f driver.Filter) (n int, err error) {
	s, err := e.selectRows(ctx, f)
	if err == nil {
		_, err = e.bound(ctx, &s, f, nil)
	}
	if err != nil {
		return 0, err
	}
	rows := s.from + ` WHERE ` + s.where
	if f.UpTo > 0 {
		rows = fmt.Sprintf(`(SELECT seq FROM %s ORDER BY %s LIMIT %d) AS counted`, rows, s.order, f.UpTo)
	}
	err = e.query(ctx, s.use, `SELECT count(*) FROM `+rows, s.args, ScanInto(&n))
	return n, err
}

// List implements [driver.Store].
// It reads the rows of Seqs outside any transaction, and ignores the rest of such a filter.
func (e *Engine) List(ctx context.Context, f driver.Filter, after string, limit int) ([]driver.Found, error) {
	columns := MessageColumns
	if f.NoPayloads {
		columns = BareColumns
	}
	var rows []Row
	var stop *driver.Position
	var err error
	if f.Seqs != nil {
		err = e.search(ctx, SearchFor(`SELECT `+columns+` FROM {messages} WHERE {seq is $1}`, f.Seqs),
			CollectMessages(&rows))
	} else {
		rows, stop, err = e.list(ctx, f, columns, after, limit)
	}
	if err == nil {
		err = e.named(e.findRenewed(ctx, rows))
	}
	page := each(rows, (*Row).found)
	if stop != nil && len(page) < limit {
		page = append(page, driver.Found{Entry: driver.Entry{Cursor: stop.String()}})
	}
	return page, err
}

func (e *Engine) list(
	ctx context.Context, f driver.Filter, columns, after string, limit int,
) (rows []Row, stop *driver.Position, err error) {
	var from *driver.Position
	if after != "" {
		from = new(driver.Position)
		if *from, err = driver.ParsePosition(after); err != nil || from.State < 0 || from.State > driver.Dead {
			return nil, nil, driver.ErrBadCursor
		}
	}
	s, err := e.selectRows(ctx, f)
	if err == nil {
		stop, err = e.bound(ctx, &s, f, from)
	}
	if err != nil {
		return nil, nil, err
	}
	query, args := s.page(e.dialect, columns, from, f.Backward, limit)
	err = e.query(ctx, s.use, query, args, CollectMessages(&rows))
	return rows, stop, err
}

// bound ends s after the filter's Within rows from a position, which may be nil.
// It returns the last of those, or nil if there are no more.
func (e *Engine) bound(
	ctx context.Context, s *selection, f driver.Filter, from *driver.Position,
) (last *driver.Position, err error) {
	if f.Within == 0 || s.use != slow || s.isIndexed {
		return nil, nil
	}
	all := selection{filter: filter{}.inTopic(f), from: s.from, order: byPosition}
	query, args := all.page(e.dialect, byPosition, from, false, 1)
	err = e.query(ctx, slow, fmt.Sprint(query, ` OFFSET `, f.Within-1), args, func(row Scanner) error {
		last = new(driver.Position)
		return row.Scan((*int)(&last.State), &last.Due, &last.Seq)
	})
	if last != nil {
		next := *last
		next.Seq++
		s.filter = s.beyond(e.dialect, next, true)
	}
	return last, err
}

// page is the query for the first limit rows beyond a position, which may be nil.
func (s selection) page(
	d Dialect, columns string, from *driver.Position, backward bool, limit int,
) (query string, args []any) {
	f, order := s.filter, s.order
	if from != nil {
		f = f.beyond(d, *from, backward)
	}
	if backward {
		order = strings.ReplaceAll(order, ",", " DESC,") + " DESC"
	}
	return fmt.Sprintf(`SELECT %s FROM %s WHERE %s ORDER BY %s LIMIT %d`,
		columns, s.from, f.where, order, limit), f.args
}

// NextTopic implements [driver.Store].
func (e *Engine) NextTopic(ctx context.Context, after string) (topic string, err error) {
	err = e.query(ctx, brief, `SELECT topic FROM {messages} {by due}
		WHERE topic > $1 ORDER BY topic, state, due, seq LIMIT 1`, []any{after}, ScanInto(&topic))
	return topic, err
}

// Lines implements [driver.Store].
func (e *Engine) Lines(ctx context.Context, after driver.Line) (lines []driver.Line, err error) {
	beyond := `(line, topic) > ($1, $2)`
	if e.dialect.NoRowRanges {
		beyond = `(line > $1 OR line = $1 AND topic > $2)`
	}
	err = e.read(ctx, background, `SELECT line, topic FROM {messages} {by line} WHERE `+beyond+` AND line <> ''
		ORDER BY line, topic, priority, since, seq LIMIT 200`, []any{after.Name, after.Topic}, func(row Scanner) error {
		var l driver.Line
		err := row.Scan(&l.Name, &l.Topic)
		lines = append(lines, l)
		return err
	})
	return slices.Compact(lines), err
}

// Standings implements [driver.Store].
func (e *Engine) Standings(ctx context.Context, sequences, keys []string) ([]driver.Row, []driver.Gate, error) {
	const first = `SELECT ` + Columns + `, 0 FROM {messages} {by order}
		WHERE order_key = $1 AND order_key <> '' ORDER BY turn, seq LIMIT 1`
	var rows []Row
	var gates []driver.Gate
	err := e.search(ctx, SearchFor(first, sequences), CollectRows(&rows))
	if err == nil {
		err = e.search(ctx, SearchFor(gateOfKey, keys), CollectGates(&gates))
	}
	if err == nil {
		err = e.named(e.findRenewed(ctx, rows))
	}
	return each(rows, func(r *Row) driver.Row { return r.Row }), gates, err
}

// Unended implements [driver.Store].
func (e *Engine) Unended(ctx context.Context, batches []string) (found []string, err error) {
	err = e.search(ctx, SearchFor(fmt.Sprintf(`SELECT batch FROM {messages} {by batch}
		WHERE batch BETWEEN $1 AND $1 AND batch <> '' AND state <> %d ORDER BY batch LIMIT 1`, driver.Dead), batches),
		Collect(&found))
	return found, err
}

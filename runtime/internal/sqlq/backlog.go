package sqlq

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// backlog reads a topic's rows in the order in which they fall due. steer.go and cancel.go change them.
type backlog struct{ *Engine }

// selection is the rows of a filter, as parts of a query.
type selection struct {
	filter
	from string
	// running is the condition that a row's lease is alive.
	running string
	// ranged says that the rows are of several topics.
	// Unless they are found byID, the first parameter is where those start.
	ranged, byID bool
	backward     bool
}

// hasPair is the condition that the metadata has a text, which starts with an ampersand.
const hasPair = `{position}({concat}('&' {||} metadata {||} '&'), $%d) > 0`

func (b backlog) selectRows(ctx context.Context, f driver.Filter) (s selection, err error) {
	s = selection{
		filter:   match(f.Topic, f.Match),
		from:     `{messages} {by due}`,
		running:  `(lease <> 0 AND due > {now})`,
		ranged:   wire.IsRange(f.Topic),
		backward: f.Backward,
	}
	renewed, err := b.bypass.RenewedElsewhere(ctx)
	if err != nil {
		return s, b.named(err)
	}
	var tokens, seqs []string
	for _, l := range renewed {
		tokens, seqs = append(tokens, fmt.Sprint(l.Token)), append(seqs, fmt.Sprint(l.Seq))
	}
	if len(renewed) > 0 {
		s.running = `(` + s.running + ` OR lease IN (` + strings.Join(tokens, ", ") + `))`
	}
	switch {
	case f.ID != "":
		s.byID = true
		s.from = `{by id} AS found`
		s.filter = filter{where: "id = $1", args: []any{[]byte(f.ID)}}.andMatch(f.Topic, f.Command)
	case f.State == wire.Running && len(renewed) > 0 && !s.ranged:
		// No one search finds both those whose rows say that they are leased, and those that were renewed.
		const columns = `seq, topic, due, lease, id, command, metadata, payload`
		s.from = `(SELECT ` + columns + ` FROM {messages} {by due} WHERE topic = $1 AND due > {now} AND lease <> 0
			UNION ALL SELECT ` + columns + ` FROM ` + b.dialect.BySeqs(`'`+strings.Join(seqs, ",")+`'`) +
			` WHERE due <= {now}) AS found`
	}
	s.narrow(f)
	return s, nil
}

func (s *selection) narrow(f driver.Filter) {
	running := s.running
	if f.Target != "" {
		s.filter, running = s.and(hasPair, "&"+pair(wire.Target, f.Target)+"&"), `1 = 0`
	}
	if len(f.AnyOf) > 0 {
		var pairs []any
		for _, key := range slices.Sorted(maps.Keys(f.AnyOf)) {
			pairs = append(pairs, "&"+pair(key, f.AnyOf[key])+"&")
		}
		s.filter = s.and(`(`+strings.Join(slices.Repeat([]string{hasPair}, len(pairs)), ` OR `)+`)`, pairs...)
	}
	if f.Batch != "" {
		s.filter = s.and(hasPair, "&"+pair(wire.Batch, f.Batch)+"&")
	}
	if f.WithKey != "" {
		s.filter = s.and(hasPair, "&"+pair(f.WithKey, ""))
	}
	if f.Gate != "" {
		s.filter = s.and(`{position}(metadata, $%d) > 0`, url.QueryEscape(string(f.Gate)))
	}
	if f.Waiting {
		s.filter = s.and(`NOT ` + running)
	}
	if f.DueOnly {
		s.filter = s.and(`due <= {now}`)
	}
	if f.NoCallbacks {
		s.filter = s.and(fmt.Sprintf(`substr(command, length(command) - %d) <> $%%d`, len(wire.OutcomeSuffix)-1),
			[]byte(wire.OutcomeSuffix))
	}
	const tried = `(` + hasPair + ` AND NOT ` + hasPair + `)`
	anyAttempt, firstAttempt := "&"+pair(wire.Attempt, ""), "&"+pair(wire.Attempt, "1")+"&"
	switch f.State {
	case wire.Running:
		s.filter = s.and(running)
	case wire.Retrying:
		s.filter = s.and(tried+` AND NOT `+running, anyAttempt, firstAttempt)
	case wire.Queued:
		s.filter = s.and(`NOT `+tried+` AND NOT `+running, anyAttempt, firstAttempt)
	}
}

// unfinished leaves out the rows that are cancelled and no longer run.
func (s selection) unfinished(f driver.Filter) selection {
	if !f.WithCancelled {
		s.filter = s.and(`(` + s.running + ` OR ` + Cancelled + ` = 0)`)
	}
	return s
}

// query runs a read, inside the context's transaction if it has one.
func (e *Engine) query(ctx context.Context, query string, args []any, row func(Scanner) error) error {
	if driver.TxFrom(ctx) == nil {
		return e.read(ctx, scanTimeout, query, args, row)
	}
	tx, err := e.Join(ctx)
	if err == nil {
		err = e.readInTx(ctx, tx, query, args, row)
	}
	return e.named(err)
}

// Count looks for cancelled rows only if there may be some, since that costs each row a search of the records.
func (b backlog) Count(ctx context.Context, f driver.Filter) (n int, err error) {
	s, err := b.selectRows(ctx, f)
	if err != nil {
		return 0, err
	}
	flags, err := b.Scan(ctx, flagPrefix)
	if err != nil {
		return 0, err
	}
	if len(flags) > 0 || driver.TxFrom(ctx) != nil {
		s = s.unfinished(f)
	}
	if _, err := b.bound(ctx, &s, f, start()); err != nil {
		return 0, err
	}
	rows := s.from + ` WHERE ` + s.where
	if f.UpTo > 0 {
		rows = fmt.Sprintf(`(SELECT due FROM %s ORDER BY topic, due LIMIT %d) AS counted`, rows, f.UpTo)
	}
	err = b.query(ctx, `SELECT count(*) FROM `+rows, s.args, func(row Scanner) error { return row.Scan(&n) })
	return n, err
}

func (b backlog) List(
	ctx context.Context, f driver.Filter, after string, limit int,
) (_ []driver.Unfinished, err error) {
	from := start()
	if after != "" {
		at, topic, _ := strings.Cut(after, " ")
		from, err = parsePlace(at)
		if err != nil || !f.HasTopic(topic) || !utf8.ValidString(topic) || strings.ContainsRune(topic, 0) {
			return nil, driver.ErrBadCursor
		}
		from.topic = topic
	}
	s, err := b.selectRows(ctx, f)
	if err != nil {
		return nil, err
	}
	stop, err := b.bound(ctx, &s, f, from)
	if err != nil {
		return nil, err
	}
	page, err := b.list(ctx, s.unfinished(f), from, limit)
	if stop != nil && len(page) < limit {
		page = append(page, driver.Unfinished{Entry: driver.Entry{Cursor: stop.cursor()}})
	}
	return page, err
}

// bound ends s after the filter's Within rows from a place. It returns the last of those, or nil if there are no more.
func (b backlog) bound(ctx context.Context, s *selection, f driver.Filter, from place) (last *place, err error) {
	if f.Within == 0 || s.byID {
		return nil, nil
	}
	all := selection{filter: match(f.Topic, driver.Match{}), from: `{messages} {by due}`, ranged: s.ranged}
	query, args := all.page(b.dialect, `topic, due, seq`, from, 1)
	err = b.query(ctx, fmt.Sprint(query, ` OFFSET `, f.Within-1), args, func(row Scanner) error {
		last = new(place)
		return row.Scan(&last.topic, &last.due, &last.seq)
	})
	if last != nil {
		s.filter = s.beyond(b.dialect, place{last.topic, last.due, last.seq + 1}, s.ranged, true)
	}
	return last, err
}

func (b backlog) NextTopic(ctx context.Context, after string) (topic string, err error) {
	err = b.query(ctx, `SELECT topic FROM {messages} {by due}
		WHERE topic > $1 ORDER BY topic, due, seq LIMIT 1`, []any{after}, ScanInto(&topic))
	return topic, err
}

// maxFound bounds the rows of one ID, which another producer may give to all of its messages.
const maxFound = 100

func (b backlog) Find(ctx context.Context, id string) ([]driver.Unfinished, error) {
	s, err := b.selectRows(ctx, driver.Filter{Match: driver.Match{ID: id}})
	if err != nil {
		return nil, err
	}
	return b.list(ctx, s, start(), maxFound)
}

func (b backlog) list(ctx context.Context, s selection, after place, limit int) (page []driver.Unfinished, err error) {
	query, args := s.page(b.dialect, Columns+`, topic, CASE WHEN `+s.running+` THEN 1 ELSE 0 END`, after, limit)
	err = b.query(ctx, query, args, func(from Scanner) error {
		var row Row
		var running int
		err := row.Scan(from, &row.Topic, &running)
		page = append(page, driver.Unfinished{
			Entry:     driver.Entry{Cursor: row.place().cursor(), Message: row.message()},
			Topic:     row.Topic,
			Seq:       row.Seq,
			Leased:    running != 0,
			Abandoned: running == 0 && row.Token != 0,
			Due:       time.UnixMicro(row.Due),
		})
		return err
	})
	return page, err
}

// page is the query for the first limit rows after a place.
func (s selection) page(d Dialect, columns string, after place, limit int) (query string, args []any) {
	f, order := s.beyond(d, after, s.ranged, s.backward), `due, seq`
	switch {
	case after == start():
		// A database may begin its search at this condition, in place of a narrower one.
		f = s.filter
	case !s.ranged || s.byID:
	// The search starts at the place's topic, and not at the range's end.
	case s.backward:
		f.args[1] = min(f.args[1].(string), after.topic+" ")
	default:
		f.args[0] = max(f.args[0].(string), after.topic)
	}
	if s.ranged {
		order = `topic, ` + order
	}
	if s.backward {
		order = strings.ReplaceAll(order, ",", " DESC,") + " DESC"
	}
	return fmt.Sprintf(`SELECT %s FROM %s WHERE %s ORDER BY %s LIMIT %d`, columns, s.from, f.where, order, limit),
		f.args
}

// place is where a row comes in its topic's order.
type place struct {
	topic    string
	due, seq int64
}

// start is where a search begins, in either direction.
func start() place { return place{due: math.MinInt64} }

func (p place) cursor() string { return p.String() + " " + p.topic }

const placeFormat = "%020d.%020d"

func (r *Row) place() place { return place{r.Topic, r.Due, r.Seq} }

func (p place) String() string { return fmt.Sprintf(placeFormat, p.due, p.seq) }

func parsePlace(cursor string) (p place, err error) {
	if _, err := fmt.Sscanf(cursor, placeFormat, &p.due, &p.seq); err != nil || p.String() != cursor {
		return p, driver.ErrBadCursor
	}
	return p, nil
}

// filter is a condition that grows, with its parameters.
type filter struct {
	where string
	args  []any
}

func match(topic string, m driver.Match) filter {
	f := filter{}.andMatch(topic, m.Command)
	if m.ID != "" {
		f = f.and("id = $%d", []byte(m.ID))
	}
	return f
}

// andMatch leaves out what is empty.
func (f filter) andMatch(topic, command string) filter {
	if wire.IsRange(topic) {
		f = f.and("topic >= $%d AND topic < $%d", topic, endOf(topic))
	} else if topic != "" {
		f = f.and("topic = $%d", topic)
	}
	if command != "" {
		f = f.and("command = $%d", []byte(command))
	}
	return f
}

// after leaves the rows that come after a place, within its topic or across topics.
func (f filter) after(d Dialect, p place, acrossTopics bool) filter {
	return f.beyond(d, p, acrossTopics, false)
}

// beyond is like after, in either direction.
func (f filter) beyond(d Dialect, p place, acrossTopics, backward bool) filter {
	condition, values := `(due, seq) > ($%d, $%d)`, []any{p.due, p.seq}
	switch {
	case d.NoRowRanges && acrossTopics:
		condition = `(topic > $%[1]d OR topic = $%[1]d AND (due > $%[2]d OR due = $%[2]d AND seq > $%[3]d))`
	case d.NoRowRanges:
		condition = `(due > $%[1]d OR due = $%[1]d AND seq > $%[2]d)`
	case acrossTopics:
		condition = `(topic, due, seq) > ($%d, $%d, $%d)`
	}
	if acrossTopics {
		values = []any{p.topic, p.due, p.seq}
	}
	if backward {
		condition = strings.ReplaceAll(condition, ">", "<")
	}
	return f.and(condition, values...)
}

func (f filter) and(condition string, values ...any) filter {
	places := make([]any, len(values))
	for i := range values {
		places[i] = len(f.args) + i + 1
	}
	if f.where != "" {
		f.where += " AND "
	}
	return filter{f.where + fmt.Sprintf(condition, places...), append(f.args[:len(f.args):len(f.args)], values...)}
}

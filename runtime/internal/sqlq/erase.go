package sqlq

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// byIndex is a source of the messages that have an entry, which is also $1, or one of some numbers.
// With a limit, it has only the last so many of each column that come before the topic $2 and the number $3.
func byIndex(entry string, also []int64, limit string) string {
	before, after := ``, ``
	if limit != "" {
		before = ` AND {before $2, $3}`
		after = ` WHERE {before $2, $3}`
	}
	var parts []string
	add := func(hint, condition, order string) {
		parts = append(parts, fmt.Sprintf(`SELECT * FROM (SELECT * FROM {messages} %s WHERE %s%s ORDER BY %s %s {fence})
			AS part%d`, hint, condition, before, order, limit, len(parts)))
	}
	for _, column := range columnsWith(entry) {
		// An equality would leave only columns to order by that other indexes have too.
		add(`{by `+column+`}`, column+` BETWEEN $1 AND $1 AND `+column+` <> ''`, column+` DESC, topic DESC, seq DESC`)
	}
	if len(also) > 0 {
		parts = append(parts, `SELECT * FROM (SELECT * FROM {messages} {by seq} WHERE seq IN (`+numbers(also)+
			`) AND $1 NOT IN (index1, index2, index3) ORDER BY seq DESC {fence}) AS listed`+after)
	}
	return `(` + strings.Join(parts, ` UNION ALL `) + `)`
}

// numbers lists some for an IN. No row has the number 0.
func numbers(seqs []int64) string {
	text := []byte("0")
	for _, seq := range seqs {
		text = strconv.AppendInt(append(text, ','), seq, 10)
	}
	return string(text)
}

// Unindexed implements [driver.Store].
func (e *Engine) Unindexed(ctx context.Context, u driver.Unindexed) (seqs []int64, err error) {
	query, f := `SELECT seq FROM {messages} {by due} WHERE topic = $1 AND %s ORDER BY topic, state, due, seq`, filter{}
	f.args = []any{nil}
	if u.OnlyUnread {
		query = `SELECT seq FROM {messages} {by index1} WHERE topic = $1 AND %s ORDER BY index1, topic, seq`
		f = f.and(`index1 = $%d AND index1 <> ''`, wire.Unread)
	} else {
		f = f.and(`(index1 = $%d OR NOT `+hasPair+`)`, wire.Unread, "&"+pair(wire.IndexPrefix+u.Index, ""))
	}
	f = f.andAny(`command = $%d`, each(u.Commands, func(name *string) any { return []byte(*name) }))
	search := Search{
		Query: fmt.Sprintf(query, f.where+` AND erased = 0`),
		Args:  each(u.Topics, func(topic *string) []any { return append([]any{*topic}, f.args[1:]...) }),
	}
	err = e.searchAs(ctx, slow, search, Collect(&seqs))
	return seqs, err
}

// erasing is one call of Erase.
type erasing struct {
	*Engine
	driver.Erasure
	done func([]driver.Row)
	// interrupted has the rows that done has been told of before their change.
	interrupted map[int64]bool
}

// Erase implements [driver.Store].
func (e *Engine) Erase(ctx context.Context, of driver.Erasure, done func([]driver.Row)) error {
	ctx = driver.WithTx(ctx, nil)
	x := &erasing{Engine: e, Erasure: of, done: done, interrupted: map[int64]bool{}}
	limit := fmt.Sprint(`LIMIT `, steerSize)
	query := `SELECT ` + BareColumns + ` FROM ` + byIndex(of.Index, of.Also, limit) +
		` AS found ORDER BY topic DESC, seq DESC ` + limit
	for last := (driver.Row{Topic: string(utf8.MaxRune)}); ; {
		var page []Row
		if err := e.read(ctx, slow, query, []any{of.Index, last.Topic, last.Seq}, CollectMessages(&page)); err != nil {
			return err
		}
		if len(page) == 0 {
			return nil
		}
		last = page[len(page)-1].Row
		if err := x.eraseAll(ctx, page); err != nil || len(page) < steerSize {
			return err
		}
	}
}

// eraseAll tries again for as long as another transaction has one of some rows.
func (x *erasing) eraseAll(ctx context.Context, rows []Row) (err error) {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return !x.Owns(&r.Row) })
	for misses := 0; len(rows) > 0; misses++ {
		if rows, err = x.eraseFree(ctx, rows); err != nil {
			return err
		}
		if len(rows) > 0 && !driver.Sleep(time.Millisecond<<min(misses, 8), ctx.Done()) {
			return x.named(fmt.Errorf("another transaction has one of the commands: %w", ctx.Err()))
		}
	}
	return nil
}

// eraseFree erases the rows that it can lock, and returns those that are left to do.
func (x *erasing) eraseFree(ctx context.Context, rows []Row) (left []Row, err error) {
	read := make(map[int64]*Row, len(rows))
	for i := range rows {
		read[rows[i].Seq] = &rows[i]
	}
	var changes []driver.Change
	var now int64
	var interrupt func(context.Context) error
	if x.dialect.OneWriter {
		interrupt = x.interruptRunning
		err = interrupt(ctx)
	}
	if err != nil {
		return nil, err
	}
	if err := x.writeInterrupting(ctx, interrupt, func(ctx context.Context, w Writer) error {
		looked, err := w.Look(ctx, Look{Seqs: each(rows, func(r *Row) int64 { return r.Seq })})
		if err != nil {
			return err
		}
		left, changes, now = nil, nil, looked.Now
		for _, r := range looked.Rows {
			switch c, ok := driver.Erased(r.Row, read[r.Seq].Message().Metadata, now); {
			case r.Erased || !x.Owns(&r.Row):
			case ok && r.Locked:
				changes = append(changes, c)
			default:
				left = append(left, *read[r.Seq])
			}
		}
		return writeErased(ctx, w, changes)
	}); err != nil {
		return nil, err
	}
	x.announce(nil, changes, now)
	erased := each(changes, func(c *driver.Change) driver.Row { return c.From })
	x.done(slices.DeleteFunc(erased, func(r driver.Row) bool { return x.interrupted[r.Seq] }))
	return left, nil
}

func writeErased(ctx context.Context, w Writer, changes []driver.Change) error {
	if len(changes) == 0 {
		return nil
	}
	var running []driver.Row
	var journals []string
	for _, c := range changes {
		if c.From.Stepped || c.From.Token != 0 {
			journals = append(journals, c.From.Journal())
		}
		if c.To.State.IsUnfinished() && c.To.Command != "" {
			running = append(running, c.To)
		}
	}
	if _, err := w.Apply(ctx, Step{Update: updateOf(changes), Drop: journals}, false); err != nil || len(running) == 0 {
		return err
	}
	return w.InsertBulk(ctx, Flags(running))
}

// interruptRunning reaches methods without a write, since one of them may have the only write lock.
// The negative of a token tells its worker that the command is being erased.
func (x *erasing) interruptRunning(ctx context.Context) error {
	f := driver.Filter{Match: driver.Match{Index: x.Index, NoPayloads: true}, Also: x.Also, State: wire.Running}
	found, err := x.List(ctx, f, "", math.MaxInt32)
	rows := each(found, func(f *driver.Found) driver.Row { return f.Row })
	rows = slices.DeleteFunc(rows, func(r driver.Row) bool { return !x.Owns(&r) || r.Erased })
	if err != nil || len(rows) == 0 {
		return err
	}
	if err := x.bypass.Interrupt(ctx, each(rows, func(r *driver.Row) int64 { return -r.Token })); err != nil {
		return x.named(err)
	}
	rows = slices.DeleteFunc(rows, func(r driver.Row) bool { return x.interrupted[r.Seq] })
	for _, r := range rows {
		x.interrupted[r.Seq] = true
	}
	x.done(rows)
	return nil
}

// EraseEnded implements [driver.Store].
func (e *Engine) EraseEnded(ctx context.Context, service, index string) error {
	var began int64
	err := e.read(ctx, brief, `SELECT {now}`, nil, ScanInto(&began))
	for _, column := range columnsWith(index) {
		if err == nil {
			err = e.eraseList(ctx, column, index, service, began)
		}
	}
	return err
}

// eraseList deletes a service's entries that have an index in a column, from the first to the last.
// It does not go on for those that keep coming after the time at which it began.
func (e *Engine) eraseList(ctx context.Context, column, index, service string, began int64) error {
	list := listBy(column, index)
	// Each step starts where the last one did, so that it does not pass all that the server has yet to clean up.
	condition := list.where + ` AND {concat}(service {||} '') = $2 AND ended >= $3`
	look := `SELECT ended FROM ` + list.from + ` WHERE ` + condition + ` ORDER BY ended LIMIT 1`
	statement := e.dialect.SQL(
		fmt.Sprintf(e.dialect.Prune, "history", "ended", condition+` AND `+hasNoJournal, pruneSize, column))
	for from, misses := int64(0), 0; ; {
		var first, deleted int64
		if err := e.read(ctx, brief, look, []any{index, service, from}, ScanInto(&first)); err != nil || first == 0 {
			return err
		}
		from = first
		if err := e.dropJournalsOf(ctx, column, "ended", condition, index, service, from); err != nil {
			return err
		}
		err := e.writePatiently(ctx, func(ctx context.Context, w Writer) (err error) {
			deleted, err = w.Exec(ctx, statement, index, service, from)
			return err
		})
		switch {
		case err != nil || first > began && 0 < deleted && deleted < pruneSize:
			return err
		case deleted > 0:
		case driver.Pause(ctx, misses):
			misses++
		default:
			return e.named(fmt.Errorf("another transaction has a part of the history: %w", ctx.Err()))
		}
	}
}

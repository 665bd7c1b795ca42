package sqlq

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// removeSize is how many dead letters are leased at a time.
const removeSize = 32

func (e *Engine) depth(ctx context.Context, topic string, limit int) (driver.Depth, error) {
	var d driver.Depth
	err := e.read(ctx, `SELECT
			count(CASE WHEN due <= {now} THEN 1 END),
			count(CASE WHEN due > {now} AND lease = 0 THEN 1 END),
			count(CASE WHEN due > {now} AND lease <> 0 THEN 1 END)
		FROM (SELECT due, lease FROM asyncgen_messages WHERE topic = $1 ORDER BY due LIMIT $2) AS counted`,
		[]any{topic, limit}, func(row Scanner) error { return row.Scan(&d.Waiting, &d.Delayed, &d.Running) })
	d.Cut = d.Waiting+d.Delayed+d.Running >= limit
	return d, err
}

type shelf struct{ *Engine }

// filter is a condition that grows, with its parameters.
type filter struct {
	where string
	args  []any
}

func match(topic string, m driver.Match) filter {
	f := filter{where: "topic = $1", args: []any{topic}}
	if m.ID != "" {
		f = f.and("id = $%d", []byte(m.ID))
	}
	if m.Command != "" {
		f = f.and("command = $%d", []byte(m.Command))
	}
	return f
}

func (f filter) and(condition string, values ...any) filter {
	places := make([]any, len(values))
	for i := range values {
		places[i] = len(f.args) + i + 1
	}
	return filter{f.where + " AND " + fmt.Sprintf(condition, places...), append(f.args[:len(f.args):len(f.args)], values...)}
}

func (s shelf) Count(ctx context.Context, topic string, m driver.Match) (int, error) {
	f, count := match(topic, m), 0
	err := s.read(ctx, `SELECT count(*) FROM asyncgen_messages WHERE `+f.where, f.args, func(row Scanner) error { return row.Scan(&count) })
	return count, err
}

func (s shelf) List(ctx context.Context, topic string, m driver.Match, after string, limit int) (driver.Page, error) {
	const cursor = "%020d.%020d"
	f := match(topic, m)
	if after != "" {
		var due, seq int64
		if _, err := fmt.Sscanf(after, cursor, &due, &seq); err != nil {
			return driver.Page{}, errors.New("the cursor is not the Next of a page")
		}
		f = f.and("(due, seq) > ($%d, $%d)", due, seq)
	}
	var page driver.Page
	query := fmt.Sprintf(`SELECT %s FROM asyncgen_messages WHERE %s ORDER BY due, seq LIMIT %d`, Columns, f.where, limit)
	err := s.read(ctx, query, f.args, func(from Scanner) error {
		var row Row
		err := row.Scan(from)
		page.Entries = append(page.Entries, driver.Entry{Cursor: fmt.Sprintf(cursor, row.Due, row.Seq), Message: row.message()})
		return err
	})
	return page, err
}

func (s shelf) Remove(ctx context.Context, topic string, m driver.Match, first func(*message.Message) error) (int, error) {
	// A replay that dies again at once must not be replayed again.
	last := int64(math.MinInt64)
	if err := s.read(ctx, `SELECT coalesce(max(seq), 0) FROM asyncgen_messages`, nil, func(row Scanner) error { return row.Scan(&last) }); err != nil {
		return 0, err
	}
	f := match(topic, m).and("due <= {now} AND seq <= $%d", last)
	for removed := 0; ; {
		salt := newSalt()
		rows, err := s.lease(ctx, f, salt)
		if err != nil {
			return removed, err
		}
		if len(rows) == 0 {
			// Another caller may have taken the very rows that this one chose.
			left := 0
			err := s.read(ctx, `SELECT count(*) FROM asyncgen_messages WHERE `+f.where, f.args, func(row Scanner) error { return row.Scan(&left) })
			if err != nil || left == 0 {
				return removed, err
			}
		}
		n, err := s.removeLeased(ctx, rows, salt, first)
		if removed += n; err != nil {
			return removed, err
		}
	}
}

func (s shelf) lease(ctx context.Context, f filter, salt int64) ([]Row, error) {
	query := s.dialect.SQL(fmt.Sprintf(`UPDATE asyncgen_messages SET lease = $%d + seq, due = {now} + $%d
		WHERE due <= {now} AND seq IN (SELECT seq FROM asyncgen_messages WHERE %s ORDER BY due, seq LIMIT %d) RETURNING %s`,
		len(f.args)+1, len(f.args)+2, f.where, removeSize, Columns))
	var rows []Row
	err := s.write(ctx, func(ctx context.Context, q Querier) error {
		return q.Query(ctx, query, append(f.args[:len(f.args):len(f.args)], salt, Micros(s.settings.Lease)), func(from Scanner) error {
			rows = append(rows, Row{})
			return rows[len(rows)-1].Scan(from)
		})
	})
	return rows, err
}

func (s shelf) removeLeased(ctx context.Context, rows []Row, salt int64, first func(*message.Message) error) (removed int, err error) {
	holds, msgs := make([]*hold, len(rows)), make([]*message.Message, len(rows))
	for i := range rows {
		holds[i], msgs[i] = s.leases.take(context.Background(), &rows[i], salt)
		defer s.leases.drop(holds[i].Lease)
	}
	var w work
	for i, h := range holds {
		if err == nil && first != nil {
			err = first(msgs[i])
		}
		if err != nil {
			w.nacks = append(w.nacks, h.Lease)
			continue
		}
		if removed++; !h.finished.Load() {
			w.acks = append(w.acks, h.Lease)
		}
	}
	if len(w.acks)+len(w.nacks) == 0 {
		return removed, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), publishTimeout)
	defer cancel()
	_, failure := s.do(ctx, s.fetches, w)
	return removed, errors.Join(err, s.named(failure))
}

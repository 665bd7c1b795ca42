package sqlq

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// steerSize is the number of rows that are cancelled or rescheduled together.
	steerSize = 1000
	// cancelledKeep ends a cancelled row that no worker comes for, as on a queue whose name was misspelt.
	cancelledKeep  = 30 * 24 * time.Hour
	interruptEvery = 500 * time.Millisecond
)

// Move is a change to rows that wait.
type Move struct {
	// Rows has their Seq, Topic and Due as they were read. If the first has Metadata, each is given its own.
	Rows []Row
	To   string
	// Due is their new due time, and Keep how long they then last, or 0 for ever.
	Due  int64
	Keep time.Duration
}

// Allows reports whether the move may take a row that was read in one state, and is now in another. A
// cancellation follows a row through its queue's flow topics, which a transaction that reads from a snapshot
// could not do by reading again.
func (m Move) Allows(read, now Row) bool {
	follows := wire.IsCancelled(m.To) && wire.IsFlow(read.Topic) && wire.IsFlow(now.Topic) &&
		!wire.IsCancelled(now.Topic) &&
		wire.WorkTopic(now.Topic) == wire.WorkTopic(read.Topic)
	return now.Token == 0 && (follows || now.Topic == read.Topic && now.Due == read.Due)
}

// Mover changes rows within a transaction.
type Mover interface {
	// Move changes the rows that are still as they were read, and have no lease and no other transaction's
	// lock. It returns their numbers. By then, it has no lock on any row that has a lease.
	Move(ctx context.Context, m Move) ([]int64, error)
}

// steerer is the transaction in which one group of rows is changed.
type steerer interface {
	Querier
	Mover
}

// steering is one Cancel or Reschedule under way.
type steering struct {
	*Engine
	// tx is the context's transaction, or nil. Without one, each group commits by itself.
	tx Tx
	// now is the time at its start, and upTo the last row's number then.
	now, upTo int64
	count     int
	// missed says that a row had moved on, and is to be looked for again.
	missed bool
	// interrupting is set for a Cancel that may have to wait for the methods that it cancels.
	// interrupted has their rows, which are counted.
	interrupting []driver.Filter
	interrupted  map[int64]bool
}

// steer runs fn, and returns its count. Inside a transaction, an error leaves nothing changed.
func (e *Engine) steer(ctx context.Context, fn func(context.Context, *steering) error) (int, error) {
	s := &steering{Engine: e}
	run := func(ctx context.Context) error {
		if err := s.query(ctx, `SELECT {now}, coalesce((SELECT seq FROM {messages} ORDER BY seq DESC LIMIT 1), 0)`, nil,
			func(row Scanner) error { return row.Scan(&s.now, &s.upTo) }); err != nil {
			return err
		}
		return fn(ctx, s)
	}
	if driver.TxFrom(ctx) == nil {
		err := run(ctx)
		return s.count, err
	}
	if err := e.InTx(ctx, func(ctx context.Context) (err error) {
		if s.tx, err = e.Join(ctx); err != nil {
			return err
		}
		if tx, ok := s.tx.(Steerable); ok {
			return tx.Steered(ctx, func() error { return run(ctx) })
		}
		return run(ctx)
	}); err != nil {
		return 0, err
	}
	return s.count, nil
}

func (s *steering) query(ctx context.Context, query string, args []any, row func(Scanner) error) error {
	if s.tx != nil {
		return s.named(s.tx.Query(ctx, s.dialect.SQL(query), args, row))
	}
	return s.read(ctx, scanTimeout, query, args, row)
}

// change runs fn in a transaction, and adds what it returns to the count once that stands.
func (s *steering) change(ctx context.Context, fn func(context.Context, steerer) (int, error)) (err error) {
	var n int
	if s.tx != nil {
		n, err = fn(ctx, s.tx)
		err = s.named(err)
	} else {
		err = s.writeInterrupting(ctx, func(ctx context.Context, w Writer) (err error) {
			n, err = fn(ctx, w)
			return err
		})
	}
	if err == nil {
		s.count += n
	}
	return err
}

// walk calls fn for each group of the rows that were there at the start.
// It reports whether it saw all of them at one instant.
func (s *steering) walk(
	ctx context.Context, rows selection, metadata string, fn func([]Row) error,
) (atOnce bool, err error) {
	rows.filter = rows.and(`seq + 0 <= $%d AND `+Cancelled+` = 0`, s.upTo)
	for after, first := (place{due: math.MinInt64}), true; ; first = false {
		var group []Row
		query, args := rows.page(s.dialect, `seq, topic, due, lease, `+metadata, after, steerSize)
		err := s.query(ctx, query, args, func(from Scanner) error {
			var r Row
			err := from.Scan(&r.Seq, &r.Topic, &r.Due, &r.Token, &r.Metadata)
			group = append(group, r)
			return err
		})
		full := len(group) == steerSize
		if err == nil && len(group) > 0 {
			after = group[len(group)-1].place()
			err = fn(group)
		}
		if err != nil || !full {
			return first, err
		}
	}
}

const noMetadata = `''`

func (b backlog) Reschedule(ctx context.Context, f driver.Filter, due time.Time) (int, error) {
	return b.steer(ctx, func(ctx context.Context, s *steering) error {
		wait := time.Until(due)
		to := max(0, s.now+wait.Microseconds())
		if wait > 0 {
			// The start was a moment before this.
			err := s.query(ctx, `SELECT {now} + $1`, []any{Micros(wait)}, func(row Scanner) error {
				return row.Scan(&to)
			})
			if err != nil {
				return err
			}
		}
		rows, err := b.selectRows(ctx, f)
		if err != nil {
			return err
		}
		if rows.filter = rows.and(`lease = 0`); rows.ranged {
			return s.rescheduleFlow(ctx, rows, wire.InboxTopic(wire.WorkTopic(f.Topic)), due)
		}
		// The walk meets again the rows that it has made later.
		if wait > 0 {
			rows.filter = rows.and(`due + 0 <> $%d`, to)
		}
		defer s.tell(Notice{Topic: f.Topic, Due: anyDue, Wait: wait})
		_, err = s.walk(ctx, rows, "metadata", func(group []Row) error {
			_, err := s.reschedule(ctx, Move{Rows: group, To: f.Topic, Due: to}, due, func(r *Row) bool {
				return wait <= 0 && r.Due <= to
			})
			return err
		})
		return err
	})
}

// reschedule makes a move whose rows are to be due at a time. Those that stay as they are count too.
// It returns the numbers of all that count.
func (s *steering) reschedule(
	ctx context.Context, move Move, due time.Time, stays func(*Row) bool,
) (counted []int64, err error) {
	group := move.Rows
	move.Rows = nil
	for _, r := range group {
		if stays(&r) {
			counted = append(counted, r.Seq)
			continue
		}
		md := r.message().Metadata
		wire.SetTime(md, wire.Due, due)
		r.Metadata = encodeMetadata(md)
		move.Rows = append(move.Rows, r)
	}
	var moved []int64
	err = s.change(ctx, func(ctx context.Context, tx steerer) (_ int, err error) {
		moved, err = tx.Move(ctx, move)
		return len(counted) + len(moved), err
	})
	return append(counted, moved...), err
}

// maxWalks is how often rows that flow control keeps moving are looked for.
const maxWalks = 6

// rescheduleFlow walks until it has met each row at rest, since workers move them from topic to topic.
func (s *steering) rescheduleFlow(ctx context.Context, rows selection, inbox string, due time.Time) error {
	defer s.tell(Notice{Topic: inbox})
	done, isPast := map[int64]bool{}, !due.After(time.Now())
	for walks := range maxWalks {
		met, before := 0, len(done)
		atOnce, err := s.walk(ctx, rows, "metadata", func(group []Row) error {
			group = slices.DeleteFunc(group, func(r Row) bool { return done[r.Seq] })
			met += len(group)
			counted, err := s.reschedule(ctx, Move{Rows: group, To: inbox, Due: s.now}, due, func(r *Row) bool {
				return isPast && !wire.DueTime(r.message().Metadata).After(time.Now())
			})
			maps.Copy(done, setOf(counted))
			return err
		})
		missed := met > len(done)-before
		if err != nil || !missed && (atOnce || met == 0) || missed && !driver.Pause(ctx, walks/3) {
			return err
		}
	}
	return nil
}

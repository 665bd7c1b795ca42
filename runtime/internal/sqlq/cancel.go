package sqlq

import (
	"context"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

func (b backlog) Cancel(ctx context.Context, filters ...driver.Filter) (int, error) {
	return b.steer(ctx, func(ctx context.Context, s *steering) error {
		if s.dialect.OneWriter && s.tx == nil {
			s.interrupting, s.interrupted = filters, map[int64]bool{}
		}
		err := s.interruptRunning(ctx)
		for i := 0; err == nil && i < len(filters); i++ {
			err = s.cancelAll(ctx, filters[i])
		}
		return err
	})
}

func (s *steering) cancelAll(ctx context.Context, f driver.Filter) error {
	// A row may pass behind a walk in groups, as when it is retried. So that is repeated until it finds nothing new.
	for before, walks := -1, 0; s.count > before ||
		s.missed && walks < maxWalks && driver.Pause(ctx, walks/3); walks++ {
		before, s.missed = s.count, false
		rows, err := backlog{s.Engine}.selectRows(ctx, f)
		if err != nil {
			return err
		}
		atOnce, err := s.walk(ctx, rows, noMetadata, func(group []Row) error { return s.cancel(ctx, f, group) })
		if atOnce && !s.missed || err != nil {
			return err
		}
	}
	return nil
}

// interruptRunning reaches methods without a write, since one of them may have the only write lock.
func (s *steering) interruptRunning(ctx context.Context) error {
	for _, f := range s.interrupting {
		if f.Target != "" || f.Waiting || f.State != "" && f.State != wire.Running {
			continue
		}
		if f.State = wire.Running; wire.IsRange(f.Topic) {
			f.Topic = wire.RunningTopic(wire.WorkTopic(f.Topic))
		}
		rows, err := backlog{s.Engine}.selectRows(ctx, f)
		if err != nil {
			return err
		}
		if _, err := s.walk(ctx, rows, noMetadata, func(group []Row) error {
			var tokens []int64
			for _, r := range group {
				tokens = append(tokens, r.Token)
			}
			err := s.bypass.Interrupt(ctx, tokens)
			for i := 0; err == nil && i < len(group); i++ {
				if !s.interrupted[group[i].Seq] {
					s.interrupted[group[i].Seq] = true
					s.count++
				}
			}
			return s.named(err)
		}); err != nil {
			return err
		}
	}
	return nil
}

// writeInterrupting is writePatiently.
// While it waits for the lock, it interrupts the methods that have started meanwhile.
func (s *steering) writeInterrupting(ctx context.Context, fn func(context.Context, Writer) error) error {
	for s.interrupting != nil {
		waiting, giveUp := context.WithCancel(ctx)
		timer := time.AfterFunc(interruptEvery, giveUp)
		inTime := sync.OnceValue(timer.Stop)
		err := s.writePatiently(waiting, func(ctx context.Context, w Writer) error {
			if !inTime() {
				return context.Canceled
			}
			return fn(ctx, w)
		})
		giveUp()
		if inTime() || ctx.Err() != nil {
			return err
		}
		if err := s.interruptRunning(ctx); err != nil {
			return err
		}
	}
	return s.writePatiently(ctx, fn)
}

// cancel moves the rows that wait, and flags the rest.
func (s *steering) cancel(ctx context.Context, f driver.Filter, group []Row) error {
	move := Move{To: f.CancelledTopic(), Rows: waiting(group), Due: s.now, Keep: cancelledKeep}
	defer s.tell(Notice{Topic: move.To, Due: anyDue})
	return s.change(ctx, func(ctx context.Context, tx steerer) (n int, err error) {
		seqs, err := tx.Move(ctx, move)
		moved := setOf(seqs)
		for i := 0; err == nil && i < len(group); i++ {
			seq := group[i].Seq
			cancelled := moved[seq]
			if !cancelled && f.Waiting {
				// It may have started, and a flag would stop it.
				s.missed = s.missed || group[i].Token == 0
			} else if !cancelled && f.Target == "" {
				cancelled, err = s.flag(ctx, tx, seq, f.Topic)
			}
			if cancelled && !s.interrupted[seq] {
				n++
			}
		}
		return n, err
	})
}

func waiting(rows []Row) (free []Row) {
	for _, r := range rows {
		if r.Token == 0 {
			free = append(free, r)
		}
	}
	return free
}

package schedules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	times "github.com/asyncgen/asyncgen/internal/schedule"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/reminders"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// schedule is one as it was read, and the change that is being made to it.
type schedule struct {
	Timer
	records.Versioned[wire.Schedule]
	// indexed is the command under which the index has it, or empty.
	indexed string
	put     []driver.Envelope
}

func (t Timer) key() string {
	if t.mark != nil {
		return wire.TimerKey(t.all.Queue, t.name)
	}
	return wire.ScheduleKey(t.all.Queue, t.name)
}

func (t Timer) load(ctx context.Context) (*schedule, error) {
	v, err := records.LoadInTx[wire.Schedule](ctx, t.all.Records, t.key())
	return &schedule{Timer: t, Versioned: v, indexed: v.Value.Template.Command}, err
}

func (s *schedule) exists() bool { return s.mark != nil || s.Version > 0 && !s.Value.Removed }

// plan returns its times, and the command that it sends.
func (s *schedule) plan() (wire.Plan, wire.Template) {
	if s.mark != nil {
		return s.mark.Timer, wire.Template{Command: s.name, Queue: s.mark.Queue, Payload: "{}"}
	}
	return s.Value.Plan, s.Value.Template
}

func timesOf(p wire.Plan) (times.Schedule, error) { return times.New(p.Every, p.Cron, p.Zone) }

// ticksAs reports whether a plan has the same times, however it is spelt.
func (s *schedule) ticksAs(plan wire.Plan) bool {
	own, _ := timesOf(s.Value.Plan)
	other, _ := timesOf(plan)
	return own.String() == other.String()
}

// commit returns the change, with that of the index.
func (s *schedule) commit() driver.Write {
	keep := driver.Forever
	if s.Value.Removed {
		keep = removedKeep
	}
	r := s.Next(s.key(), keep)
	b := driver.Write{Set: []driver.Record{r}, Put: s.put}
	command := s.Value.Template.Command
	if s.indexed != command && s.indexed != "" {
		b.Set = append(b.Set, driver.Record{
			Key:     wire.ScheduledKey(s.all.Queue, s.indexed, s.name),
			Version: r.Version,
			Value:   []byte{},
		})
	}
	if s.indexed != command && command != "" {
		b.Set = append(b.Set, driver.Record{
			Key:     wire.ScheduledKey(s.all.Queue, command, s.name),
			Version: r.Version,
			Value:   []byte(s.name),
			Keep:    driver.Forever,
		})
	}
	return b
}

// arm gives it a new reminder for its next tick, unless it is stopped.
func (s *schedule) arm() error {
	if s.mark != nil {
		return nil
	}
	series, err := timesOf(s.Value.Plan)
	if err == nil && !s.Value.Stopped {
		now := s.all.Now()
		s.remindAt(now.Add(min(series.Next(s.Value.Through).Sub(now), maxWait)))
	}
	return err
}

func (s *schedule) remindAt(due time.Time) {
	s.Value.Reminder, s.Value.RemindAt = wire.NewID(), due.UTC()
	s.put = append(s.put, reminders.Envelope(s.all.Queue, s.Value.Reminder, wire.Scheduled, s.name, due))
}

// Remind sends or skips the latest tick that is due, and passes over any before it.
func (ss *Schedules) Remind(ctx context.Context, reminder *message.Message) (w driver.Write, err error) {
	s, err := ss.Named(reminder.Metadata[wire.Scheduled]).load(ctx)
	if err != nil || s.Value.Reminder != reminder.UUID {
		return w, err
	}
	now := ss.Now()
	series, trouble := s.series(now)
	if trouble != nil {
		// The next worker to look may have a better clock, or the zone.
		ss.Outage.Failed("send a schedule's tick", fmt.Errorf("%q: %w", s.name, trouble))
		s.remindAt(now.Add(overdue / 2))
		return s.commit(), nil
	}
	if at, due := series.Latest(s.Value.Through, now); due {
		err = s.tickOrSkip(ctx, at)
	}
	if err == nil {
		err = s.arm()
	}
	return s.commit(), err
}

// series returns its times, or why this process cannot go by them.
func (s *schedule) series(now time.Time) (times.Schedule, error) {
	plan, _ := s.plan()
	series, err := timesOf(plan)
	if err == nil && s.isAhead(now) {
		err = fmt.Errorf("its record is at %v, far ahead of this machine's clock; "+
			"correct the clock that is wrong, and then start the timer", s.Value.Through)
	}
	return series, err
}

func (s *schedule) isOverdue(now time.Time) bool {
	return s.mark == nil && !s.Value.Stopped && now.Sub(s.Value.RemindAt) > overdue
}

// isAhead reports a record that a wrong clock has written, or is reading. Only
// an operator resets it, since two replicas that each did would tick without end.
func (s *schedule) isAhead(now time.Time) bool { return s.Value.Through.Sub(now) > time.Hour }

// tickOrSkip moves the record to a tick that is due.
func (s *schedule) tickOrSkip(ctx context.Context, at time.Time) error {
	s.Value.Through = at
	err := s.tick(ctx, at)
	if errors.Is(err, ErrBusy) {
		s.Value.Skipped++
		return nil
	}
	return err
}

// tick makes the commands of one tick, unless the last one is unfinished.
func (s *schedule) tick(ctx context.Context, at time.Time) error {
	plan, template := s.plan()
	if !plan.Overlap {
		if err := s.checkIdle(ctx); err != nil {
			return err
		}
	}
	if route := s.all.Routes.Route(template.Command); route != nil {
		// The command may have moved since the schedule was set.
		template.Queue = route.QueueName()
	}
	s.Value.Last = at
	s.Value.IDs = nil
	for i := range plan.Instances {
		msg := template.Message(s.all.Now())
		if s.mark == nil {
			msg.Metadata[wire.Scheduled] = s.name
		}
		wire.SetTime(msg.Metadata, wire.Tick, at)
		wire.SetCount(msg.Metadata, wire.TickIndex, i)
		wire.SetCount(msg.Metadata, wire.TickCount, plan.Instances)
		s.put = append(s.put, driver.Envelope{Topic: wire.Topic(s.all.Queue, template.Queue), Message: msg})
		s.Value.IDs = append(s.Value.IDs, msg.UUID)
	}
	return nil
}

// checkIdle returns ErrBusy while a command of the last tick has a row, other than as a dead letter.
func (s *schedule) checkIdle(ctx context.Context) error {
	if ticker := s.all.Ticker; ticker != nil {
		if ticker.isBusy(ctx, s.Timer) {
			return ErrBusy
		}
		return nil
	}
	for _, id := range s.Value.IDs {
		rows, err := driver.Find(ctx, s.all.Store, id)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(rows, func(row driver.Found) bool { return row.State != driver.Dead }) {
			return ErrBusy
		}
	}
	return nil
}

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
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// schedule is one as it was read, and the change that is being made to it.
type schedule struct {
	records.Versioned[wire.Schedule]
	all  *Schedules
	name string
	// indexed is the command under which the index has it, or empty.
	indexed string
	put     []driver.Envelope
}

func (ss *Schedules) load(ctx context.Context, name string) (*schedule, error) {
	v, err := records.LoadInTx[wire.Schedule](ctx, ss.Records, wire.ScheduleKey(ss.Queue, name))
	return &schedule{Versioned: v, all: ss, name: name, indexed: v.Value.Template.Command}, err
}

func (s *schedule) exists() bool { return s.Version > 0 && !s.Value.Removed }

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
	r := s.Next(wire.ScheduleKey(s.all.Queue, s.name), keep)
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
	series, err := timesOf(s.Value.Plan)
	if err == nil && !s.Value.Stopped {
		now := s.all.Now()
		s.remindAt(now.Add(min(series.Next(s.Value.Through).Sub(now), maxWait)))
	}
	return err
}

func (s *schedule) remindAt(due time.Time) {
	s.Value.Reminder, s.Value.RemindAt = wire.NewID(), due.UTC()
	s.put = append(s.put, driver.Envelope{
		Topic:   wire.RemindersTopic(s.all.Queue),
		Message: wire.Reminder(s.Value.Reminder, wire.Scheduled, s.name, due),
	})
}

// Remind sends or skips the latest tick that is due, and passes over any before it.
func (ss *Schedules) Remind(ctx context.Context, reminder *message.Message) error {
	s, err := ss.load(ctx, reminder.Metadata[wire.Scheduled])
	if err != nil || s.Value.Reminder != reminder.UUID {
		return err
	}
	now := ss.Now()
	if series, trouble := s.series(now); trouble != nil {
		// The next worker to look may have a better clock, or the zone.
		ss.Outage.Failed("send a schedule's tick", fmt.Errorf("%q: %w", s.name, trouble))
		s.remindAt(now.Add(overdue / 2))
	} else if err = s.advance(ctx, series, now); err != nil {
		return err
	}
	b := s.commit()
	b.Ack, b.Impatient = reminder.Context(), true
	return ss.Records.Commit(ctx, b)
}

// series returns its times, or why this process cannot go by them.
func (s *schedule) series(now time.Time) (times.Schedule, error) {
	series, err := timesOf(s.Value.Plan)
	if err == nil && s.isAhead(now) {
		err = fmt.Errorf("its record is at %v, far ahead of this machine's clock; "+
			"correct the clock that is wrong, and then start the timer", s.Value.Through)
	}
	return series, err
}

func (s *schedule) isOverdue(now time.Time) bool {
	return !s.Value.Stopped && now.Sub(s.Value.RemindAt) > overdue
}

func (s *schedule) isAhead(now time.Time) bool { return s.Value.Through.Sub(now) > time.Hour }

func (s *schedule) advance(ctx context.Context, series times.Schedule, now time.Time) error {
	if at, due := series.Latest(s.Value.Through, now); due {
		s.Value.Through = at
		if err := s.tick(ctx, at); errors.Is(err, s.all.ErrBusy) {
			s.Value.Skipped++
		} else if err != nil {
			return err
		}
	}
	return s.arm()
}

// tick makes the commands of one tick, unless the last one is unfinished.
func (s *schedule) tick(ctx context.Context, at time.Time) error {
	v := &s.Value
	if err := s.checkIdle(ctx); err != nil {
		return err
	}
	queue := v.Template.Queue
	if route := s.all.Routes.Route(v.Template.Command); route != nil {
		// The command may have moved since the schedule was set.
		queue = route.QueueName()
	}
	v.Last, v.Topic, v.IDs = at, wire.Topic(s.all.Queue, queue), nil
	for i := range v.Plan.Instances {
		msg := v.Template.Message(s.all.Now())
		msg.Metadata[wire.Scheduled] = s.name
		wire.SetTime(msg.Metadata, wire.Tick, at)
		wire.SetCount(msg.Metadata, wire.TickIndex, i)
		wire.SetCount(msg.Metadata, wire.TickCount, v.Plan.Instances)
		s.put, v.IDs = append(s.put, driver.Envelope{Topic: v.Topic, Message: msg}), append(v.IDs, msg.UUID)
	}
	return nil
}

// checkIdle returns ErrBusy while a command of the last tick has a row, other than as a dead letter.
func (s *schedule) checkIdle(ctx context.Context) error {
	for i := 0; !s.Value.Plan.Overlap && i < len(s.Value.IDs); i++ {
		rows, err := s.all.Backlog.Find(ctx, s.Value.IDs[i])
		if err != nil {
			return err
		}
		if slices.ContainsFunc(rows, func(row driver.Unfinished) bool { return !wire.IsDead(row.Topic) }) {
			return s.all.ErrBusy
		}
	}
	return nil
}

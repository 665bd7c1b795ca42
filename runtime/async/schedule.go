package async

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/schedules"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Schedule makes or replaces a timer that sends cmd, with the context's values and priority. when needs Every or Cron.
// It needs a store, and joins the context's transaction.
// Setting a schedule again with the same times keeps its progress.
//
// A schedule keeps the rules of a marked timer, and [Bus.StopTimer] and the like take its name, which
// has up to 200 bytes and is neither "*" nor a command's. Its ticks have the command's own attempts.
func (b *Bus) Schedule(ctx context.Context, name string, when TimerConfig, cmd Command[struct{}]) error {
	if err := b.schedule(ctx, name, when, cmd); err != nil {
		return fmt.Errorf("async: schedule %q: %w", wire.Cut(name, wire.MaxID), err)
	}
	return nil
}

func (b *Bus) schedule(ctx context.Context, name string, when TimerConfig, cmd Command[struct{}]) error {
	if err := b.checkSchedule(ctx, name); err != nil {
		return err
	}
	if command.IsNil(cmd) {
		return errors.New("the command is nil")
	}
	s, r := b.service, requestOf(ctx, b, cmd, nil)
	plan, err := schedules.Plan(wire.Plan(when), wire.Plan{Overlap: when.Overlap})
	switch {
	case err != nil:
		return err
	case plan == wire.Plan{}:
		return errors.New("it has no times; give it Every or Cron")
	case r.Due != nil || r.Dedupe != nil:
		return errors.New("its context has After, At or Dedupe, which do not apply to a tick")
	}
	state, err := s.control.Read(ctx)
	if err != nil {
		return err
	}
	if _, taken := s.control.Catalogue(&state.Value)[name]; taken || name == r.Spec.Name {
		return errors.New("the name is a command's, and StopTimer could not tell them apart; choose another")
	}
	template, err := s.sender.Template(ctx, r)
	if err != nil {
		return err
	}
	// Such a value belongs to this call, and not to the ticks.
	maps.DeleteFunc(template.Metadata, func(key, _ string) bool {
		return slices.ContainsFunc(s.cfg.ContextValues, func(v ContextValue) bool {
			return v.Incidental && wire.ValuePrefix+v.Name == key
		})
	})
	return s.schedules.Set(driver.ToWrite(ctx), name, plan, template)
}

// Unschedule ends a schedule, and does nothing if there is none. It joins the context's transaction.
// A tick that was sent still runs.
func (b *Bus) Unschedule(ctx context.Context, name string) error {
	err := b.checkSchedule(ctx, name)
	if err == nil {
		err = b.service.schedules.Remove(driver.ToWrite(ctx), name)
	}
	if err != nil {
		return fmt.Errorf("async: unschedule %q: %w", wire.Cut(name, wire.MaxID), err)
	}
	return nil
}

func (b *Bus) checkSchedule(ctx context.Context, name string) error {
	if err := b.checkControl(ctx); err != nil {
		return err
	}
	if b.service.transport.Store == nil {
		return command.NeedsStore("a schedule")
	}
	return schedules.CheckName(name)
}

// SchedulePage is up to a hundred schedules, in about the order of their names.
type SchedulePage struct {
	Schedules []ScheduleInfo
	// Previous and Next are the cursors of the pages before and after this page. Each is empty if there is none.
	Previous, Next string
}

// ScheduleInfo is a timer that [Bus.Schedule] has made.
type ScheduleInfo struct {
	Name string
	When TimerConfig
	// Command is the name of the command that the schedule sends, and Payload the JSON of its arguments.
	Command string
	Payload []byte
	// Encrypted says that Payload is nil, since this process cannot decrypt it.
	Encrypted bool
	// ContextValues has the values of [Config.ContextValues] that go with each tick.
	ContextValues map[string]string

	Stopped bool
	// LastTick is the time of the last tick that was sent, and NextTick of the next. Each is zero if there is none.
	LastTick, NextTick time.Time
	// Skipped counts the ticks that were not sent, because the tick before was unfinished.
	Skipped int
	// Problem says in words why the ticks cannot run, or is empty.
	Problem string
}

// Schedules returns a page of the schedules that have been committed.
// cursor is the Next or Previous of another page, or empty for the first.
func (b *Bus) Schedules(ctx context.Context, cursor string) (SchedulePage, error) {
	page, err := b.listSchedules(ctx, cursor)
	if err != nil {
		return SchedulePage{}, fmt.Errorf("async: list schedules: %w", err)
	}
	return page, nil
}

func (b *Bus) listSchedules(ctx context.Context, cursor string) (page SchedulePage, err error) {
	if err := b.checkControl(ctx); err != nil {
		return page, err
	}
	s := b.service
	if s.transport.Store == nil {
		return page, command.NeedsStore("a schedule")
	}
	state, err := s.control.Read(ctx)
	if err != nil {
		return page, err
	}
	found, err := s.schedules.List(ctx, cursor)
	for _, e := range found.Entries {
		payload, isEncrypted := s.box.Shown(e.Template.Message(e.Last))
		info := ScheduleInfo{
			Name: e.Name, When: TimerConfig(e.Plan), Command: e.Template.Command, Payload: payload,
			Encrypted:     isEncrypted,
			ContextValues: wire.Values(e.Template.Metadata),
			Stopped:       e.Stopped,
			LastTick:      e.Last,
			NextTick:      e.Next,
			Skipped:       e.Skipped,
		}
		if !s.control.Knows(&state.Value, info.Command) {
			info.Problem = schedules.Unknown(info.Command).Error()
		} else if e.Trouble != nil {
			info.Problem = e.Trouble.Error()
		}
		page.Schedules = append(page.Schedules, info)
	}
	page.Next = found.Next
	if err == nil {
		page.Previous, err = s.schedules.Previous(ctx, cursor)
	}
	return page, err
}

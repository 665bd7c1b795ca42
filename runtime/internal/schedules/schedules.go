// Package schedules sends the ticks of timers: of the methods that are marked every= or cron=, and of the schedules
// that are made at run time.
//
// Each timer is a record. The rule of timers: a tick is sent by the one commit that moves the record past the tick's
// time. A schedule also has one reminder, which waits in the store until the next tick.
package schedules

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	maxName = 200
	// maxWait bounds the wait of a reminder, so that one which no longer counts is soon gone.
	// What is left of a removed schedule outlasts that.
	maxWait, removedKeep = 24 * time.Hour, 48 * time.Hour
	// overdue is how late a reminder has to be before it is taken for deleted.
	overdue = time.Minute
)

// ErrBusy is the error for a tick whose predecessor is unfinished.
var ErrBusy = errors.New("its last tick is unfinished")

// Schedules is the timers of one service.
type Schedules struct {
	Queue   string
	Records records.Store
	// One of Store and Ticker is nil. There are only marked timers without a store.
	Store  driver.Store
	Ticker *Ticker
	Routes *command.Table
	Now    func() time.Time
	Outage *outage.Log
}

// CheckName reports why a schedule cannot have a name.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case len(name) > maxName:
		return fmt.Errorf("the name has %d bytes, over the limit of %d", len(name), maxName)
	case name == "*":
		return errors.New(`the name "*" stands for all timers`)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("the name has an unprintable character")
	case strings.TrimSpace(name) != name:
		return errors.New("the name starts or ends with a space")
	}
	return nil
}

// Set makes or replaces a schedule, inside the context's transaction if it has one. Its plan has been checked.
func (ss *Schedules) Set(ctx context.Context, name string, plan wire.Plan, template *wire.Template) error {
	return ss.update(ctx, name, func(s *schedule) error {
		now, retimed := ss.Now(), !s.exists() || !s.ticksAs(plan)
		unwatched := s.isOverdue(now)
		if !retimed && !unwatched && s.Value.Plan == plan && s.Value.Template.Equal(template) {
			return records.ErrUnchanged
		}
		s.Value.Removed, s.Value.Plan, s.Value.Template = false, plan, *template
		if retimed {
			// A new schedule has missed nothing, so it has no catch-up.
			s.Value.Through = later(s.Value.Through, now)
		}
		if retimed || unwatched {
			return s.arm()
		}
		return nil
	})
}

// Remove ends a schedule, if there is one, inside the context's transaction if it has one.
func (ss *Schedules) Remove(ctx context.Context, name string) error {
	return ss.update(ctx, name, (*schedule).remove)
}

func (s *schedule) remove() error {
	if !s.exists() {
		return records.ErrUnchanged
	}
	// A new schedule of that name must neither repeat a tick nor overlap the last.
	s.Value = wire.Schedule{Removed: true, Through: s.Value.Through, IDs: s.Value.IDs}
	return nil
}

// update starts again if another process was quicker. A change that meets itself must then find nothing to do.
func (ss *Schedules) update(ctx context.Context, name string, change func(*schedule) error) error {
	ctx, cancel := driver.WithDefaultTimeout(driver.Unbounded(ctx), ss.Records.Timeout)
	defer cancel()
	for {
		s, err := ss.Named(name).load(ctx)
		if err == nil {
			err = change(s)
		}
		if err == nil {
			err = ss.Records.Commit(ctx, s.commit())
		}
		switch {
		case errors.Is(err, records.ErrUnchanged):
			return nil
		case !errors.Is(err, driver.ErrConflict) || ctx.Err() != nil:
			return err
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

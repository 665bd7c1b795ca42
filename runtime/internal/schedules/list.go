package schedules

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const pageSize = 100

// firstPage is a cursor that is not empty, and that no escaped name is.
const firstPage = "/"

// Page is as async.SchedulePage describes it.
type Page struct {
	Entries        []Entry
	Previous, Next string
}

// Entry is a schedule. Trouble is why its next tick may not be sent, or nil.
type Entry struct {
	wire.Schedule
	Name    string
	Next    time.Time
	Trouble error
}

// List returns a page of the schedules in the order of their keys.
func (ss *Schedules) List(ctx context.Context, cursor string) (page Page, err error) {
	prefix := wire.ScheduleKey(ss.Queue, "")
	if cursor == firstPage {
		cursor = ""
	}
	if name, err := url.PathUnescape(cursor); err != nil || wire.ScheduleKey(ss.Queue, name) != prefix+cursor {
		return page, fmt.Errorf("%w: %w", observe.ErrBadQuery, driver.ErrBadCursor)
	}
	err = ss.scan(ctx, prefix, prefix+cursor, func(r driver.Record) (more bool, err error) {
		s, escaped := schedule{Timer: Timer{all: ss}}, r.Key[len(prefix):]
		if s.Versioned, err = records.Decode[wire.Schedule](r); err != nil || !s.exists() {
			return true, err
		}
		if len(page.Entries) == pageSize {
			page.Next = cursor
			return false, nil
		}
		e, now := Entry{Schedule: s.Value}, ss.Now()
		series, trouble := s.series(now)
		if e.Trouble = trouble; trouble == nil && !e.Stopped {
			e.Next = series.Next(later(e.Through, now))
		}
		if trouble == nil && s.isOverdue(now) {
			e.Trouble = fmt.Errorf("no worker has looked at it since it was due, at %s; "+
				"if workers are running, start its timer", wire.FormatTime(e.RemindAt))
		}
		e.Name, err = url.PathUnescape(escaped)
		page.Entries, cursor = append(page.Entries, e), escaped
		return true, err
	})
	if err != nil {
		return Page{}, err
	}
	return page, nil
}

// Previous returns the cursor of the page before that of a cursor, or "" if there is none.
func (ss *Schedules) Previous(ctx context.Context, cursor string) (string, error) {
	if cursor == "" || cursor == firstPage {
		return "", nil
	}
	ctx, cancel := driver.WithDefaultTimeout(ctx, ss.Records.Timeout)
	defer cancel()
	prefix := wire.ScheduleKey(ss.Queue, "")
	// Schedules that were removed may still have a record.
	for limit := 2 * pageSize; ; limit *= 4 {
		found, err := ss.Store.ScanBack(ctx, prefix, prefix+cursor, limit)
		isAll := len(found) < limit
		found = slices.DeleteFunc(found, func(r driver.Record) bool {
			v, _ := records.Decode[wire.Schedule](r)
			s := schedule{Timer: Timer{all: ss}, Versioned: v}
			return !s.exists()
		})
		switch {
		case err != nil:
			return "", redact.Error(err)
		case len(found) > pageSize:
			return found[pageSize].Key[len(prefix):], nil
		case isAll:
			return firstPage, nil
		}
	}
}

// Orphans has an error for each command that has a schedule, and is not known. It reads one schedule of each command.
func (ss *Schedules) Orphans(ctx context.Context, known func(command string) bool) error {
	var errs []error
	prefix := wire.ScheduledPrefix(ss.Queue)
	for after := prefix; ; {
		var first driver.Record
		if err := ss.scan(ctx, prefix, after, func(r driver.Record) (bool, error) {
			first = r
			return len(r.Value) == 0, nil
		}); err != nil || len(first.Value) == 0 {
			return errors.Join(append(errs, err)...)
		}
		escaped, _, _ := strings.Cut(first.Key[len(prefix):], "/")
		if command, _ := url.PathUnescape(escaped); !known(command) {
			errs = append(errs, fmt.Errorf("the schedule %q, and perhaps others: %w", first.Value, Unknown(command)))
		}
		// The character after a slash is a zero.
		after = prefix + escaped + "0"
	}
}

// Unknown is the problem of a schedule whose command no worker has.
func Unknown(command string) error {
	return fmt.Errorf("no worker has registered its command %q; register that, name it in was=, or unschedule it",
		command)
}

// scan visits the records with a prefix, in order, until visit has had enough.
func (ss *Schedules) scan(
	ctx context.Context, prefix, after string, visit func(driver.Record) (more bool, err error),
) error {
	ctx, cancel := driver.WithDefaultTimeout(ctx, ss.Records.Timeout)
	defer cancel()
	for {
		found, err := ss.Store.Scan(ctx, prefix, after, pageSize)
		if err != nil {
			return redact.Error(err)
		}
		for _, r := range found {
			if more, err := visit(r); err != nil || !more {
				return err
			}
			after = r.Key
		}
		if len(found) < pageSize {
			return nil
		}
	}
}

// Package schedule says when a timer ticks. The generator checks marks with it, and the bus runs by it.
package schedule

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	cron "github.com/netresearch/go-cron"
)

const (
	// MinEvery is the shortest interval.
	MinEvery = 10 * time.Millisecond
	// MaxInstances bounds the commands of one tick, which commit together.
	MaxInstances = 1000

	everyHour = 1<<24 - 1
)

// Schedule is an endless series of times.
type Schedule struct {
	every time.Duration
	cron  *cron.SpecSchedule
	zone  *time.Location
	text  string
}

// New returns the schedule of an interval, or of a cron expression in a zone. The default zone is UTC.
func New(every time.Duration, expression, zone string) (Schedule, error) {
	switch {
	case every != 0 && expression != "":
		return Schedule{}, errors.New("a timer has either an interval or a cron expression; remove one")
	case expression == "" && zone != "":
		return Schedule{}, errors.New("a zone applies only to a cron expression; remove it, or use one")
	case expression == "" && every < MinEvery:
		return Schedule{}, fmt.Errorf("the interval %v is under the least, %v", every, MinEvery)
	case expression == "":
		return Schedule{every: every, text: "every " + shortDuration(every)}, nil
	}
	spec, err := parse(expression)
	if err != nil {
		return Schedule{}, err
	}
	location, err := Zone(zone)
	if err != nil {
		return Schedule{}, err
	}
	return Schedule{
		cron: spec,
		zone: location,
		text: strings.Join(strings.Fields(expression), " ") + " " + location.String(),
	}, nil
}

// CheckCron reports what is wrong with a cron expression.
func CheckCron(expression string) error {
	_, err := parse(expression)
	return err
}

func parse(expression string) (*cron.SpecSchedule, error) {
	expression = strings.TrimSpace(expression)
	switch {
	case strings.Contains(expression, "TZ="):
		return nil, errors.New("give the zone apart from the expression")
	case strings.HasPrefix(expression, "@every"):
		return nil, errors.New("give an interval in place of @every")
	case !strings.HasPrefix(expression, "@") && len(strings.Fields(expression)) != 5:
		return nil, errors.New("give five fields: minute, hour, day of month, month and day of week")
	}
	// As in cron itself, a day matches if either of its two fields does.
	parser := cron.MustNewParser(
		cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom)
	// Eight years reach from one 29 February to the next across 2100.
	parsed, err := parser.WithMaxSearchYears(9).Parse(expression)
	if err != nil {
		return nil, err
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok || spec.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("no date matches it")
	}
	spec.Location = time.UTC
	return spec, nil
}

// Zone loads a time zone by its IANA name.
func Zone(name string) (*time.Location, error) {
	if name == "Local" {
		return nil, errors.New("the local zone may differ between replicas; name the zone")
	}
	if known, ok := zones.Load(name); ok {
		return known.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

// zones has each *time.Location that has been loaded, since the standard library reads its file each time.
var zones sync.Map

// String describes the schedule. Schedules that differ have different descriptions.
func (s Schedule) String() string { return s.text }

// Next returns the first tick after t. Intervals are counted from a fixed point,
// so that all processes agree: an hourly one ticks on the hour, a daily one at midnight UTC.
// A time of day that the clocks skip ticks as they change, and one that they repeat ticks once.
func (s Schedule) Next(t time.Time) time.Time {
	if s.cron == nil {
		return t.Truncate(s.every).Add(s.every).UTC()
	}
	// The cron library reads wall clocks only: given a zone, it misses the days
	// whose midnight is skipped, and runs twice in an hour that is repeated.
	// So this walks from one offset of the zone to the next.
	hourly := s.cron.Hour&everyHour == everyHour
	for from := t.Truncate(time.Second).Add(time.Second).In(s.zone); ; {
		start, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			// Go ends each year of a zone's rules after 365 days.
			end = from.Add(24 * time.Hour)
		}
		wall := from.UTC().Add(offset(from))
		if !hourly && !start.IsZero() {
			// Go on from where the clocks stood before the change, neither skipping a time nor repeating one.
			if before := start.UTC().Add(offset(start.Add(-time.Second))); before.After(wall) || start.Equal(from) {
				wall = before
			}
		}
		tick := s.cron.Next(wall.Add(-time.Second)).Add(-offset(from))
		switch {
		case tick.Before(from):
			return from.UTC()
		case end.IsZero() || tick.Before(end):
			return tick
		}
		from = end
	}
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// Latest returns the last tick that is after since and not after now, if there is one.
func (s Schedule) Latest(since, now time.Time) (time.Time, bool) {
	tick := s.Next(since)
	if tick.After(now) {
		return time.Time{}, false
	}
	if s.cron == nil {
		return now.Truncate(s.every).UTC(), true
	}
	// Looking back from now saves a walk through a long downtime.
	for back := time.Minute; back > 0 && back < now.Sub(tick); back *= 2 {
		if recent := s.Next(now.Add(-back)); !recent.After(now) {
			tick = recent
			break
		}
	}
	for next := s.Next(tick); !next.After(now); next = s.Next(next) {
		tick = next
	}
	return tick, true
}

func shortDuration(d time.Duration) string {
	text := d.String()
	if d%time.Minute == 0 {
		text = strings.TrimSuffix(text, "0s")
	}
	if d%time.Hour == 0 {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

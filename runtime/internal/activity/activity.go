// Package activity adds up what the processes of a service have done with each command in the last day.
//
// Each process adds its counts to one record for the minute and one for the hour, and those records expire. Their size
// therefore depends only on the number of commands. A process that is killed loses the counts that it had not written.
package activity

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A process writes at most once in every, and has lastWrite to do so when it closes.
const every, lastWrite = 10 * time.Second, time.Second

// Span is a period that can be read, as a number of samples of one length.
type Span struct {
	sample  time.Duration
	samples int
}

// Hour and Day are the spans.
func Hour() Span { return Span{time.Minute, 60} }

// Day has the hour that is under way, and the 24 before it.
func Day() Span { return Span{time.Hour, 25} }

// Counts is the activity of each command.
type Counts = map[string]report.Activity

// Log is a service's.
type Log struct {
	Queue string
	Store driver.Store
	Now   func() time.Time
}

// Keep stores what take gives, which is what has happened since its last call, until life ends.
// It logs no failure, since the store's other users tell of an outage.
func (l Log) Keep(life context.Context, take func() Counts) {
	pending := Counts{}
	for alive := true; alive; {
		timeout := every
		if alive = driver.Sleep(every, life.Done()); !alive {
			timeout = lastWrite
		}
		add(pending, take())
		if len(pending) == 0 {
			continue
		}
		// The end of life cuts a write short, but is followed by one more.
		parent := life
		if !alive {
			parent = context.Background()
		}
		ctx, cancel := context.WithTimeout(parent, timeout)
		// Counts that may have been stored are not stored again.
		if err := l.store(ctx, pending); !driver.IsNotSent(err) {
			clear(pending)
		}
		cancel()
	}
}

func add(to, more Counts) {
	for name, a := range more {
		sum := to[name]
		sum.Add(a)
		to[name] = sum
	}
}

func (l Log) store(ctx context.Context, counts Counts) error {
	for misses := 0; ; misses++ {
		var write driver.Write
		for _, span := range []Span{Hour(), Day()} {
			key := wire.ActivityKey(l.Queue, span.sample, l.Now().Truncate(span.sample))
			r, err := l.Store.Get(ctx, key)
			if err != nil {
				return driver.NotSent(err)
			}
			// One that cannot be read is begun anew.
			v, _ := records.Decode[wire.Activity](r)
			if v.Version = r.Version; v.Value.Commands == nil {
				v.Value.Commands = Counts{}
			}
			add(v.Value.Commands, counts)
			write.Set = append(write.Set, v.Next(key, span.sample*time.Duration(span.samples)))
		}
		if err := l.Store.Commit(ctx, write); !errors.Is(err, driver.ErrConflict) {
			return err
		}
		if !driver.Pause(ctx, misses) {
			return driver.NotSent(ctx.Err())
		}
	}
}

// Read returns a span that ends now, of one command or else of all.
func (l Log) Read(ctx context.Context, span Span, command string) (report.Period, error) {
	now := l.Now().UTC()
	history, at := make([]report.Sample, span.samples), map[string]int{}
	var keys []string
	for i := range history {
		from := now.Truncate(span.sample).Add(span.sample * time.Duration(i+1-span.samples))
		key := wire.ActivityKey(l.Queue, span.sample, from)
		history[i] = report.Sample{From: from, To: from.Add(span.sample)}
		at[key] = i
		keys = append(keys, key)
	}
	last := &history[span.samples-1]
	// Its counts may have gathered over the time between two writes, however young it is.
	last.To = last.From.Add(max(now.Sub(last.From), every))
	found, err := l.Store.GetAll(ctx, keys)
	byName := map[string]*report.Command{}
	for _, r := range found {
		v, _ := records.Decode[wire.Activity](r)
		for name, a := range v.Value.Commands {
			if command != "" && name != command {
				continue
			}
			if byName[name] == nil {
				byName[name] = &report.Command{
					Name:          name,
					RecentSeconds: last.To.Sub(history[span.samples-2].From).Seconds(),
				}
			}
			history[at[r.Key]].Add(a)
			byName[name].Total.Add(a)
			if at[r.Key] >= span.samples-2 {
				byName[name].Recent.Add(a)
			}
		}
	}
	period := report.Period{History: history, Commands: []report.Command{}}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		period.Commands = append(period.Commands, *byName[name])
	}
	return period, redact.Error(err)
}

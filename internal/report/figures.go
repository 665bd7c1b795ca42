package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Exactly returns a count of n.
func Exactly(n int) *Count { return &Count{N: n} }

// AtLeast returns a lower bound. One of zero says nothing, and so is unknown.
func AtLeast(n int) *Count {
	if n <= 0 {
		return nil
	}
	return &Count{N: n, AtLeast: true}
}

// Plus returns the sum of two counts.
func (c *Count) Plus(other *Count) *Count {
	n, exact := 0, true
	for _, part := range []*Count{c, other} {
		if exact = exact && part != nil && !part.AtLeast; part != nil {
			n += part.N
		}
	}
	if exact {
		return Exactly(n)
	}
	return AtLeast(n)
}

func (c *Count) String() string {
	switch {
	case c == nil:
		return "unknown"
	case c.AtLeast:
		return strconv.Itoa(c.N) + "+"
	}
	return strconv.Itoa(c.N)
}

// Add counts other in.
func (a *Activity) Add(other Activity) {
	a.Sent += other.Sent
	a.Succeeded += other.Succeeded
	a.Rejected += other.Rejected
	a.Failed += other.Failed
	a.Snoozed += other.Snoozed
	a.Dead += other.Dead
	a.StayedQueued += other.StayedQueued
	a.Seconds += other.Seconds
	a.MaxSeconds = max(a.MaxSeconds, other.MaxSeconds)
}

// Finished is the number of tries that came to a result.
func (a Activity) Finished() int { return a.Succeeded + a.Rejected }

func (a Activity) tries() int { return a.Finished() + a.Failed + a.Snoozed }

// Mean is the time of the average try, for people.
func (a Activity) Mean() string { return a.duration(a.Seconds / float64(a.tries())) }

// Longest is the time of the longest try, for people.
func (a Activity) Longest() string { return a.duration(a.MaxSeconds) }

func (a Activity) duration(seconds float64) string {
	if a.tries() == 0 {
		return "-"
	}
	return Elapsed(time.Duration(seconds * float64(time.Second)))
}

// Elapsed rounds d to three digits, or to seconds, for people.
func Elapsed(d time.Duration) string {
	unit := time.Nanosecond
	for d/unit >= 1000 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit).String()
}

// Rate is n recent events as a number per second, for people.
func (c Command) Rate(n int) string { return Rate(n, c.RecentSeconds) }

// Rate is n events in so many seconds as a number per second, for people.
func Rate(n int, seconds float64) string {
	if n == 0 {
		return "0"
	}
	rate, decimals := float64(n)/seconds, 0
	switch {
	case rate < 0.005:
		return "<0.01"
	case rate < 1:
		decimals = 2
	case rate < 100:
		decimals = 1
	}
	return strconv.FormatFloat(rate, 'f', decimals, 64)
}

// Relative says how far t is from now, for people.
func Relative(t, now time.Time) string {
	if t.After(now) {
		return "in " + Duration(max(time.Second, t.Sub(now)))
	}
	return Duration(now.Sub(t)) + " ago"
}

// Oldest is the queue's longest wait, for people.
func (q Queue) Oldest() string {
	switch {
	case q.OldestSeconds == nil:
		return "unknown"
	case *q.OldestSeconds == 0:
		return "none"
	}
	return Duration(time.Duration(*q.OldestSeconds * float64(time.Second)))
}

// Duration rounds d to one unit, for people.
func Duration(d time.Duration) string {
	n, unit := d/time.Second, " s"
	switch {
	case d >= 48*time.Hour:
		n, unit = d.Round(24*time.Hour)/(24*time.Hour), " days"
	case d >= 2*time.Hour:
		n, unit = d.Round(time.Hour)/time.Hour, " h"
	case d >= 2*time.Minute:
		n, unit = d.Round(time.Minute)/time.Minute, " min"
	}
	return strconv.Itoa(int(n)) + unit
}

// WidestCommands returns the commands, with the recent figures of the cluster where there
// are such, and the scope of those.
func (o Overview) WidestCommands() (_ []Command, scope string) {
	if o.Cluster == nil {
		return o.Commands, o.Scopes.Activity
	}
	byName := map[string]Command{}
	for _, c := range o.Commands {
		c.Recent = Activity{}
		byName[c.Name] = c
	}
	for _, all := range o.Cluster.Commands {
		c := byName[all.Name]
		c.Name, c.Recent, c.RecentSeconds = all.Name, all.Recent, all.RecentSeconds
		byName[c.Name] = c
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Command) int {
		return cmp.Compare(a.Name, b.Name)
	}), Cluster
}

// Plural returns a number with its noun.
func Plural(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// ConsumedBy says who consumes the queue, for people.
func (q Queue) ConsumedBy() string {
	switch c := q.Consumers; {
	case c == nil && q.Workers == 0:
		return "no workers here, others unknown"
	case c == nil:
		return Plural(q.Workers, "worker") + " here"
	case c.Processes == 0:
		return "no workers"
	case c.Workers == 0:
		return Plural(c.Processes, "process")
	}
	return Plural(q.Consumers.Workers, "worker") + " in " + Plural(q.Consumers.Processes, "process")
}

// String is for people.
func (p Progress) String() string {
	if p.Total == 0 {
		return fmt.Sprint(p.Done, " done")
	}
	return fmt.Sprint(p.Done, " of ", p.Total)
}

// Words names the numbers that are set, for people.
func (n Numbers) Words() string {
	var parts []string
	if n.Limit > 0 {
		parts = append(parts, fmt.Sprint(n.Limit, " at once"))
	}
	if n.Rate > 0 {
		parts = append(parts, strconv.FormatFloat(n.Rate, 'f', -1, 64)+" a second")
	}
	if n.Burst > 0 {
		parts = append(parts, fmt.Sprint("bursts of ", n.Burst))
	}
	return strings.Join(parts, ", ")
}

package report

import (
	"strconv"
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
	d, unit := time.Duration(seconds*float64(time.Second)), time.Nanosecond
	for d/unit >= 1000 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit).String()
}

// Rate is n recent events as a number per second, for people.
func (c Command) Rate(n int) string {
	if n == 0 {
		return "0"
	}
	rate, decimals := float64(n)/c.RecentSeconds, 0
	if rate < 1 {
		decimals = 2
	} else if rate < 100 {
		decimals = 1
	}
	return strconv.FormatFloat(rate, 'f', decimals, 64)
}

// Relative says how far t is from now, for people.
func Relative(t, now time.Time) string {
	d := t.Sub(now).Abs()
	n, unit := d/time.Second, " s"
	switch {
	case d >= 48*time.Hour:
		n, unit = d/(24*time.Hour), " days"
	case d >= 2*time.Hour:
		n, unit = d.Round(time.Hour)/time.Hour, " h"
	case d >= 2*time.Minute:
		n, unit = d.Round(time.Minute)/time.Minute, " min"
	}
	if t.After(now) {
		return "in " + strconv.Itoa(max(1, int(n))) + unit
	}
	return strconv.Itoa(int(n)) + unit + " ago"
}

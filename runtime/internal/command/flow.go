package command

import (
	"cmp"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Flow is the options of flow control, as asyncflow.Spec describes them.
type Flow struct {
	Group                                  string
	Order, SkipDead, Unique                bool
	Limit, Burst                           int
	Rate                                   float64
	Debounce                               time.Duration
	OrderKey, LimitKey, RateKey, UniqueKey Key
	// Priority is above zero for high, and below for low.
	Priority int
	// Gather is the number of elements in a run, and GatherWait how long a call waits for those.
	Gather     int
	GatherWait time.Duration
}

// Key is as asyncflow.Key describes it.
type Key struct{ Path, Type string }

// IsSet reports whether the mark has any of the options.
func (f *Flow) IsSet() bool { return *f != Flow{} }

// HasKey reports whether any of the options names a key.
func (f *Flow) HasKey() bool {
	return f.OrderKey.Path != "" || f.LimitKey.Path != "" || f.RateKey.Path != "" || f.UniqueKey.Path != ""
}

// NeedsLocks reports a mark that has more than a priority.
func (f *Flow) NeedsLocks() bool {
	return f.Order || f.Limit > 0 || f.Rate > 0 || f.HasDuplicates() || f.Gather > 0
}

// HasDuplicates reports a mark with unique or debounce=.
func (f *Flow) HasDuplicates() bool { return f.Unique || f.Debounce > 0 }

// ComparesArguments reports a mark whose duplicates have no key, and so are the calls with equal arguments.
func (f *Flow) ComparesArguments() bool { return f.HasDuplicates() && f.UniqueKey.Path == "" }

// BurstAt returns the mark's burst, or else the default for a rate.
func (f *Flow) BurstAt(rate float64) int {
	if rate == 0 {
		return 0
	}
	return cmp.Or(f.Burst, max(1, int(rate/10)))
}

// Level is the mark's priority.
func (f *Flow) Level() wire.Level { return wire.Normal - wire.Level(min(max(f.Priority, -1), 1)) }

// Keys has the text of each key of one call. For duplicates with no key, that is the payload.
type Keys struct {
	Order, Limit, Rate, Unique, Signal string
	// Gather is the JSON of all arguments but the last. Elements is the length of that, and Size the bytes of all.
	Gather         string
	Elements, Size int
}

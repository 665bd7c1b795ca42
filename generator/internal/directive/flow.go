package directive

import (
	"errors"
	"fmt"
	"go/token"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/bounds"
)

// Flow is the options that say when a command may start.
type Flow struct {
	Group  string
	Order  bool
	OnDead string
	Limit  int
	// Rate is so many tries in each Per.
	Rate  int
	Per   time.Duration
	Burst int
	// Unique is not set with Debounce.
	Unique   bool
	Debounce time.Duration
	Priority string
	// Gather is so many elements, or those that come within GatherWait.
	Gather     int
	GatherWait time.Duration
	// Each key has its parts with commas between them, and is empty if the option has none.
	OrderKey, LimitKey, RateKey, DuplicatesKey string
}

// HasDuplicates reports a mark with unique or debounce=.
func (f *Flow) HasDuplicates() bool { return f.Unique || f.Debounce > 0 }

// PerSecond is the rate, or 0.
func (f *Flow) PerSecond() float64 {
	if f.Rate == 0 {
		return 0
	}
	return float64(f.Rate) * float64(time.Second) / float64(f.Per)
}

const (
	maxRateCount  = 1_000_000_000
	maxDebounce   = year
	maxGatherWait = 24 * time.Hour
)

func (f *Flow) setOrder(v string) error {
	f.Order = true
	return assign(&f.OrderKey, v, optionalKey)
}

func (f *Flow) setUnique(v string) error {
	f.Unique = true
	return assign(&f.DuplicatesKey, v, optionalKey)
}

func (f *Flow) setLimit(v string) error {
	number, key, keyed := strings.Cut(v, "/")
	if err := assign(&f.Limit, number, upTo(bounds.MaxLimit)); err != nil || !keyed {
		return err
	}
	if _, err := period(key); err == nil && !token.IsIdentifier(key) {
		return errors.New("a limit counts the commands that run at once, and for so many in a time there is rate=; " +
			"give a number, or a number and a key")
	}
	return assign(&f.LimitKey, key, flowKey)
}

func (f *Flow) setRate(v string) error {
	number, rest, _ := strings.Cut(v, "/")
	per, key, keyed := strings.Cut(rest, "/")
	if err := assign(&f.Rate, number, upTo(maxRateCount)); err != nil {
		return fmt.Errorf("%w, and then a slash and a time", err)
	}
	if err := assign(&f.Per, per, period); err != nil {
		f.Rate = 0
		return err
	}
	if !bounds.IsRate(f.PerSecond()) {
		return errors.New("give a rate " + bounds.Rates)
	}
	if !keyed {
		return nil
	}
	return assign(&f.RateKey, key, flowKey)
}

func (f *Flow) setDebounce(v string) error {
	wait, key, keyed := strings.Cut(v, "/")
	if err := assign(&f.Debounce, wait, duration); err != nil {
		return err
	}
	if f.Debounce > maxDebounce {
		return errors.New("give a wait of at most a year")
	}
	if !keyed {
		return nil
	}
	return assign(&f.DuplicatesKey, key, flowKey)
}

func (f *Flow) setGather(v string) error {
	size, wait, hasWait := strings.Cut(v, "/")
	if err := assign(&f.Gather, size, upTo(bounds.MaxGather)); err != nil {
		return fmt.Errorf("%w, and then a slash and a wait", err)
	}
	if !hasWait {
		return errors.New("after the number, give a slash and how long a call may wait for others")
	}
	if err := assign(&f.GatherWait, wait, duration); err != nil {
		return err
	}
	if f.GatherWait > maxGatherWait {
		return errors.New("give a wait of at most a day")
	}
	return nil
}

// period takes a unit alone for one of it.
func period(s string) (time.Duration, error) {
	if slices.Contains([]string{"ms", "s", "m", "h", "d"}, s) {
		s = "1" + s
	}
	d, err := duration(s)
	if errors.Is(err, errNoDuration) {
		return 0, errors.New(
			"after the number, give a slash and a unit (" + units + ") or a duration, and only then any key")
	}
	return d, err
}

func optionalKey(s string) (string, error) {
	if s == "" {
		return "", nil
	}
	return flowKey(s)
}

func flowKey(s string) (string, error) {
	var parts []string
	return s, assignList(&parts, s, func(path string) (string, error) {
		if !isPath(path) {
			return "", errors.New(
				"a key is a parameter's name, a path to a field with dots, or several of those with commas")
		}
		return path, nil
	})
}

// isPath reports whether s has the form of a parameter's name, or of a path to a field.
func isPath(s string) bool {
	return !slices.ContainsFunc(strings.Split(s, "."), func(name string) bool { return !token.IsIdentifier(name) })
}

func oneOf(values ...string) func(string) (string, error) {
	return func(s string) (string, error) {
		if !slices.Contains(values, s) {
			return "", errors.New("give " + strings.Join(values, " or "))
		}
		return s, nil
	}
}

func (o *Options) checkFlow() error {
	switch f := &o.Flow; {
	case f.OnDead != "" && !f.Order:
		return errors.New("ondead= says what a dead letter does to its sequence, and there is none; " +
			"add order=, or remove it")
	case f.Burst > 0 && f.Rate == 0:
		return errors.New("burst= belongs to a rate; add rate=, or remove it")
	case f.Group != "" && !f.Order && f.Limit == 0 && f.Rate == 0:
		return errors.New("group= shares sequences, a limit and a rate, and the mark has none; " +
			"add order=, limit= or rate= as the group's other commands have them")
	case f.Unique && f.Debounce > 0:
		return errors.New("debounce= is unique with a wait, so the two cannot be combined; " +
			"remove unique, and put its key after the wait, as in debounce=30s/doc")
	case f.Gather > 0 && (f.Order || f.HasDuplicates() || o.Workflow):
		return errors.New("gather= runs many calls as one, in no order, so it cannot be combined with " +
			"order, unique, debounce= or workflow; remove one of them")
	case o.Expires > 0 && o.Expires < f.Debounce:
		return errors.New("expires= counts from the call, and is shorter than debounce=, so no command would run; " +
			"make it longer")
	case o.Expires > 0 && o.Expires <= f.GatherWait:
		return errors.New("expires= counts from the call, and is no longer than the wait of gather=, " +
			"so only a full run would start; make it longer")
	case f.HasDuplicates() && o.IsTimer():
		return errors.New("a timer already skips a tick while the last is unfinished; remove unique or debounce=")
	}
	return nil
}

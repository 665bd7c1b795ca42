package directive

import (
	"errors"
	"math"
	"regexp"
	"time"
)

const (
	// units lists, for messages, the units that a mark is likely to need.
	units = "ms, s, m, h or d"
	year  = 365 * 24 * time.Hour
	// term is one number with its unit.
	term = `(\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h|d)`
)

var (
	termPattern     = regexp.MustCompile(term)
	durationPattern = regexp.MustCompile(`^\+?(` + term + `)+$`)

	errNoDuration = errors.New("give a positive duration with a unit (" + units + ")")
	errOverflow   = errors.New("a duration cannot hold more than 292 years; give a shorter one")
)

func duration(s string) (time.Duration, error) {
	d, err := durationOrZero(s)
	if err == nil && d == 0 {
		return 0, errNoDuration
	}
	return d, err
}

// durationOrZero reads Go's form of a duration, with one more unit: d, which is always 24 hours.
func durationOrZero(s string) (time.Duration, error) {
	if s != "0" && !durationPattern.MatchString(s) {
		return 0, errNoDuration
	}
	var sum time.Duration
	for _, match := range termPattern.FindAllStringSubmatch(s, -1) {
		number, unit := match[1], match[2]
		factor := time.Duration(1)
		if unit == "d" {
			unit = "h"
			factor = 24
		}
		// The pattern has checked the form, so only the size can be wrong.
		d, err := time.ParseDuration(number + unit)
		if err != nil || d > (math.MaxInt64-sum)/factor {
			return 0, errOverflow
		}
		sum += d * factor
	}
	return sum, nil
}

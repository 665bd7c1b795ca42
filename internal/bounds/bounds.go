// Package bounds has the limits on the numbers in a mark, which the generator and the runtime both check.
package bounds

const (
	// MaxLimit keeps a limit's record small, since that lists the commands which hold it.
	MaxLimit = 10_000
	// MaxBurst bounds burst=.
	MaxBurst = 1_000_000
	// MaxGather bounds the size in gather=.
	MaxGather = 10_000
	// MaxIndexes bounds the entries of index=.
	MaxIndexes = 3
	// Rates says in words what [IsRate] accepts.
	Rates = "between one in 30 days and a million a second"
)

// IsRate reports whether so many tries a second are within bounds.
func IsRate(perSecond float64) bool { return perSecond >= 1.0/(30*24*3600) && perSecond <= 1e6 }

package backendtest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// WithLease splits an address of the form "2s url" into its parts. A plain url has the lease 0, the default.
func WithLease(address string) (url string, lease time.Duration) {
	first, rest, _ := strings.Cut(address, " ")
	if lease, err := time.ParseDuration(first); err == nil {
		return rest, lease
	}
	return address, 0
}

// RunDatabase runs all the suites on a SQL backend. fresh returns the address of an empty
// database, which open must take as [WithLease] does. crash is as for [Fleet.SurviveKills].
func RunDatabase(t *testing.T, fresh func(*testing.T) string, open func(context.Context, string) (async.Backend, error), crash func(busy func())) {
	fleet := func(t *testing.T, lease string) *Fleet {
		address := lease + fresh(t)
		return NewFleet(NewRig(t, At(address, open)), address)
	}
	t.Run("Kills", func(t *testing.T) { fleet(t, "2s ").SurviveKills(crash) })
	// These mostly wait.
	t.Run("Together", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"FatalJob":         func(t *testing.T) { fleet(t, "1s ").SurviveAFatalJob() },
			"GracefulRestarts": func(t *testing.T) { fleet(t, "").SurviveRestarts() },
			"SlowJob":          func(t *testing.T) { fleet(t, "2s ").RunSlowJobOnce(5 * time.Second) },
			"KilledReplay":     func(t *testing.T) { fleet(t, "2s ").SurviveAKilledReplay(0) }, // A replay is one commit.
			"OpenedTwice":      func(t *testing.T) { oneDatabaseOpenedTwice(NewRig(t, At(fresh(t), open))) },
			"Suite":            func(t *testing.T) { Run(t, At(fresh(t), open)) },
			"Flow":             func(t *testing.T) { RunFlow(t, At(fresh(t), open), nil) },
			"Many":             func(t *testing.T) { RunMany(t, At(fresh(t), open), nil) },
			"Store":            func(t *testing.T) { RunStore(t, At(fresh(t), open), nil) },
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
}

package backendtest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

const (
	// LongLease never ends by itself during a test, however busy the machine is. A test ends one with [EndLeases].
	LongLease = time.Hour
	// QuickRenewal is how often a backend with a [LongLease] is to renew that.
	QuickRenewal = 50 * time.Millisecond
	// RealLease is for those tests of make test-long that wait for a lease to end.
	RealLease = 4 * time.Second

	// EndLeases is the statement that ends each lease of a database, as time would.
	EndLeases = `UPDATE asyncgen_messages SET due = 0 WHERE token <> 0`
)

// Leased returns an address that has a lease, for [WithLease].
func Leased(lease time.Duration, url string) string { return lease.String() + " " + url }

// WithLease splits an address from [Leased] into its parts. A plain url has a [LongLease].
func WithLease(address string) (url string, lease time.Duration) {
	first, rest, _ := strings.Cut(address, " ")
	if lease, err := time.ParseDuration(first); err == nil {
		return rest, lease
	}
	return address, LongLease
}

// Database is a kind of SQL backend.
type Database struct {
	// Fresh returns the address of an empty database.
	Fresh func(*testing.T) string
	// Open takes an address as [WithLease] does. It renews a [LongLease] quickly.
	Open func(context.Context, string) (async.Backend, error)
	// Exec runs a statement on the database at an address.
	Exec func(t *testing.T, address, statement string)
}

// sqlServer is a private PostgreSQL, MySQL or MariaDB.
type sqlServer interface {
	Database(testing.TB) string
	SQL(t testing.TB, url, script string) string
}

// DatabaseOn returns the kind of backend that open gives on a server's databases.
func DatabaseOn(server sqlServer, open func(context.Context, string) (async.Backend, error)) Database {
	return Database{
		Fresh: func(t *testing.T) string { return server.Database(t) },
		Open:  open,
		Exec:  func(t *testing.T, url, statement string) { server.SQL(t, url, statement) },
	}
}

// RunContract runs the contract of a store.
func (d Database) RunContract(t *testing.T) {
	t.Run("OpenedTwice", func(t *testing.T) { oneDatabaseOpenedTwice(NewRig(t, At(d.Fresh(t), d.Open))) })
	t.Run("ALeaseIsRenewed", d.aLeaseIsRenewed)
	RunContract(t, At(d.Fresh(t), d.Open), nil)
}

func (d Database) aLeaseIsRenewed(t *testing.T) {
	address, release := d.Fresh(t), make(chan struct{})
	r := NewRig(t, At(address, d.Open))
	record, tries := Record(func(_ context.Context, n int) error {
		if n == 1 {
			<-release
		}
		return nil
	})
	bus := r.Worker(async.Config{Workers: 1}, record)
	defer close(release)
	jobs := r.Producer()
	r.Must(jobs.Do(t.Context(), 1))
	Receive(t, tries)
	d.Exec(t, address, EndLeases)
	r.Eventually("its lease is renewed", func() bool { return r.Overview(bus).Queues[0].Running.N == 1 })
	r.Worker(async.Config{}, record)
	r.Must(jobs.Do(t.Context(), 2))
	if try := Receive(t, tries); try.N != 2 {
		t.Errorf("a second worker ran %+v", try)
	}
}

// RunKills kills workers, and has crash kill the server, as [Fleet.SurviveKills] describes.
// Under make test-long it does so many times, and also tests all else that waits for a real lease.
func (d Database) RunKills(t *testing.T, crash func(busy func())) {
	fleet := func(t *testing.T, lease time.Duration) *Fleet {
		address := Leased(lease, d.Fresh(t))
		return NewFleet(NewRig(t, At(address, d.Open)), address)
	}
	t.Run("Kill", func(t *testing.T) {
		f := fleet(t, LongLease)
		url, _ := WithLease(f.url)
		f.SurviveAKill(crash, func() { d.Exec(t, url, EndLeases) })
	})
	t.Run("Long", func(t *testing.T) {
		testserver.Long(t)
		t.Run("Kills", func(t *testing.T) { fleet(t, RealLease).SurviveKills(crash) })
		// These mostly wait.
		for name, test := range map[string]func(*testing.T){
			"FatalJob":         func(t *testing.T) { fleet(t, time.Second).SurviveAFatalJob() },
			"GracefulRestarts": func(t *testing.T) { fleet(t, LongLease).SurviveRestarts() },
			"SlowJob":          func(t *testing.T) { fleet(t, RealLease).RunSlowJobOnce(2 * RealLease) },
			// A replay is one commit.
			"KilledReplay": func(t *testing.T) { fleet(t, RealLease).SurviveAKilledReplay(0) },
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
}

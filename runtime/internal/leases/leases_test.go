package leases

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
)

// link is a process's way to the store, which hangs while it is cut.
type link struct {
	driver.Store
	cut atomic.Bool
}

func (l *link) Commit(ctx context.Context, b driver.Write) error {
	if l.cut.Load() {
		<-ctx.Done()
		return errors.New("no answer")
	}
	return l.Store.Commit(ctx, b)
}

type process struct {
	*Keeper
	*link
	t *testing.T
}

func (p process) expect(try Try, want Finding) *Lease {
	p.t.Helper()
	lease, found := p.Take(try)
	if found != want {
		p.t.Fatalf("found %d, want %d", found, want)
	}
	return lease
}

func withTwo(t *testing.T, shared bool, test func(a, b process)) {
	synctest.Test(t, func(t *testing.T) {
		store := memq.New(1, time.Now)
		start := func() process {
			l := &link{Store: store}
			return process{
				&Keeper{Records: l, Shared: shared, Outage: outage.New(slog.New(slog.DiscardHandler), "")},
				l,
				t,
			}
		}
		test(start(), start())
	})
}

var ours = Try{Key: "k", Unique: true}

func TestATryRunsOnceHoweverLongItTakes(t *testing.T) {
	withTwo(t, true, func(a, b process) {
		lease := a.expect(ours, New)
		for range 100 {
			a.expect(ours, Running)
			b.expect(ours, Running)
			time.Sleep(time.Minute + time.Second)
		}
		lease.End(true)
		time.Sleep(slowKeep - time.Second)
		b.expect(ours, Repeat)
		time.Sleep(time.Second)
		b.expect(ours, New).Release()
	})
}

func TestAReleaseIsNoCrash(t *testing.T) {
	withTwo(t, true, func(a, b process) {
		for _, p := range []process{a, b, a} {
			p.expect(ours, New).Release()
			time.Sleep(2 * Length)
		}
	})
}

func TestOneDeliveryCountsACrash(t *testing.T) {
	withTwo(t, true, func(a, b process) {
		cutOff := a.expect(ours, New)
		defer cutOff.Release()
		a.cut.Store(true)
		time.Sleep(Length)
		// It knows that it is alive, as when its own transaction has SQLite's lock.
		a.expect(ours, Running)
		b.expect(ours, Crashed).End(true)
		time.Sleep(2 * sharedKeep)
		b.expect(ours, Repeat)
	})
}

func TestAForeignMessageIsNeverARepeat(t *testing.T) {
	withTwo(t, true, func(a, b process) {
		foreign := Try{Key: "k"}
		lease := a.expect(foreign, New)
		a.expect(foreign, New).Release()
		b.expect(foreign, New).Release()
		lease.End(false)
		b.expect(foreign, New).End(false)
	})
}

func TestWithoutAStoreOnlyACopyRepeatsAFailure(t *testing.T) {
	withTwo(t, false, func(a, _ process) {
		a.expect(ours, New).End(true)
		a.expect(Try{Key: "k", Unique: true, Copy: true}, Repeat)
		a.expect(ours, New).End(false)
		a.expect(ours, Repeat)
	})
}

func TestCommandsDoNotEachWaitForAStoreThatIsDown(t *testing.T) {
	withTwo(t, true, func(a, _ process) {
		a.cut.Store(true)
		began := time.Now()
		for range 100 {
			a.expect(ours, New).Release()
		}
		if waited := time.Since(began); waited != renewEvery {
			t.Errorf("they waited for %v", waited)
		}
		a.cut.Store(false)
		time.Sleep(Length)
		a.expect(ours, New).End(false)
		a.expect(ours, Repeat)
	})
}

package sqlq

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

func engineOfLeases(t *testing.T) *Engine {
	return &Engine{
		settings: Settings{Lease: defaultLease},
		open:     t.Context(),
		life:     t.Context(),
		leases:   leases{byToken: map[int64]*leased{}},
	}
}

func numbered(seq int64) *Row { return &Row{Row: driver.Row{Seq: seq}} }

func TestWhatARenewalDoesToALease(t *testing.T) {
	const seq, token = 7, 107
	for name, test := range map[string]struct {
		answer Renewal
		// kept says that it is still renewed, and fresh that its age counts from the renewal.
		kept, fresh bool
		cause       error
	}{
		"renewed": {Renewal{Renewed: []int64{token}}, true, true, nil},
		"locked":  {Renewal{Locked: []int64{token}}, true, false, nil},
		"gone":    {Renewal{Renewed: []int64{token + 1}}, false, false, driver.ErrLeaseLost},
	} {
		e := engineOfLeases(t)
		l, now := &e.leases, time.Now()
		lease := e.take(numbered(seq), token, now.Add(-2*time.Hour))
		asked := l.olderThan(time.Hour)
		// This one is claimed while the renewal is under way, so the answer says nothing of it.
		newer := e.take(numbered(seq+2), token+2, now)
		l.renewed(asked, test.answer, now)
		kept := slices.Contains(l.olderThan(0), Lease{seq, token})
		fresh := kept && len(l.olderThan(time.Hour)) == 0
		cause := context.Cause(lease)
		if kept != test.kept || fresh != test.fresh || !errors.Is(cause, test.cause) || newer.Err() != nil {
			t.Errorf("%s: kept %t, fresh %t, with the cause %v, and the newer one has %v",
				name, kept, fresh, cause, newer.Err())
		}
	}
}

func TestALateRenewalDoesNotBringBackADroppedLease(t *testing.T) {
	e := engineOfLeases(t)
	l := &e.leases
	lease := e.take(numbered(1), 2, time.Now())
	lease.Keeper.Drop()
	l.renewed([]Lease{{1, 2}}, Renewal{Renewed: []int64{2}}, time.Now())
	if cause := context.Cause(lease); len(l.olderThan(0)) > 0 || !errors.Is(cause, context.Canceled) {
		t.Errorf("%v are renewed, and the cause is %v", l.olderThan(0), cause)
	}
}

func TestAContextEndsBeforeItsLeaseRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := engineOfLeases(t)
		go e.watchLeases()
		// Each lease begins at another point between two looks.
		for seq := range int64(20) {
			time.Sleep(time.Duration(seq) * 53 * time.Millisecond)
			since := time.Now()
			lease := e.take(numbered(seq), seq+1, since)
			<-lease.Done()
			// Four renewals must have had their chance, and the method must have time to stop.
			if age := time.Since(since); age <= defaultLease*4/5 || age > defaultLease*9/10 {
				t.Errorf("it ended after %v", age)
			}
			cause := context.Cause(lease)
			if !errors.Is(cause, driver.ErrLeaseLost) || lease.Keeper.Held() ||
				!slices.Contains(e.leases.olderThan(0), Lease{seq, seq + 1}) {
				t.Errorf("the cause is %v; held: %t; still renewed: %v",
					cause, lease.Keeper.Held(), e.leases.olderThan(0))
			}
		}
	})
}

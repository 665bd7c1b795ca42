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

func TestWhatARenewalDoesToALease(t *testing.T) {
	const salt, seq, token = 100, 7, 107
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
		e := &Engine{leases: leases{byToken: map[int64]*leased{}}}
		l, now := &e.leases, time.Now()
		_, msg := e.take(t.Context(), &Row{Seq: seq}, salt, now.Add(-2*time.Hour))
		asked := l.olderThan(time.Hour)
		// This one is claimed while the renewal is under way, so the answer says nothing of it.
		_, newer := e.take(t.Context(), &Row{Seq: seq + 2}, salt, now)
		l.renewed(asked, test.answer, now)
		kept := slices.Contains(l.olderThan(0), Lease{seq, token})
		fresh := kept && len(l.olderThan(time.Hour)) == 0
		cause := context.Cause(msg.Context())
		if kept != test.kept || fresh != test.fresh || !errors.Is(cause, test.cause) || newer.Context().Err() != nil {
			t.Errorf("%s: kept %t, fresh %t, with the cause %v, and the newer one has %v",
				name, kept, fresh, cause, newer.Context().Err())
		}
	}
}

func TestALateRenewalDoesNotBringBackADroppedLease(t *testing.T) {
	e := &Engine{leases: leases{byToken: map[int64]*leased{}}}
	l := &e.leases
	h, msg := e.take(t.Context(), &Row{Seq: 1}, newSalt(), time.Now())
	l.drop(h.Lease, h.Lease)
	l.renewed([]Lease{h.Lease}, Renewal{Renewed: []int64{h.Token}}, time.Now())
	if cause := context.Cause(msg.Context()); len(l.olderThan(0)) > 0 || !errors.Is(cause, context.Canceled) {
		t.Errorf("%v are renewed, and the cause is %v", l.olderThan(0), cause)
	}
}

func TestAContextEndsBeforeItsLeaseRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &Engine{
			settings: Settings{Lease: defaultLease},
			life:     t.Context(),
			leases:   leases{byToken: map[int64]*leased{}},
		}
		go e.watchLeases()
		// Each lease begins at another point between two looks.
		for seq := range int64(20) {
			time.Sleep(time.Duration(seq) * 53 * time.Millisecond)
			since := time.Now()
			h, msg := e.take(t.Context(), &Row{Seq: seq}, 1, since)
			<-msg.Context().Done()
			// Four renewals must have had their chance, and the method must have time to stop.
			if age := time.Since(since); age <= defaultLease*4/5 || age > defaultLease*9/10 {
				t.Errorf("it ended after %v", age)
			}
			cause := context.Cause(msg.Context())
			if !errors.Is(cause, driver.ErrLeaseLost) || !h.lapsed.Load() ||
				!slices.Contains(e.leases.olderThan(0), h.Lease) {
				t.Errorf("the cause is %v; lapsed: %t; still renewed: %v",
					cause, h.lapsed.Load(), e.leases.olderThan(0))
			}
		}
	})
}

package sqlq

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// occupy is work that keeps a connection for so long. It returns how many were in use when it began.
func occupy(t *testing.T, c *connections, u use, takes time.Duration) (inUse int) {
	err := c.run(t.Context(), u, time.Minute, func(context.Context) error {
		inUse = len(c.all)
		time.Sleep(takes)
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	return inUse
}

func TestThePollsOfAnIdleProcessShareOneConnection(t *testing.T) {
	for _, roundTrip := range []time.Duration{time.Millisecond, 25 * time.Millisecond, 70 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			c := newConnections(t.Context(), 3)
			occupy(t, c, brief, roundTrip)
			var polls sync.WaitGroup
			for _, u := range []use{background, brief, background, brief} {
				polls.Go(func() {
					if inUse := occupy(t, c, u, roundTrip); inUse > 1 {
						t.Errorf("%d connections are in use, with the server %v away", inUse, roundTrip)
					}
				})
			}
			polls.Wait()
		})
	}
}

func TestASlowSearchHoldsUpAReadOnlyForAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newConnections(t.Context(), 3)
		waitBehindASearch := func() time.Duration {
			var search sync.WaitGroup
			defer search.Wait()
			search.Go(func() { occupy(t, c, background, 10*time.Second) })
			synctest.Wait()
			began := time.Now()
			occupy(t, c, brief, 0)
			return time.Since(began)
		}
		occupy(t, c, brief, 10*time.Second)
		if waited := waitBehindASearch(); waited > maxTurnWait {
			t.Errorf("after a slow read, it waited for %v", waited)
		}
		for range 20 {
			occupy(t, c, brief, time.Millisecond)
		}
		if waited := waitBehindASearch(); waited > minTurnWait {
			t.Errorf("once reads were quick again, it waited for %v", waited)
		}
	})
}

package sqlq

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestACommitterWaitsOnlyForCallersThatComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r regulars
		waitAfter := func(answered, returned int) time.Duration {
			began := time.Now()
			r.expect(answered, 0, 3*time.Millisecond)
			r.await(func() int { return returned }, newSignal())
			return time.Since(began)
		}
		if wait := waitAfter(1, 0) + waitAfter(32, 30); wait != 0 {
			t.Errorf("it waited %v after a lone call, or for callers that were back", wait)
		}
		var wait time.Duration
		for range 1 + regularsPause {
			wait += waitAfter(32, 1)
		}
		if wait != time.Millisecond {
			t.Errorf("it waited %v for callers that never came back", wait)
		}
	})
}

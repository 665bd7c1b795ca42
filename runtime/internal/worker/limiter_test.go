package worker

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestSlotsServeThoseThatGoFirstAndForgetThoseThatGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, served := &slots{}, make(chan int, 5)
		impatient, giveUp := context.WithCancel(t.Context())
		for i, first := range []bool{false, true, true, false, true} {
			go func() {
				if s.acquire(map[bool]context.Context{false: t.Context(), true: impatient}[i == 2], first) {
					served <- i
				}
			}()
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		s.overdraw()
		s.release()
		synctest.Wait()
		if len(served) > 0 {
			t.Error("a slot that was overdrawn was handed on")
		}
		var order []int
		for range 4 {
			s.release()
			order = append(order, <-served)
		}
		if !slices.Equal(order, []int{1, 4, 0, 3}) || s.free != 0 {
			t.Errorf("served %v, with %d free", order, s.free)
		}
	})
}

func TestQueuesShareTransactions(t *testing.T) {
	full := make(chan struct{})
	close(full)
	for _, tt := range []struct {
		pool   int
		others bool
		// want is what each queue gets, if they take all that they can, one after another.
		want []int
	}{
		{8, false, []int{8}},
		{8, true, []int{7}},
		{8, true, []int{5, 1, 1}},
		{1, true, []int{1, 1}},
	} {
		limiters, got := make([]*limiter, len(tt.want)), make([]int, len(tt.want))
		for i := range limiters {
			limiters[i] = newLimiter(Limits{Workers: 16})
		}
		shareTransactions(tt.pool, limiters, tt.others)
		for i, l := range limiters {
			// A wait that could either go on or give up does either, so many are made.
			for range 1000 {
				if l.awaitTx(full) != nil {
					got[i]++
				}
			}
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%+v: got %v", tt, got)
		}
	}
}

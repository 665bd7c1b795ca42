package worker

import (
	"slices"
	"testing"
)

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

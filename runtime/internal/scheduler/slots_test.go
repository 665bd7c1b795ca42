package scheduler

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestSlotsServeThoseThatGoFirstAndForgetThoseThatGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, served := NewSlots(0), make(chan int, 5)
		impatient, giveUp := context.WithCancel(t.Context())
		for i, first := range []bool{false, true, true, false, true} {
			go func() {
				if s.Acquire(map[bool]context.Context{false: t.Context(), true: impatient}[i == 2], first) {
					served <- i
				}
			}()
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		s.Overdraw()
		s.Release()
		synctest.Wait()
		if len(served) > 0 {
			t.Error("a slot that was overdrawn was handed on")
		}
		var order []int
		for range 4 {
			s.Release()
			order = append(order, <-served)
		}
		if !slices.Equal(order, []int{1, 4, 0, 3}) || s.free != 0 {
			t.Errorf("served %v, with %d free", order, s.free)
		}
	})
}

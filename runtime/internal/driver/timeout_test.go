package driver

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

func TestWithTimeoutActsAsTheStandardOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		for range 2000 {
			parent, endParent := context.WithCancelCause(t.Context())
			want, cancelWant := context.WithTimeout(parent, 3*time.Second)
			got, cancelGot := WithTimeout(parent, 3*time.Second)
			var steps []int
			for range 6 {
				steps = append(steps, random.IntN(7))
				look := func(context.Context) string { return "" }
				switch steps[len(steps)-1] {
				case 0, 1:
					time.Sleep(2 * time.Second)
				case 2:
					endParent(errors.New("the parent ended"))
				case 3:
					cancelWant()
					cancelGot()
				case 4:
					look = func(ctx context.Context) string { return fmt.Sprint(ctx.Err()) }
				case 5:
					look = func(ctx context.Context) string { return fmt.Sprint(context.Cause(ctx)) }
				case 6:
					look = func(ctx context.Context) string {
						child, cancel := context.WithCancel(ctx)
						defer cancel()
						return fmt.Sprint(Closed(ctx.Done()), context.Cause(child))
					}
				}
				// With both reasons unseen, it cannot know which came first.
				if deadline, _ := got.Deadline(); parent.Err() != nil && time.Until(deadline) <= 0 && errors.Is(want.Err(), context.DeadlineExceeded) {
					break
				}
				if look(got) != look(want) {
					t.Fatalf("after the steps %v: got %s, want %s", steps, look(got), look(want))
				}
			}
			cancelWant()
			cancelGot()
			endParent(nil)
		}
	})
}

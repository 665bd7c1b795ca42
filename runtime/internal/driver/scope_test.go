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

// duplicates returns a scope, a standard context that is to act the same, and the function that ends both.
type duplicates func(parent, lease context.Context) (got, want context.Context, end func(error))

func TestAScopeActsAsAStandardContext(t *testing.T) {
	for name, begin := range map[string]duplicates{
		"Timeout": func(parent, _ context.Context) (context.Context, context.Context, func(error)) {
			got, cancelGot := WithTimeout(parent, 3*time.Second)
			want, cancelWant := context.WithTimeout(parent, 3*time.Second)
			return got, want, func(error) { cancelGot(); cancelWant() }
		},
		"Cause": func(parent, _ context.Context) (context.Context, context.Context, func(error)) {
			got := new(Scope)
			got.Begin(parent)
			want, cancel := context.WithCancelCause(parent)
			return got, want, func(cause error) { got.End(cause); cancel(cause) }
		},
		"Lease": func(parent, lease context.Context) (context.Context, context.Context, func(error)) {
			got := new(Scope)
			got.BeginUnder(parent, lease)
			want, cancel := context.WithCancelCause(parent)
			context.AfterFunc(lease, func() { cancel(ErrLeaseLost) })
			return got, want, func(cause error) { got.End(cause); cancel(cause) }
		},
	} {
		t.Run(name, func(t *testing.T) { compare(t, begin) })
	}
}

func compare(t *testing.T, begin duplicates) {
	synctest.Test(t, func(t *testing.T) {
		random, parentEnded := rand.New(rand.NewPCG(1, 2)), errors.New("the parent ended")
		for range 2000 {
			parent, endParent := context.WithCancelCause(t.Context())
			lease, endLease := context.WithCancel(t.Context())
			got, want, end := begin(parent, lease)
			var steps []int
			for range 6 {
				steps = append(steps, random.IntN(8))
				look := func(context.Context) string { return "" }
				switch steps[len(steps)-1] {
				case 0, 1:
					time.Sleep(2 * time.Second)
				case 2:
					endParent(parentEnded)
				case 3:
					end(fmt.Errorf("step %d", len(steps)))
				case 7:
					endLease()
					synctest.Wait()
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
				if parent.Err() != nil && (errors.Is(want.Err(), context.DeadlineExceeded) ||
					errors.Is(context.Cause(want), ErrLeaseLost)) {
					break
				}
				if look(got) != look(want) {
					t.Fatalf("after the steps %v: got %s, want %s", steps, look(got), look(want))
				}
			}
			end(nil)
			endLease()
			endParent(nil)
		}
	})
}

package svc

import (
	"context"
	"testing"
	"time"

	"app/harness"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type impl struct{ *harness.Recorder }

func (r impl) Imports(_ context.Context, a int, b time.Time, c string) error { return r.Got(a, b, c) }
func (r impl) NoContext(a, b string) error                                   { return r.Got(a, b) }
func (r impl) Builtins(_ context.Context, a int, b string, c bool, d, e uint8) error {
	return r.Got(a, b, c, d, e)
}
func (r impl) Types(_ context.Context, a Item, b int, c string) error { return r.Got(a, b, c) }
func (r impl) Locals(_ context.Context, a, b, c, d, e, f, g int) (int, int, error) {
	return harness.Result[int](r.Recorder), harness.Result[int](r.Recorder), r.Got(a, b, c, d, e, f, g)
}
func (r impl) Scripts(_ context.Context, a string, b int, c, d bool, e, f, g string) error {
	return r.Got(a, b, c, d, e, f, g)
}
func (r impl) Unnamed(_ context.Context, a *Item) error { return r.Got(a) }
func (r impl) Blank(_ context.Context, a []int) error   { return r.Got(a) }

func TestCalls(t *testing.T) {
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		return NewNamesProducer(bus), RegisterNames(bus, impl{r})
	})
}

package my_svc

import (
	"context"
	"testing"

	"app/harness"
	"app/package-names/bus"
	eu "app/package-names/eu/model"
	"app/package-names/go-tax/v3"
	us "app/package-names/us/model"
	rt "github.com/asyncgen/asyncgen/runtime/async"
)

// A test's names clash with imports too.
var model, async2 int

type shop struct{ *harness.Recorder }

func (r shop) Sell(_ context.Context, a eu.Price, b us.Price, c taxes.Rate, d bus.Route) (impl, error) {
	return harness.Result[impl](r.Recorder), r.Got(a, b, c, d)
}

func TestCalls(t *testing.T) {
	harness.Run(t, func(b *rt.Bus, r *harness.Recorder) (any, error) { return NewShopProducer(b), RegisterShop(b, shop{r}) })
}

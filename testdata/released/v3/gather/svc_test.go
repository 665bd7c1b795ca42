package svc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

type runs []string

func (r *runs) Index(_ context.Context, tenant string, docs ...Doc) error {
	*r = append(*r, fmt.Sprint(tenant, docs))
	return nil
}

func (r *runs) Named(docs Docs) error { return r.Index(context.Background(), "named", docs...) }

func (r *runs) Proto(tenant *wrapperspb.StringValue, values []*wrapperspb.Int64Value) error {
	*r = append(*r, fmt.Sprint(tenant.GetValue(), values[0].GetValue(), values[len(values)-1].GetValue()))
	return nil
}

func TestCallsAreJoined(t *testing.T) {
	ctx, q, got := t.Context(), asynctest.New(t, async.Config{}), new(runs)
	s := NewSearchProducer(q.Bus)
	proto := func(n int64) error {
		return s.Proto(wrapperspb.String("p"), []*wrapperspb.Int64Value{wrapperspb.Int64(n)})
	}
	err := errors.Join(RegisterSearch(q.Bus, got), s.Index(ctx, "a", Doc{"x"}), s.Index(ctx, "a", Doc{"y"}),
		s.Named(Docs{{"x"}}), s.Named(Docs{{"y"}}), proto(1), proto(2), q.Drain(ctx))
	if slices.Sort(*got); err != nil || !slices.Equal(*got, runs{"a[{x} {y}]", "named[{x} {y}]", "p1 2"}) {
		t.Errorf("got %q, %v", *got, err)
	}
}

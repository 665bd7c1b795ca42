package svc

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

func TestKeys(t *testing.T) {
	q, ctx, from := asynctest.New(t, async.Config{}), t.Context(), netip.MustParseAddr("192.0.2.1")
	billing := NewBillingProducer(q.Bus)
	if err := errors.Join(
		billing.Credit(ctx, "a,b", 1), billing.Close(ctx, &Request{Account: "c"}),
		billing.Export(ctx, Request{Owner: &Owner{Tenant: 7}, From: &from, Test: true}), billing.Preview(ctx, `d,\`, -1, "text"),
	); err != nil {
		t.Fatal(err)
	}
	for _, query := range []async.BacklogQuery{
		{Command: "svc.Billing.Credit", Key: "a,b"}, {Command: "svc.Billing.Close", Key: "c"}, {Command: "svc.Billing.Export", Key: "7"},
		{Command: "svc.Billing.Export", Key: "192.0.2.1,true"}, {Command: "svc.Billing.Preview", Key: `d\,\\,-1`},
	} {
		if n, err := q.Bus.Backlog().Count(ctx, query); n != 1 || err != nil {
			t.Errorf("%+v finds %d, %v", query, n, err)
		}
	}
	for path, err := range map[string]error{
		"req":       billing.Close(ctx, nil),
		"req.Owner": billing.Export(ctx, Request{From: &from}),
		"req.From":  billing.Export(ctx, Request{Owner: &Owner{}}),
	} {
		if err == nil || !strings.Contains(err.Error(), path+" is nil") {
			t.Errorf("with a nil %s: %v", path, err)
		}
	}
}

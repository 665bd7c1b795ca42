package svc

import (
	"context"
	"io"
	"strings"
	"testing"

	"app/harness"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type reads struct{}

func (reads) Find(_ context.Context, id string) (string, error) { return "order " + id, nil }
func (reads) Watch(chan (<-chan int), func(...any) bool, interface{ io.Writer }) chan<- complex128 {
	return nil
}
func (reads) Last() OrdersPlaceCommand { return OrdersPlaceCommand{} }
func (reads) bus() int                 { return 7 }
func (reads) String() string           { return "reads" }

type impl struct {
	reads
	*harness.Recorder
}

func (r impl) Place(_ context.Context, id string) error { return r.Got(id) }

func TestCalls(t *testing.T) {
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		return NewOrdersProducer(bus, reads{}), RegisterOrders(bus, impl{Recorder: r})
	}, "Find", "Watch", "Last", "String")
}

func TestPlainCallsNeedNoWorker(t *testing.T) {
	q := harness.Queue(t)
	var orders Orders = NewOrdersProducer(q.Bus, reads{})
	if got, err := orders.Find(t.Context(), "1"); got != "order 1" || err != nil || orders.bus() != 7 {
		t.Fatal(got, err)
	}
	if err := RegisterOrders(q.Bus, orders); err == nil || !strings.Contains(err.Error(), "is a producer") {
		t.Fatal(err)
	}
}

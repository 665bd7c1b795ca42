package svc

import (
	"errors"
	"testing"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

func TestSignalsReachTheirWorkflow(t *testing.T) {
	bus := asynctest.New(t, async.Config{})
	warehouse := NewWarehouseProducer(bus.Bus)
	if err := errors.Join(RegisterCheckout(bus.Bus, Shop{}), RegisterWarehouse(bus.Bus),
		warehouse.Stocked(Shelf{7, "top"}), warehouse.Packed(t.Context(), "a", "box")); err != nil {
		t.Fatal(err)
	}
	if parcel, err := NewCheckoutProducer(bus.Bus).Place(t.Context(), "a"); err != nil || parcel != "box on top" {
		t.Errorf("got %q, %v", parcel, err)
	}
}

package svc

import (
	"context"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
)

var ErrNotPacked = errors.New("not packed")

type Checkout interface {
	//async:command workflow index=order errors=ErrNotPacked
	Place(ctx context.Context, order string) (parcel string, err error)
}

type Shelf struct {
	Row  int
	Name string
}

type Warehouse interface {
	//async:command signal=order was=packed index=order
	Packed(ctx context.Context, order, parcel string) error
	//async:command signal=shelf.Name,shelf.Row queue=slow
	Stocked(shelf Shelf) error
}

type Shop struct{}

func (Shop) Place(ctx context.Context, order string) (string, error) {
	packed, err := async.Await[WarehousePackedCommand](ctx, order, time.Hour)
	if err != nil {
		return "", ErrNotPacked
	}
	stocked, err := async.Await[WarehouseStockedCommand](ctx, "top,7", time.Hour)
	return packed.Parcel + " on " + stocked.Shelf.Name, err
}

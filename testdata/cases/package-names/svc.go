package my_svc

import (
	"context"

	"app/package-names/bus"
	eu "app/package-names/eu/model"
	"app/package-names/go-tax/v3"
	us "app/package-names/us/model"
)

var async, time = 1, 2

type impl struct{ N int }

func asyncproto() {}

type Shop interface {
	//async:command timeout=1s
	Sell(ctx context.Context, here eu.Price, there us.Price, rate taxes.Rate, route bus.Route) (impl, error)
}

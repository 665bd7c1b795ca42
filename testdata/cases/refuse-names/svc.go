package svc

import "context"

type ShopProducer struct{}

type Shop interface {
	//async:command name=sell
	Sell(ctx context.Context) error
	//async:command was=sell
	Resell(ctx context.Context) error
	//async:command
	KeeperPay(ctx context.Context) error
}

type ShopKeeper interface {
	//async:command name=sell
	Pay(ctx context.Context) error
}

package svc

import "context"

type Shop interface {
	//async:command
	Sell(ctx context.Context) error
}

package svc

import (
	"context"

	"app/refuse-embeds/base"
)

type A interface {
	//async:command
	Do(ctx context.Context) error
}

type B interface {
	//async:command attempts=1
	Do(ctx context.Context) error
}

type Both interface {
	A
	B
}

type Outer interface{ base.Hidden }

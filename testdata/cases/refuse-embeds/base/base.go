package base

import "context"

type secret struct{ N int }

type Hidden interface {
	//async:command
	Keep(ctx context.Context, s secret) error
	//async:command
	private(ctx context.Context) error
}

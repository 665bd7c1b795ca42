package base

import (
	"context"
	"errors"
)

var ErrBounced = errors.New("bounced")

type Sender interface {
	//async:command errors=ErrBounced
	Post(ctx context.Context, address string) error
	//async:command
	Ping(context.Context, int) error
}

type Repo[T any] interface {
	//async:command
	Save(ctx context.Context, value T) error
}

// It names its own generated code, so it does not compile until that exists.
var _ Sender = (*SenderProducer)(nil)

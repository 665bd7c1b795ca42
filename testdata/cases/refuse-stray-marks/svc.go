package svc

import (
	"context"
	"io"
)

//async:command
type Shop interface {
	// async:command
	Spaced(ctx context.Context) error
	//async:comand attempts=3
	Misspelt(ctx context.Context) error
	//Async:Command
	Cased(ctx context.Context) error
	/* async:command wait */
	Block(ctx context.Context) error
	Trailing(ctx context.Context) error //async:command

	//async:command

	Detached(ctx context.Context) error
	//async:command
	//async:command wait
	Twice(ctx context.Context) error
	//async:command
	io.Closer
}

type Hooks struct {
	//async:command
	OnSale func() error
}

//async:command
func Plain(ctx context.Context) error {
	type local interface {
		//async:command
		Do() error
	}
	return nil
}

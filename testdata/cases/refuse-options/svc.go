package svc

import (
	"context"
	"errors"
)

var ErrFull = errors.New("full")

var Limit = 3

type SeatError struct{}

func (*SeatError) Error() string { return "" }

type Shop interface {
	//async:command atempts=3 timeout=30 queue=a.b
	Values(ctx context.Context) error
	//async:command attempts=1 attempts=2 wait=true name=
	Forms(ctx context.Context) error
	//async:command attempts = 3
	Spaces(ctx context.Context) error
	//async:command was=a, b
	List(ctx context.Context) error
	//async:command name="open
	Quote(ctx context.Context) error
	//async:command keys=adress:to
	Keys(ctx context.Context, address string) error
	//async:command allow=atrs
	Allow(ctx context.Context, attrs int) error
	//async:command errors=ErrFul,SeatError,Limit,io.ErrNope
	Errors(ctx context.Context) error
}

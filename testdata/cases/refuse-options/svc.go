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
	//async:command tx
	Tx(amount int) error
	//async:command every=1h
	Arguments(ctx context.Context, n int) error
	//async:command every=1h cron=@daily
	Both(ctx context.Context) error
	//async:command cron=0 6 * * *
	Unquoted(ctx context.Context) error
	//async:command cron="0 25 * * *" zone=Europe/Berln instances=0 every=5
	Timer(ctx context.Context) error
	//async:command cron="0 0 31 4 *"
	Never(ctx context.Context) error
	//async:command every=1h zone=UTC
	Zone(ctx context.Context) error
	//async:command instances=2
	Instances(ctx context.Context) error
	//async:command retries=3
	Retries(ctx context.Context) error
	//async:command keys=addr:address
	Reversed(ctx context.Context, address string) error
	//async:command errors=ErrNone
	Undeclared(ctx context.Context) error
	//async:command errors=unicode.ErrNone
	NoErrors(ctx context.Context) error
	//async:command wasqueue=main
	Unmoved(ctx context.Context) error
	//async:command queue=heavy wasqueue=dead
	Reserved(ctx context.Context) error
	//async:command backoff=1s,30
	NoUnit(ctx context.Context) error
	//async:command backoff=100000h
	Decades(ctx context.Context) error
}

package svc

import "context"

type Workflows interface {
	//async:command workflow tx
	InTx(ctx context.Context) error
	//async:command workflow
	NoContext(id string) error
	//async:command workflow=yes
	WithValue(ctx context.Context) error
	//async:command workflow signal=id
	Both(ctx context.Context, id string) error
}

type Signals interface {
	//async:command signal
	NoKey(ctx context.Context, id string) error
	//async:command signal=oder
	Misspelt(ctx context.Context, order string) error
	//async:command signal=id attempts=3
	Retried(ctx context.Context, id string) error
	//async:command signal=id order=id
	Ordered(ctx context.Context, id string) error
	//async:command signal=id wait
	Waits(ctx context.Context, id string) error
	//async:command signal=id
	Answers(ctx context.Context, id string) (int, error)
	//async:command signal=amount
	Fraction(ctx context.Context, amount float64) error
}

type Mixed interface {
	//async:command signal=id
	Packed(ctx context.Context, id string) error
	//async:command
	Pack(ctx context.Context, id string) error
}

type Unmarked interface {
	//async:command signal=id
	Packed(ctx context.Context, id string) error
	Count() int
}

type Concrete struct{}

//async:command signal=id
func (Concrete) Packed(ctx context.Context, id string) error { return nil }

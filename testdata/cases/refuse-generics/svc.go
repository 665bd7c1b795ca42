package svc

import "context"

type Open[T any] interface {
	//async:command
	Save(ctx context.Context, value T) error
}

type Box[T any] struct{}

//async:command
func (*Box[T]) Put(ctx context.Context, value T) error { return nil }

type Repo[T any] interface {
	//async:command
	Store(ctx context.Context, value T) error
}

type Ints interface{ Repo[int] }

type Texts = Repo[string]

type Number interface {
	~int
	//async:command
	Add(n int) error
}

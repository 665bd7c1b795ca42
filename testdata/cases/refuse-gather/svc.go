package svc

import "context"

type Gathered interface {
	//async:command gather=500/1s
	NoSlice(ctx context.Context, docs []string, tenant string) error
	//async:command gather=500/1s
	NoArguments(ctx context.Context) error
	//async:command gather=500/1s
	Bytes(data []byte) error
	//async:command gather=500/1s
	Answers(docs []string) (int, error)
	//async:command gather=0/1s
	None(docs []string) error
	//async:command gather=10001/1s
	TooMany(docs []string) error
	//async:command gather=500
	NoWait(docs []string) error
	//async:command gather=500/2d
	TooLong(docs []string) error
	//async:command gather=500/1s order
	Ordered(docs []string) error
	//async:command gather=500/1s unique
	Unique(docs []string) error
	//async:command gather=500/1s workflow
	Workflow(ctx context.Context, docs []string) error
}

type Expiring interface {
	//async:command expires=0s
	Zero() error
	//async:command expires=soon
	NoDuration() error
	//async:command expires=10s debounce=30s
	BeforeItsDebounce(doc string) error
	//async:command expires=1s gather=500/1s
	BeforeItsWait(docs []string) error
}

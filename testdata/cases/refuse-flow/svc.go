package svc

import "context"

type Request struct {
	Account string
	Amount  float64
}

type Login struct {
	User   string
	Secret string `json:"-"`
}

type Keys interface {
	//async:command order=acount
	Misspelt(ctx context.Context, account string) error
	//async:command limit=1/account
	NoParameter(ctx context.Context, req Request) error
	//async:command unique=req.Acount
	NoField(ctx context.Context, req Request) error
	//async:command unique=req
	Struct(ctx context.Context, req Request) error
	//async:command rate=1/s/req.Amount
	Float(ctx context.Context, req Request) error
	//async:command debounce=1s/req.Secret allow=req
	Unsent(ctx context.Context, req Login) error
	//async:command unique=id.Value
	NoFields(ctx context.Context, id string) error
	//async:command unique=ids[0]
	Index(ctx context.Context, ids []string) error
}

type Numbers interface {
	//async:command limit=0 rate=10 debounce=30
	Bare(ctx context.Context) error
	//async:command limit=10/1s rate=10/tenant burst=-1
	Mixed(ctx context.Context, tenant string) error
	//async:command limit=10001 rate=1000000000/ms debounce=9000h
	Large(ctx context.Context) error
	//async:command order ondead=drop priority=urgent
	Words(ctx context.Context) error
}

type Contradictions interface {
	//async:command ondead=skip
	OnDead(ctx context.Context) error
	//async:command burst=5
	Burst(ctx context.Context) error
	//async:command group=stripe
	Group(ctx context.Context) error
	//async:command unique debounce=1s
	Both(ctx context.Context) error
	//async:command unique every=1m
	Timer(ctx context.Context) error
	//async:command unique
	Waits(ctx context.Context) (int, error)
}

type Scopes interface {
	//async:command order=id
	First(ctx context.Context, id string) error
	//async:command order=id
	OtherType(ctx context.Context, id int) error
	//async:command order=id queue=heavy
	OtherQueue(ctx context.Context, id string) error
	//async:command limit=2/id group=partner
	Grouped(ctx context.Context, id string) error
	//async:command limit=3/id group=partner
	OtherNumber(ctx context.Context, id string) error
	//async:command limit=2 group=partner
	OtherKey(ctx context.Context) error
}

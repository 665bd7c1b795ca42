package testjobs

import "context"

// Plans has the workflows. Each has a key, by which its test knows it.
type Plans interface {
	//async:command name=plan workflow index=key attempts=3 timeout=1m errors=ErrDeclined,*LimitError
	Run(ctx context.Context, key string, n int) (int, error)
	//async:command name=plan.ordered workflow order=key group=turns
	Ordered(ctx context.Context, key string, n int) error
	//async:command name=plan.limited workflow limit=1 rate=1/m burst=3
	Limited(ctx context.Context, key string, n int) error
	//async:command name=plan.unique workflow unique=key keep=0
	Unique(ctx context.Context, key string, n int) error
}

// Tasks has what they call.
type Tasks interface {
	//async:command name=charge attempts=3 errors=ErrDeclined
	Charge(ctx context.Context, key string, n int) (int, error)
	//async:command name=refund tx wait attempts=3
	Refund(ctx context.Context, key string, n int) error
	//async:command name=notify was=tell
	Notify(ctx context.Context, key string, n int) error
	//async:command name=turn order=key group=turns wait
	Turn(ctx context.Context, key string, n int) error
}

// Events has what they await.
type Events interface {
	//async:command name=packed signal=key index=parcel
	Packed(ctx context.Context, key, parcel string) error
}

// Script implements each method of [Plans] and [Tasks] with one function.
// Those with a result return twice their argument.
type Script func(ctx context.Context, key string, n int) error

// Run calls f.
func (f Script) Run(ctx context.Context, key string, n int) (int, error) {
	return 2 * n, f(ctx, key, n)
}

// Ordered calls f.
func (f Script) Ordered(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Limited calls f.
func (f Script) Limited(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Unique calls f.
func (f Script) Unique(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Refund calls f.
func (f Script) Refund(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Notify calls f.
func (f Script) Notify(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Turn calls f.
func (f Script) Turn(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Charge calls f.
func (f Script) Charge(ctx context.Context, key string, n int) (int, error) {
	return f.Run(ctx, key, n)
}

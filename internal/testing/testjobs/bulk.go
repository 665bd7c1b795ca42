package testjobs

import "context"

// Bulk has the commands that are gathered.
type Bulk interface {
	//async:command name=index gather=500/1s keep=1d attempts=3 errors=ErrDeclined
	Index(ctx context.Context, tenant string, docs ...int) error
	//async:command name=few gather=4/300ms attempts=3 errors=ErrDeclined
	Few(ctx context.Context, tenant string, docs ...int) error
	//async:command name=patient gather=4/1h
	Patient(ctx context.Context, tenant string, docs ...int) error
	//async:command name=booked gather=20/100ms tx attempts=3 errors=ErrDeclined
	Booked(ctx context.Context, tenant string, docs ...int) error
	//async:command name=metered gather=4/300ms limit=1 rate=1/s attempts=3
	Metered(ctx context.Context, tenant string, docs ...int) error
	//async:command name=texts gather=100/300ms
	Texts(ctx context.Context, texts []string) error
}

// Gathered implements each method of [Bulk] with one function, which gets the length of each text.
type Gathered func(ctx context.Context, tenant string, docs ...int) error

// Index calls f.
func (f Gathered) Index(ctx context.Context, tenant string, docs ...int) error {
	return f(ctx, tenant, docs...)
}

// Few calls f.
func (f Gathered) Few(ctx context.Context, tenant string, docs ...int) error {
	return f(ctx, tenant, docs...)
}

// Patient calls f.
func (f Gathered) Patient(ctx context.Context, tenant string, docs ...int) error {
	return f(ctx, tenant, docs...)
}

// Booked calls f.
func (f Gathered) Booked(ctx context.Context, tenant string, docs ...int) error {
	return f(ctx, tenant, docs...)
}

// Metered calls f.
func (f Gathered) Metered(ctx context.Context, tenant string, docs ...int) error {
	return f(ctx, tenant, docs...)
}

// Texts calls f.
func (f Gathered) Texts(ctx context.Context, texts []string) error {
	var lengths []int
	for _, text := range texts {
		lengths = append(lengths, len(text))
	}
	return f(ctx, "", lengths...)
}

// Codes has a command that expires.
type Codes interface {
	//async:command name=code expires=5m attempts=3 backoff=1m,10m
	Code(ctx context.Context, n int) error
}

// Code calls f.
func (f Func) Code(ctx context.Context, n int) error { return f(ctx, n) }

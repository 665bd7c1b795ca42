package testjobs

import "context"

// Flow has a method for each option of flow control.
type Flow interface {
	//async:command name=ordered order=key attempts=3 errors=ErrDeclined
	Ordered(ctx context.Context, key string, n int) error
	//async:command name=skipping order=key ondead=skip attempts=3 errors=ErrDeclined
	Skipping(ctx context.Context, key string, n int) error
	//async:command name=ordered.tx order=key tx attempts=3 errors=ErrDeclined
	OrderedTx(ctx context.Context, key string, n int) error
	//async:command name=ordered.ask order=key
	OrderedAsk(ctx context.Context, key string, n int) (int, error)
	//async:command name=ordered.newest order=key unique=key
	OrderedNewest(ctx context.Context, key string, n int) error
	//async:command name=ordered.limited order=key limit=2/key group=pair attempts=3 errors=ErrDeclined
	OrderedLimited(ctx context.Context, key string, n int) error
	//async:command name=ordered.debounced order=key debounce=50ms/key
	OrderedDebounced(ctx context.Context, key string, n int) error

	//async:command name=limited limit=2/key group=pair attempts=3 errors=ErrDeclined
	Limited(ctx context.Context, key string, n int) error
	//async:command name=limited.heavy limit=2/key group=pair queue=heavy
	LimitedHeavy(ctx context.Context, key string, n int) error
	//async:command name=limited.ask limit=2/key group=pair
	LimitedAsk(ctx context.Context, key string, n int) (int, error)
	//async:command name=rated rate=100/s/key attempts=3 errors=ErrDeclined
	Rated(ctx context.Context, key string, n int) error
	//async:command name=both limit=3 rate=1/s/key burst=2 attempts=3 errors=ErrDeclined
	Both(ctx context.Context, key string, n int) error

	//async:command name=newest unique=key attempts=3 errors=ErrDeclined
	Newest(ctx context.Context, key string, n int) error
	//async:command name=same unique
	Same(ctx context.Context, key string, n int) error
	//async:command name=debounced debounce=30s/key
	Debounced(ctx context.Context, key string, n int) error

	//async:command name=high priority=high
	High(ctx context.Context, key string, n int) error
	//async:command name=low priority=low
	Low(ctx context.Context, key string, n int) error
}

// Keyed implements each method of [Flow] with one function. Those with a result return twice their number.
type Keyed func(ctx context.Context, key string, n int) error

// Ordered calls f.
func (f Keyed) Ordered(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Skipping calls f.
func (f Keyed) Skipping(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// OrderedTx calls f.
func (f Keyed) OrderedTx(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// OrderedAsk calls f.
func (f Keyed) OrderedAsk(ctx context.Context, key string, n int) (int, error) {
	return 2 * n, f(ctx, key, n)
}

// OrderedNewest calls f.
func (f Keyed) OrderedNewest(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// OrderedLimited calls f.
func (f Keyed) OrderedLimited(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// OrderedDebounced calls f.
func (f Keyed) OrderedDebounced(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Limited calls f.
func (f Keyed) Limited(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// LimitedHeavy calls f.
func (f Keyed) LimitedHeavy(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// LimitedAsk calls f.
func (f Keyed) LimitedAsk(ctx context.Context, key string, n int) (int, error) {
	return 2 * n, f(ctx, key, n)
}

// Rated calls f.
func (f Keyed) Rated(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Both calls f.
func (f Keyed) Both(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Newest calls f.
func (f Keyed) Newest(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Same calls f.
func (f Keyed) Same(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Debounced calls f.
func (f Keyed) Debounced(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// High calls f.
func (f Keyed) High(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

// Low calls f.
func (f Keyed) Low(ctx context.Context, key string, n int) error { return f(ctx, key, n) }

package sqlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// defaultLease, with a poll and the bus's jitter, brings a killed worker's commands back within 30 seconds.
	defaultLease = 20 * time.Second
	minLease     = time.Second
	// statementTimeout gives up on a connection that has stopped answering.
	statementTimeout = 15 * time.Second
	// publishTimeout bounds a Publish whose message has no deadline. The bus always sets one.
	publishTimeout = 10 * time.Second
	// closeGrace is how long Close lets the last acks take.
	closeGrace = 3 * time.Second
	// errands bounds the statements that run beside the lanes and the renewals.
	errands = 3
	// Connections is how many the engine uses at most, besides the one that listens.
	Connections = 2 + 1 + errands
)

// Settings are the options that all databases have.
type Settings struct {
	Lease          time.Duration
	Logger         *slog.Logger
	SkipMigrations bool
}

// Engine is a backend and a store.
type Engine struct {
	db         Database
	dialect    Dialect
	statements Statements
	settings   Settings
	identity   identity

	// sends carries batches, and fetches the acks and claims. With one writer they are the same lane.
	sends, fetches *lane
	// errands has a token for each one that runs.
	errands chan struct{}
	leases  leases
	watcher watcher
	// hearing says that Listen tells of this process's own messages too.
	hearing atomic.Bool
	trouble atomic.Pointer[string]

	// open ends when Close begins, and life when the subscriptions have ended.
	open, life    context.Context
	shut, endLife context.CancelCauseFunc
	goroutines    sync.WaitGroup

	mu            sync.Mutex
	subscriptions map[*subscription]struct{}
	subscribers   sync.WaitGroup
	listenOnce    sync.Once
}

// Open checks or migrates the schema, and starts the engine. It does not own db.
func Open(ctx context.Context, db Database, dialect Dialect, settings Settings) (*Engine, error) {
	settings.Logger = cmp.Or(settings.Logger, slog.Default())
	if settings.Lease = cmp.Or(settings.Lease, defaultLease); settings.Lease < minLease {
		return nil, fmt.Errorf("a lease of %v is under the least, %v", settings.Lease, minLease)
	}
	e := &Engine{
		db: db, dialect: dialect, statements: dialect.Statements(), settings: settings,
		errands:       make(chan struct{}, errands),
		leases:        leases{held: map[int64]*hold{}},
		watcher:       watcher{waiters: map[*waiter]struct{}{}, changed: newSignal()},
		subscriptions: map[*subscription]struct{}{},
	}
	if err := e.migrate(ctx); err != nil {
		return nil, err
	}
	var err error
	if e.identity, err = e.identify(ctx, db); err != nil {
		return nil, err
	}
	e.open, e.shut = context.WithCancelCause(context.Background())
	e.life, e.endLife = context.WithCancelCause(context.Background())
	e.sends = e.startLane()
	if e.fetches = e.sends; !dialect.OneWriter {
		e.fetches = e.startLane()
	}
	e.goroutines.Go(e.keepLeases)
	e.goroutines.Go(e.watch)
	e.goroutines.Go(e.keepPruned)
	return e, nil
}

// Close ends every subscription, within a few seconds whatever state the database is in.
func (e *Engine) Close() {
	e.mu.Lock()
	e.shut(driver.ErrClosed)
	e.mu.Unlock()
	impatient := time.AfterFunc(closeGrace, func() { e.endLife(driver.ErrClosed) })
	e.subscribers.Wait()
	impatient.Stop()
	e.endLife(driver.ErrClosed)
	e.goroutines.Wait()
}

// ID implements [driver.Store].
func (e *Engine) ID() string { return e.identity.id }

// Driver implements [driver.Store].
func (e *Engine) Driver() driver.Driver {
	return driver.Driver{Name: e.dialect.Name, Durable: true, Delays: true, Leases: true, Depth: e.depth, Shelf: shelf{e}, Replies: replies{e}, Store: e}
}

// Publish parks all of msgs or none, under the first one's context.
func (e *Engine) Publish(topic string, msgs ...*message.Message) error {
	if len(msgs) == 0 {
		return nil
	}
	b := driver.Batch{Put: make([]driver.Parcel, len(msgs))}
	for i, msg := range msgs {
		b.Put[i] = driver.Parcel{Topic: topic, Message: msg}
		if due := wire.DueTime(msg.Metadata); !due.IsZero() && !wire.IsDead(topic) {
			b.Put[i].Wait = time.Until(due)
		}
	}
	ctx, cancel := driver.WithDefaultTimeout(msgs[0].Context(), publishTimeout)
	defer cancel()
	return e.Commit(ctx, b)
}

// Commit implements [driver.Store].
func (e *Engine) Commit(ctx context.Context, b driver.Batch) error {
	w := work{set: b.Set, insert: make([]Row, len(b.Put))}
	for i, p := range b.Put {
		if p.Topic == "" {
			return driver.NotSent(e.named(errors.New("the topic is empty")))
		}
		w.insert[i] = rowOf(p)
	}
	if driver.TxFrom(ctx) != nil {
		return e.named(e.commitInTx(ctx, w))
	}
	if b.Finish != nil {
		w.finish, _ = b.Finish.Value(holdKey{}).(*hold)
	}
	_, err := e.do(ctx, e.sends, w)
	if err == nil && w.finish != nil {
		w.finish.finished.Store(true)
	}
	return e.named(err)
}

func (e *Engine) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", e.dialect.Name, err)
}

// errand runs fn beside the lanes, on one of the connections that they leave.
func (e *Engine) errand(ctx context.Context, fn func(context.Context) error) error {
	if err := context.Cause(e.life); err != nil {
		return err
	}
	ctx, cancel := driver.Either(ctx, e.life)
	defer cancel()
	select {
	case e.errands <- struct{}{}:
		defer func() { <-e.errands }()
		return fn(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// read runs a query outside any transaction. It tries again where the connection that it got had gone stale.
func (e *Engine) read(ctx context.Context, query string, args []any, row func(Scanner) error) error {
	for misses := 0; ; misses++ {
		started := false
		err := e.errand(ctx, func(ctx context.Context) error {
			return e.db.Query(ctx, e.dialect.SQL(query), args, func(s Scanner) error {
				started = true
				return row(s)
			})
		})
		if err == nil || started || misses == Connections || ctx.Err() != nil || e.db.Classify(err) == Refused {
			return e.named(err)
		}
	}
}

// write runs one statement in a transaction of its own.
func (e *Engine) write(ctx context.Context, fn func(context.Context, Querier) error) error {
	return e.named(e.errand(ctx, func(ctx context.Context) error {
		w, err := e.db.Writer(ctx)
		if err != nil {
			return err
		}
		defer w.Close()
		if err := fn(ctx, w); err != nil {
			return err
		}
		_, err = w.Apply(ctx, Step{}, true)
		return err
	}))
}

// report logs trouble that the engine waits out, once for each kind in a row.
func (e *Engine) report(what string, err error) {
	text := err.Error()
	if last := e.trouble.Swap(&text); e.open.Err() == nil && (last == nil || *last != text) {
		e.settings.Logger.Warn(e.dialect.Name+": cannot "+what+"; trying again", "error", text)
	}
}

// signal wakes one goroutine, and keeps one wake-up for it while it is busy.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

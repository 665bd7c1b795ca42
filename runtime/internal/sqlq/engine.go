package sqlq

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// defaultLease, with a poll and the bus's jitter, brings a killed worker's commands back within 30 seconds.
	defaultLease = 20 * time.Second
	minLease     = time.Second
	// statementTimeout gives up on a connection that has stopped answering, in time for a send to try another.
	statementTimeout = 8 * time.Second
	// scanTimeout takes its place for a search through dead letters, and commitTimeout for the application's commits.
	scanTimeout   = 30 * time.Second
	commitTimeout = 15 * time.Second
	// publishTimeout bounds a Publish whose message has no deadline. The bus always sets one.
	publishTimeout = 10 * time.Second
	// closeGrace is how long Close lets the last acks take.
	closeGrace = 3 * time.Second
	// defaultMaxConns is how many connections a store on a server has at most.
	defaultMaxConns = 4
	// MinConns is the least that it can do with.
	MinConns = 3
)

// Settings are the databases' options.
type Settings struct {
	Lease time.Duration
	// RenewEvery is a fifth of Lease, unless a test sets it.
	RenewEvery     time.Duration
	Logger         *slog.Logger
	SkipMigrations bool
	// MaxConns is the option of that name. Connections is how many of those the engine's own work shares, at least 2.
	MaxConns, Connections int
	// NoFlow is as in [driver.Driver].
	NoFlow error
	// Address is the server's, if it is known.
	Address string
	// Schema is for a database that has schemas.
	Schema string
	// SQLDB is for a database whose own driver is not of database/sql.
	SQLDB *sql.DB
	// BeginForMethods, if set, takes the place of [Database.Begin] for methods marked tx.
	BeginForMethods func(context.Context) (*driver.Tx, error)
	// MaxTransactions is how many those can have open at once, or 0 for any number.
	MaxTransactions int
}

// SettingsOf applies a backend's options.
func SettingsOf[Option ~func(*Settings)](opts []Option) (settings Settings) {
	settings.MaxConns = defaultMaxConns
	for _, opt := range opts {
		opt(&settings)
	}
	settings.Logger = cmp.Or(settings.Logger, slog.Default())
	return settings
}

// Check reports a setting that is out of bounds.
func (s Settings) Check() error {
	switch {
	case s.Lease != 0 && s.Lease < minLease:
		return fmt.Errorf("a lease of %v is under the least, %v", s.Lease, minLease)
	case s.MaxConns < MinConns:
		return fmt.Errorf("WithMaxConns(%d) is under the least, %d", s.MaxConns, MinConns)
	}
	return nil
}

// Engine is a backend and a store.
type Engine struct {
	db       Database
	bypass   Bypass
	dialect  Dialect
	settings Settings
	// identity is what identityQuery gives on this database.
	identity      Identity
	identityQuery string

	// shard ends the keys of the records that it adds its counts to.
	shard string
	// sends carries writes, and fetches the acks and claims. With one writer they are the same committer.
	sends, fetches *committer
	connections    *connections
	leases         leases
	getter         getter
	watcher        watcher
	litter         litter
	pruner         pruner
	prober         prober
	// lastKinds has the numbers of the kinds that the history had at the last look.
	lastKinds atomic.Pointer[[]int64]
	// quickPoller is set for a database that is no [Listener].
	quickPoller *quickPoller
	// hearing says that Listen tells of this process's own messages too.
	hearing atomic.Bool
	outage  *outage.Log

	// open ends when Close begins, and life when the subscriptions have ended.
	open, life    context.Context
	shut, endLife context.CancelCauseFunc
	goroutines    sync.WaitGroup

	mu sync.Mutex
	// watches is by topic.
	watches map[string][]*watch
	// inboxes has those of this process's callers, by address.
	inboxes      map[string]*inbox
	subscribers  sync.WaitGroup
	listenOnce   sync.Once
	directClosed sync.Once
}

// Open starts the engine on tables that have been migrated. It does not own db.
func Open(ctx context.Context, db Database, dialect Dialect, settings Settings) (*Engine, error) {
	settings.Lease = cmp.Or(settings.Lease, defaultLease)
	e := &Engine{
		db: db, dialect: dialect, bypass: noBypass{}, settings: settings,
		identityQuery: dialect.SQL(`SELECT id, ` + dialect.Location + ` FROM {schema} ` + dialect.Current),
		shard:         strconv.Itoa(rand.IntN(tallyShards)),
		pruner:        pruner{byService: map[string]growth{}},
		leases:        leases{byToken: map[int64]*leased{}},
		watcher:       watcher{waiters: map[subject][]*waiter{}, changed: newSignal()},
		litter:        litter{full: newSignal()},
		prober:        prober{wanted: newSignal(), next: make(chan struct{})},
		outage:        outage.New(settings.Logger, dialect.Name),
		watches:       map[string][]*watch{},
		inboxes:       map[string]*inbox{},
	}
	if bypass, ok := db.(Bypass); ok {
		e.bypass = bypass
	}
	if _, ok := db.(Listener); !ok {
		e.quickPoller = &quickPoller{Engine: e, hurried: newSignal()}
	}
	var err error
	if e.identity, err = e.identify(ctx, db); err != nil {
		return nil, err
	}
	e.open, e.shut = context.WithCancelCause(context.Background())
	e.life, e.endLife = context.WithCancelCause(context.Background())
	e.connections = newConnections(e.life, settings.Connections)
	e.sends = e.startCommitter()
	if e.fetches = e.sends; !dialect.OneWriter {
		e.fetches = e.startCommitter()
	}
	e.goroutines.Go(e.keepLeases)
	e.goroutines.Go(e.watchLeases)
	e.goroutines.Go(e.keepProbing)
	e.goroutines.Go(e.watchAwaited)
	e.goroutines.Go(e.keepPruned)
	if db, ok := db.(Vacuumer); ok {
		e.goroutines.Go(func() { e.keepVacuumed(db) })
	}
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
	e.directClosed.Do(e.connections.awaitAll)
}

// ID implements [driver.Store].
func (e *Engine) ID() string { return e.identity.ID }

// Driver implements [driver.Store].
func (e *Engine) Driver() driver.Driver {
	return driver.Driver{
		Name:            e.dialect.Name,
		Address:         e.settings.Address,
		Location:        e.identity.ID + " " + e.settings.Schema + " " + e.identity.Location,
		Durable:         true,
		Delays:          true,
		Leases:          true,
		MaxTransactions: e.settings.MaxTransactions,
		Check:           e.check,
		Depth:           e.depth,
		NoFlow:          e.settings.NoFlow,
		Replies:         replies{e},
		Store:           e,
	}
}

// Publish stores all of msgs or none, under the first one's context.
func (e *Engine) Publish(topic string, msgs ...*message.Message) error {
	if len(msgs) == 0 {
		return nil
	}
	b := driver.Write{Put: make([]driver.Envelope, len(msgs))}
	for i, msg := range msgs {
		b.Put[i] = driver.Envelope{Topic: topic, Message: msg}
		if due := wire.DueTime(msg.Metadata); !due.IsZero() && !wire.IsDead(topic) {
			b.Put[i].Wait = time.Until(due)
		}
	}
	ctx, cancel := driver.WithDefaultTimeout(msgs[0].Context(), publishTimeout)
	defer cancel()
	return e.Commit(ctx, b)
}

// Subscribe adds a consumer that competes with the topic's others.
func (e *Engine) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return scheduler.Subscribe(ctx, e, topic)
}

// Commit implements [driver.Store].
func (e *Engine) Commit(ctx context.Context, write driver.Write) error {
	if slices.ContainsFunc(write.Put, func(e driver.Envelope) bool { return e.Topic == "" }) {
		return driver.NotSent(e.named(errors.New("the topic is empty")))
	}
	if driver.TxFrom(ctx) != nil {
		if write.Settle != nil || write.Note != nil {
			return driver.NotSent(e.named(driver.ErrSettleInTx))
		}
		return e.named(e.commitInTx(ctx, write))
	}
	// With one writer, every lock is in the way of all.
	write.Impatient = write.Impatient && !e.dialect.OneWriter
	w, committer := work{Write: write}, e.sends
	if w.isLarge() && !e.dialect.OneWriter {
		committer = nil
	}
	_, err := e.do(ctx, committer, w)
	if err == nil && w.Settle != nil {
		e.settled(w.Settle)
	}
	return e.named(err)
}

func (e *Engine) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", e.dialect.Name, err)
}

// report logs the start and the end of trouble that the engine waits out.
func (e *Engine) report(activity string, err error) {
	switch {
	case err == nil:
		e.outage.Worked(activity)
	case e.open.Err() == nil && !errors.Is(err, ErrOccupied):
		e.outage.Failed(activity, err)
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

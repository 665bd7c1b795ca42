// Package transport moves a service's messages, and knows nothing of what they mean. It
// is the one place that tells backends apart, and does so once, in [New]: where a write commits,
// how a delay, a dead letter and a reply travel, and how a message is given back.
package transport

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/asyncgen/asyncgen/runtime/internal/adapter"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
)

// ackGrace is the [Source.CrashPause] of a backend whose ack is apart from its publish.
const ackGrace = 200 * time.Millisecond

// Transport is a backend, with its store if it has one.
type Transport struct {
	// Now is the clock by which messages fall due. Stepped says that a test moves it.
	Now     func() time.Time
	Stepped bool
	// Steps, Chores and Advance are as [driver.Driver] describes them.
	Advance func(to time.Time)
	Steps   func(topic string, step driver.Step)
	Chores  func(driver.Chore)
	// Volatile says that the backend is known to die with its process.
	Volatile bool
	// Warnings are as [driver.Driver] describes them.
	Warnings []string

	// Backend has the queues.
	Backend *Server
	// Store is nil without one. Records is the store, or else this process's memory.
	Store, Records driver.Store
	// Backlog, Flow and Tallies are the store's, or nil.
	Backlog driver.Backlog
	Flow    driver.Flow
	Tallies driver.Tallies
	// DeadLetters has each place where they may be.
	DeadLetters []*Server
	// Outbox has the messages that wait for the relay, and is nil without one.
	Outbox *Server

	queue    string
	timeout  time.Duration
	provider driver.Provider
	// others has the servers, apart from the backend, that Check asks.
	others []*Server
	relay  *relay

	// fromBackend delivers the queues, and fromStore the cancelled and the anchored commands.
	// They are one where the backend is the store.
	fromBackend, fromStore *Source

	commit, commitAll func(context.Context, driver.Write) (stored int, err error)
	pace              func(msg *message.Message, interrupt <-chan struct{})
	gates             func(Gate) (subscribing, delivering Gate)
	replies           replyPath
}

// New wires a backend and a store, which may be nil.
// queue is the service's, and timeout bounds each write of the relay.
func New(backend interface {
	message.Publisher
	message.Subscriber
}, store driver.Store, queue string, timeout time.Duration) (*Transport, error) {
	provider, ok := backend.(driver.Provider)
	if !ok {
		provider = adapter.New(backend, backend)
	}
	d := provider.AsyncDriver()
	if d.Unfit != nil {
		return nil, d.Unfit
	}
	if d.Name = cmp.Or(d.Name, "watermill"); d.Now == nil {
		d.Now = time.Now
	}
	if store == nil {
		store = d.Store
	}
	t := &Transport{
		Now: d.Now, Stepped: d.Stepped, Steps: d.Steps, Chores: d.Chores, Advance: d.Advance,
		Volatile: isVolatile(provider), Backend: serverOf(d, false), Store: store, Records: store,
		Warnings: d.Warnings,
		queue:    queue,
		timeout:  timeout,
		provider: provider,
		pace:     func(*message.Message, <-chan struct{}) {},
	}
	t.fromBackend = t.wireSource(d, provider.Subscribe)
	t.replies = replyPath{Replies: d.Replies}
	t.gates = unsubscribeOnPause
	t.fromBackend.Unleased = !d.Leases && !t.Volatile
	if overGoChannel(provider) {
		t.gates = stayOnPause
	}
	switch {
	case store == nil:
		t.wireBroker(d)
	case !store.Driver().Durable && !t.Volatile:
		return nil, errors.New("a memory store would lose commands that this backend has to keep; " +
			"use SQLite, PostgreSQL or MySQL as Config.Store")
	case store == d.Store:
		t.wireStore()
	default:
		t.wireBrokerAndStore(d)
	}
	return t, nil
}

// wireSource chooses what follows from one server alone.
func (t *Transport) wireSource(
	d driver.Driver, subscribe func(context.Context, string) (<-chan *message.Message, error),
) *Source {
	s := &Source{
		CrashPause: ackGrace,
		Binds:      d.Leases && d.Durable,
		t:          t,
		subscribe:  subscribe,
		lease:      noLease,
		settle:     t.commitUnderLease,
		release:    byNack,
	}
	if s.writeAgain = s.Write; d.Leases {
		s.lease = (*message.Message).Context
	}
	if d.NackLooksLikeCrash {
		s.release = t.byCopy
	}
	return s
}

// wireStoreSource has the store's deliveries acked in the same commit as their writes.
func (t *Transport) wireStoreSource(s *Source) {
	s.CrashPause, s.settle = 0, t.commitWithAck
	d := t.Store.Driver()
	t.fromStore, t.Backlog, t.Flow, t.Tallies = s, d.Backlog, d.Flow, d.Tallies
}

// wireStore is for a backend that is its own store.
func (t *Transport) wireStore() {
	t.Backend.InStore, t.DeadLetters = true, []*Server{t.Backend}
	t.wireStoreSource(t.fromBackend)
	t.commitAll = t.commitInStore
	t.commit = func(ctx context.Context, b driver.Write) (int, error) {
		if isAtomic(ctx, b) {
			return t.commitInStore(ctx, b)
		}
		return t.publishEach(ctx, b)
	}
}

// wireBroker is for a backend with no store.
func (t *Transport) wireBroker(d driver.Driver) {
	t.Records, t.commit, t.commitAll = memq.New(1, d.Now).Store(), t.publishEach, t.publishPipelined
	if d.DeadLetters != nil {
		t.DeadLetters = []*Server{t.Backend}
	}
	if !d.Delays {
		t.pace = t.pacePolls
	}
}

// wireBrokerAndStore has the store take what must be atomic, and what the backend cannot keep.
func (t *Transport) wireBrokerAndStore(d driver.Driver) {
	store := serverOf(t.Store.Driver(), true)
	t.Outbox, t.relay = store, newRelay(t, d)
	t.wireStoreSource(t.wireSource(t.Store.Driver(), t.Store.Subscribe))
	// One database that was opened twice has each dead letter once.
	if d.Place == "" || d.Place != t.Store.Driver().Place {
		t.others = []*Server{store}
		// The backend keeps those from before there was a store.
		if d.DeadLetters != nil {
			t.DeadLetters = []*Server{t.Backend}
		}
	}
	t.DeadLetters = append(t.DeadLetters, store)
	if d.Replies == nil {
		t.replies = replyPath{t.Store.Driver().Replies, t.Store.ID()}
	}
	t.commit, t.commitAll, t.fromBackend.writeAgain = t.relay.commit, t.relay.commitAll, t.relay.writeAgain
}

// overGoChannel reports a backend that drops what is sent while nobody subscribes.
func overGoChannel(backend driver.Provider) bool {
	pair, ok := backend.(*adapter.Pair)
	if ok {
		_, ok = pair.Publisher.(*gochannel.GoChannel)
	}
	return ok
}

func isVolatile(backend driver.Provider) bool {
	pair, ok := backend.(*adapter.Pair)
	if !ok {
		return !backend.AsyncDriver().Durable
	}
	if pub, ok := pair.Publisher.(driver.Provider); ok {
		_, foreign := pub.(*adapter.Pair)
		return !foreign && !pub.AsyncDriver().Durable
	}
	return overGoChannel(backend)
}

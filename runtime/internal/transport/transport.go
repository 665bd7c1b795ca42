// Package transport moves a service's messages, and knows nothing of what they mean. It tells the three wirings
// apart: a store that is the backend, a broker alone, and a broker beside a store.
// They differ in where a write commits, and in how a delay, a dead letter and a reply travel.
package transport

import (
	"cmp"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/asyncgen/asyncgen/runtime/internal/adapter"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
)

// Transport is a backend, with its store if it has one.
type Transport struct {
	// Now is the clock by which messages fall due. Stepper is set where a test moves it.
	Now     func() time.Time
	Stepper driver.Stepper
	// Volatile says that the backend is known to die with its process.
	Volatile bool
	// Warnings and NoFlow are as [driver.Driver] describes them.
	Warnings []string
	NoFlow   error
	// Backend has the queues.
	Backend *Server
	// Store is nil without one. Records is the store, or else this process's memory.
	Store, Records driver.Store
	// DeadLetters has each place where they may be.
	DeadLetters []*Server
	// Outbox is a store beside a broker, or else nil.
	Outbox *Server

	queue    string
	timeout  time.Duration
	provider driver.Provider
	// features are the backend's.
	features driver.Driver
	relay    *relay
	replies  replyPath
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
	d.Name = cmp.Or(d.Name, "watermill")
	if d.Now == nil {
		d.Now = time.Now
	}
	if store == nil {
		store = d.Store
	}
	t := &Transport{
		Now:      d.Now,
		Stepper:  d.Stepper,
		Volatile: isVolatile(provider),
		Warnings: d.Warnings,
		Backend:  serverOf(d),
		Store:    store,
		Records:  store,
		queue:    queue,
		timeout:  timeout,
		provider: provider,
		features: d,
		replies:  replyPath{Replies: d.Replies},
	}
	if d.DeadLetters != nil || d.Store != nil {
		// Beside a store, a broker keeps those from before there was one.
		t.DeadLetters = []*Server{t.Backend}
	}
	if store == nil {
		t.Records = memq.New(1, d.Now)
		return t, nil
	}
	return t, t.wireStore(store.Driver())
}

func (t *Transport) wireStore(store driver.Driver) error {
	t.NoFlow = store.NoFlow
	switch {
	case !store.Durable && !t.Volatile:
		return errors.New("a memory store would lose commands that this backend has to keep; " +
			"use SQLite, PostgreSQL or MySQL as Config.Store")
	case store.Location == t.features.Location:
		// It may be one database that was opened twice.
		t.Backend.InStore = true
		t.Backend.Store = t.Store
		return nil
	}
	t.Outbox = serverOf(store)
	t.Outbox.InStore = true
	t.DeadLetters = append(t.DeadLetters, t.Outbox)
	t.relay = newRelay(t)
	if t.features.Replies == nil {
		t.replies = replyPath{store.Replies, t.Store.ID()}
	}
	return nil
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

package async

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/adapter"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Bus sends commands to one service's queues, and runs those that are
// registered on it. It is safe for concurrent use.
type Bus struct {
	*core
	// queue is Config.Queue, or the queue given to To.
	queue    string
	borrowed bool
	// invalid is why the queue given to To cannot be used.
	invalid error
}

// core is what a bus shares with those that To makes from it.
type core struct {
	cfg     Config
	backend Backend
	driver  driver.Driver
	// store is nil without one. native says that it is the backend's own.
	store  driver.Store
	native bool
	relay  *relay
	// records has the switches and the timers. It is the store, or else this process's memory.
	records driver.Store
	control control
	// namesChecked runs checkConfiguredNames, unless Start has.
	namesChecked sync.Once

	outage *outage.Log
	meters meters
	// observer is nil without Config.Telemetry.
	observer observe.Observer
	detach   func()

	// handler is the middleware around one try.
	handler message.HandlerFunc
	routes  atomic.Pointer[map[string]*Route]
	replies replyBox

	// closing ends when Close begins, and life when it has drained.
	closing    context.Context
	beginClose context.CancelFunc
	life       context.Context
	endLife    context.CancelCauseFunc
	closeOnce  sync.Once
	closeErr   error

	mu       sync.Mutex
	consumer *consumer
}

// New returns a bus over backend. It can send at once; [Bus.Start] or [Bus.Run] makes it consume.
func New(backend Backend, cfg Config) (*Bus, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return nil, fmt.Errorf("async: new bus: %w", err)
	}
	if pair, ok := backend.(*adapter.Pair); isNil(backend) || ok && isNil(pair.Publisher) {
		return nil, errors.New("async: new bus: the backend or its publisher is nil")
	}
	provider, ok := backend.(driver.Provider)
	if !ok {
		provider = &adapter.Pair{Publisher: backend, Subscriber: backend}
	}
	c := &core{cfg: cfg, backend: provider, driver: provider.AsyncDriver(), outage: outage.New(cfg.Logger.With("queue", cfg.Queue), "async")}
	if c.driver.Now == nil {
		c.driver.Now = time.Now
	}
	c.driver.Name, c.meters.since = cmp.Or(c.driver.Name, "watermill"), time.Now()
	if err := c.chooseStore(); err != nil {
		return nil, fmt.Errorf("async: new bus: %w", err)
	}
	if cfg.Telemetry != nil {
		c.observer = cfg.Telemetry.AsyncObserver()
	}
	c.routes.Store(&map[string]*Route{})
	c.handler = chain(cfg.Middleware)
	c.closing, c.beginClose = context.WithCancel(context.Background())
	c.life, c.endLife = context.WithCancelCause(context.Background())
	if c.store != nil && !c.native {
		if c.relay, err = c.startRelay(); err != nil {
			return nil, fmt.Errorf("async: new bus: %w", err)
		}
	}
	c.startControl()
	bus := &Bus{core: c, queue: cfg.Queue}
	if c.observer != nil {
		if c.detach, err = c.observer.Attach(inspector{bus}); err != nil {
			return nil, errors.Join(fmt.Errorf("async: new bus: telemetry: %w", err), bus.Close())
		}
	}
	return bus, nil
}

// To returns a bus for the producers of another service's commands, whose
// Config.Queue is queue. It shares b's backend and settings, cannot consume,
// and closes with b.
func (b *Bus) To(queue string) *Bus {
	return &Bus{core: b.core, queue: queue, borrowed: true, invalid: wire.CheckQueue(queue)}
}

var errNilBus = errors.New("the bus is nil")

// checkOpen reports why b cannot send.
func (b *Bus) checkOpen() error {
	switch {
	case b == nil || b.core == nil:
		return errNilBus
	case b.invalid != nil:
		return b.invalid
	case b.life.Err() != nil:
		return ErrClosed
	}
	return nil
}

// checkOwner reports why b cannot consume.
func (b *Bus) checkOwner() error {
	if b != nil && b.borrowed {
		return errors.New("a bus made by To only sends; use the bus that it came from")
	}
	return b.checkOpen()
}

func (c *core) route(name string) *Route { return (*c.routes.Load())[name] }

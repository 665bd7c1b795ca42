package async

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/adapter"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// Bus sends commands to one service's queues, and runs those that are
// registered on it. It is safe for concurrent use.
type Bus struct {
	// service is shared with the buses that To makes.
	service *service
	// queue is Config.Queue, or the queue given to To.
	queue    string
	borrowed bool
	// invalid is why the queue given to To cannot be used.
	invalid error
}

// New returns a bus over backend. It can send at once; [Bus.Start] or [Bus.Run] makes it consume.
func New(backend Backend, cfg Config) (*Bus, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return nil, fmt.Errorf("async: new bus: %w", err)
	}
	if pair, ok := backend.(*adapter.Pair); command.IsNil(backend) || ok && command.IsNil(pair.Publisher) {
		return nil, errors.New("async: new bus: the backend or its publisher is nil")
	}
	s, err := wireService(backend, cfg)
	if err != nil {
		return nil, fmt.Errorf("async: new bus: %w", err)
	}
	bus := &Bus{service: s, queue: cfg.Queue}
	if s.observer != nil {
		if s.detach, err = s.observer.Attach(s.inspector); err != nil {
			return nil, errors.Join(fmt.Errorf("async: new bus: telemetry: %w", err), bus.Close())
		}
	}
	return bus, nil
}

// To returns a bus for the producers of another service's commands, whose
// Config.Queue is queue. It shares b's backend and settings, cannot consume,
// and closes with b.
func (b *Bus) To(queue string) *Bus {
	return &Bus{service: b.service, queue: queue, borrowed: true, invalid: wire.CheckQueue(queue)}
}

var errNilBus = errors.New("the bus is nil")

// checkOpen reports why b cannot send.
func (b *Bus) checkOpen() error {
	switch {
	case b == nil || b.service == nil:
		return errNilBus
	case b.invalid != nil:
		return b.invalid
	case b.service.life.Err() != nil:
		return ErrClosed
	}
	return nil
}

// checkUse reports why b cannot read or change its store for ctx.
func (b *Bus) checkUse(ctx context.Context) error {
	if workflow.From(ctx) != nil {
		return workflow.ErrNoStep
	}
	return b.checkOpen()
}

// checkControl is checkUse for what only a service's own bus can do.
func (b *Bus) checkControl(ctx context.Context) error { return cmp.Or(b.checkUse(ctx), b.checkOwner()) }

// operationTimeout bounds an operation on the backlog or the history whose context has no deadline.
const operationTimeout = 5 * time.Minute

// operate calls fn if the bus is open, and names the action in any error.
func (b *Bus) operate(ctx context.Context, action string, fn func(context.Context) error) error {
	ctx, cancel := driver.WithDefaultTimeout(ctx, operationTimeout)
	defer cancel()
	err := b.checkUse(ctx)
	if err == nil {
		err = fn(ctx)
	}
	if err != nil {
		return fmt.Errorf("async: %s: %w", action, redact.Error(err))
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

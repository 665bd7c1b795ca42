package transport

import (
	"cmp"
	"context"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
)

// Server is a backend or a store, for those who count and browse its messages.
type Server struct {
	// Name, System and Address are as [driver.Driver] describes them.
	Name, System, Address string
	// Depth is nil if it cannot count, and DeadLetters if it cannot be browsed.
	Depth       func(ctx context.Context, topic string, limit int) (driver.Depth, error)
	DeadLetters driver.DeadLetters
	// InStore says that the context of one of its dead letters may be the Ack of a write.
	InStore bool

	check func(ctx context.Context, topic string) error
}

func serverOf(d driver.Driver, inStore bool) *Server {
	s := &Server{
		Name:        d.Name,
		System:      cmp.Or(d.System, d.Name),
		Address:     d.Address,
		Depth:       d.Depth,
		DeadLetters: d.DeadLetters,
		InStore:     inStore,
	}
	s.check = func(ctx context.Context, topic string) (err error) {
		if d.Refusing != nil {
			err = d.Refusing()
		}
		if err == nil && d.Depth != nil {
			_, err = d.Depth(ctx, topic, 1)
		}
		if err == nil && d.Check != nil {
			err = d.Check(ctx, topic)
		}
		return redact.Error(err)
	}
	return s
}

// CheckBackend reports why the backend cannot do its work now.
func (t *Transport) CheckBackend(ctx context.Context) error { return t.Backend.check(ctx, t.queue) }

// CheckStore does the same for a store that is another server.
func (t *Transport) CheckStore(ctx context.Context) error {
	for _, s := range t.others {
		if err := s.check(ctx, t.queue); err != nil {
			return err
		}
	}
	return nil
}

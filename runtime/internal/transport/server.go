package transport

import (
	"cmp"
	"context"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"

	"github.com/asyncgen/asyncgen/runtime/internal/redact"
)

// Server is a backend or a store, for those who count and browse its messages.
type Server struct {
	// Driver declares what it can do. Its System is always set.
	driver.Driver
	// InStore says that it is the bus's store.
	InStore bool
}

func serverOf(d driver.Driver) *Server {
	d.System = cmp.Or(d.System, d.Name)
	return &Server{Driver: d}
}

func (s *Server) check(ctx context.Context, topic string) (err error) {
	if s.Refusing != nil {
		err = s.Refusing()
	}
	if err == nil && s.Depth != nil {
		_, err = s.Depth(ctx, topic, 1)
	}
	if err == nil && s.Check != nil {
		err = s.Check(ctx, topic)
	}
	return redact.Error(err)
}

// CheckBackend reports why the backend cannot do its work now.
func (t *Transport) CheckBackend(ctx context.Context) error { return t.Backend.check(ctx, t.queue) }

// CheckStore does the same for a store that is another server.
func (t *Transport) CheckStore(ctx context.Context) error {
	if t.Outbox == nil {
		return nil
	}
	return t.Outbox.check(ctx, t.queue)
}

package sender

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// inbox has a bus's one subscription to replies. That opens with the first call
// that waits, and again after it is lost.
type inbox struct {
	mu      sync.Mutex
	current *listener
}

type listener struct {
	address string
	// ready closes once it listens, and lost once it never will again.
	ready, lost chan struct{}
	err         error

	mu      sync.Mutex
	waiting map[string]chan []byte
}

func (s *Sender) listener(ctx context.Context) (*listener, error) {
	if !s.Transport.CarriesReplies() {
		return nil, command.NeedsStore("on this backend, a call that waits")
	}
	s.inbox.mu.Lock()
	l := s.inbox.current
	if l == nil || driver.Closed(l.lost) {
		l = &listener{
			address: wire.NewReplyAddress(s.Queue),
			ready:   make(chan struct{}),
			lost:    make(chan struct{}),
			waiting: map[string]chan []byte{},
		}
		s.inbox.current = l
		go l.listen(s.Life, s.Transport)
	}
	s.inbox.mu.Unlock()

	var err error
	select {
	case <-l.ready:
		return l, nil
	case <-l.lost:
		err = l.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	return nil, fmt.Errorf("listen for replies: %w", err)
}

// Wait returns when the listening has ended, which it does with Life.
func (s *Sender) Wait() {
	s.inbox.mu.Lock()
	l := s.inbox.current
	s.inbox.mu.Unlock()
	if l != nil {
		<-l.lost
	}
}

func (l *listener) listen(ctx context.Context, t *transport.Transport) {
	defer close(l.lost)
	messages, err := t.Listen(ctx, l.address)
	if err != nil {
		l.err = err
		return
	}
	close(l.ready)
	for msg := range messages {
		l.mu.Lock()
		// A late or duplicate reply finds nobody waiting.
		if answer, ok := l.waiting[msg.UUID]; ok {
			delete(l.waiting, msg.UUID)
			answer <- msg.Payload
		}
		l.mu.Unlock()
	}
	l.err = errors.New("the connection was lost")
}

func (l *listener) expect(id string) <-chan []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	answer := make(chan []byte, 1)
	l.waiting[id] = answer
	return answer
}

func (l *listener) forget(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waiting, id)
}

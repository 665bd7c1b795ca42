package memq

import (
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

type replies struct{ q *Store }

type listener struct {
	ctx     context.Context
	out     chan *message.Message
	senders sync.WaitGroup
}

func (r replies) Listen(ctx context.Context, address string) (<-chan *message.Message, error) {
	q := r.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := context.Cause(q.life); err != nil {
		return nil, err
	}
	ctx, cancel := driver.Either(ctx, q.life)
	l := &listener{ctx: ctx, out: make(chan *message.Message)}
	q.listeners[address] = l
	q.goroutines.Go(func() {
		defer cancel()
		<-ctx.Done()
		q.mu.Lock()
		delete(q.listeners, address)
		q.mu.Unlock()
		l.senders.Wait()
		close(l.out)
	})
	return l.out, nil
}

func (r replies) Reply(ctx context.Context, address string, msg *message.Message) error {
	r.q.mu.Lock()
	l := r.q.listeners[address]
	if l == nil {
		r.q.mu.Unlock()
		return nil
	}
	l.senders.Add(1)
	r.q.mu.Unlock()
	defer l.senders.Done()
	select {
	case l.out <- msg.Copy():
	case <-l.ctx.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

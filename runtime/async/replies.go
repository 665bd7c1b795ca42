package async

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// replyBox holds a bus's one reply subscription. It opens with the first call
// that waits, and again after it is lost.
type replyBox struct {
	mu   sync.Mutex
	line *replyLine
}

type replyLine struct {
	address string
	// store is the ID of the store that carries the replies, or empty if the backend does.
	store string
	// ready closes once the line listens, and lost once it never will again.
	ready, lost chan struct{}
	err         error

	mu      sync.Mutex
	waiting map[string]chan []byte
}

func (c *core) replyLine(ctx context.Context) (*replyLine, error) {
	replies, storeID := c.driver.Replies, ""
	if replies == nil && c.store == nil {
		return nil, needsStore("on this backend, a call that waits")
	} else if replies == nil {
		replies, storeID = c.store.Driver().Replies, c.store.ID()
	}
	c.replies.mu.Lock()
	line := c.replies.line
	if line == nil || driver.Closed(line.lost) {
		line = &replyLine{
			address: wire.NewReplyAddress(c.cfg.Queue),
			store:   storeID,
			ready:   make(chan struct{}),
			lost:    make(chan struct{}),
			waiting: map[string]chan []byte{},
		}
		c.replies.line = line
		go line.listen(c.life, replies)
	}
	c.replies.mu.Unlock()

	var err error
	select {
	case <-line.ready:
		return line, nil
	case <-line.lost:
		err = line.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	return nil, fmt.Errorf("listen for replies: %w", redact(err))
}

// wait returns when the line has ended, which it does with the bus's life.
func (r *replyBox) wait() {
	r.mu.Lock()
	line := r.line
	r.mu.Unlock()
	if line != nil {
		<-line.lost
	}
}

func (l *replyLine) listen(ctx context.Context, replies driver.Replies) {
	defer close(l.lost)
	messages, err := replies.Listen(ctx, l.address)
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

func (l *replyLine) addressTo(md message.Metadata) {
	md[wire.ReplyTo] = l.address
	if l.store != "" {
		md[wire.Store] = l.store
	}
}

func (l *replyLine) expect(id string) <-chan []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	answer := make(chan []byte, 1)
	l.waiting[id] = answer
	return answer
}

func (l *replyLine) forget(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waiting, id)
}

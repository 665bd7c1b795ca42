package sqlq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// probePrefix has a space, which no queue's name has.
	probePrefix = "asyncgen probe "
	// probeSize is more than a page, so that a probe cannot live on the crumbs of a full disk.
	probeSize = 8 << 10
	// probeWait is how long a caller waits for a probe. One that takes longer may only be queueing.
	probeWait = time.Second
	// probeGap keeps a flood of callers from becoming a flood of commits.
	probeGap = 100 * time.Millisecond
)

// prober finds out whether a message could be stored, by storing one.
type prober struct {
	wanted signal

	mu sync.Mutex
	// next closes when the next probe to begin has ended.
	next chan struct{}
	// failure is the last probe's. While there is one the probes go on unasked, so it is never stale.
	failure error
}

// check reports why no message can be stored. A database that is only busy passes.
func (e *Engine) check(ctx context.Context, _ string) error {
	p := &e.prober
	p.mu.Lock()
	next := p.next
	p.mu.Unlock()
	p.wanted.raise()
	ctx, cancel := context.WithTimeout(ctx, probeWait)
	defer cancel()
	select {
	case <-next:
	case <-ctx.Done():
	case <-e.open.Done():
		return e.named(driver.ErrClosed)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure
}

func (e *Engine) keepProbing() {
	p := &e.prober
	for misses := 0; ; {
		select {
		case <-p.wanted:
		case <-e.open.Done():
			return
		}
		p.mu.Lock()
		ended := p.next
		p.next = make(chan struct{})
		p.mu.Unlock()
		err := e.probe()
		p.mu.Lock()
		p.failure = err
		p.mu.Unlock()
		close(ended)
		if err == nil {
			misses = 0
			driver.Sleep(probeGap, e.open.Done())
			continue
		}
		driver.Pause(e.open, misses)
		misses++
		p.wanted.raise()
	}
}

// probe commits the insert of a message together with its deletion.
func (e *Engine) probe() error {
	// Random bytes cannot be compressed, and nobody is notified of a message that is due so late.
	// With a topic of its own, its deletion meets no other process's row.
	msg := message.NewMessage("", make([]byte, probeSize))
	probe := driver.Envelope{Topic: probePrefix + rand.Text(), Wait: time.Hour, Message: msg}
	_, _ = rand.Read(probe.Message.Payload)
	var err error
	// The first try may only have found a stale connection.
	for range 2 {
		began := time.Now()
		err = e.write(e.open, urgent, func(ctx context.Context, w Writer) error {
			_, err := w.Apply(ctx, Step{Insert: []Bulk{Messages([]driver.Envelope{probe})}}, false)
			if err == nil {
				_, err = w.Exec(ctx, e.dialect.SQL(`DELETE FROM {messages} {by due} WHERE topic = $1`), probe.Topic)
			}
			return err
		})
		if err == nil || errors.Is(err, ErrOccupied) {
			return nil
		}
		if time.Since(began) > probeWait {
			break
		}
	}
	return fmt.Errorf("cannot store a command: %w", err)
}

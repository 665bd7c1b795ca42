package async

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	relayWindow = 128
	// maxRelayWait bounds the wait of a message that the backend did not take.
	maxRelayWait = 15 * time.Second
	// relayGrace is how long Close waits for the outbox to empty, and then for the last publishes.
	relayGrace = 2 * time.Second
)

// relay forwards the service's outbox, in the store, to the backend. Each
// process of the service has one, and they share the work.
type relay struct {
	*core
	topic string
	// used says that this process has put something in the outbox.
	used atomic.Bool

	ctx      context.Context
	cancel   context.CancelFunc
	stopping chan struct{}
	done     chan struct{}
}

func (c *core) startRelay() (*relay, error) {
	r := &relay{core: c, topic: wire.OutboxTopic(c.cfg.Queue), stopping: make(chan struct{}), done: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	messages, err := c.store.Subscribe(driver.WithSubscribeOptions(r.ctx, driver.SubscribeOptions{Prefetch: relayWindow, Stop: r.stopping}), r.topic)
	if err != nil {
		r.cancel()
		return nil, err
	}
	go func() {
		defer close(r.done)
		var forwarding sync.WaitGroup
		for msg := range messages {
			forwarding.Go(func() { r.forward(msg) })
		}
		forwarding.Wait()
	}()
	return r, nil
}

// reroute sends a batch's messages through the outbox. Dead letters stay in the store.
func (r *relay) reroute(b driver.Batch) driver.Batch {
	b.Put = slices.Clone(b.Put)
	for i, p := range b.Put {
		if wire.IsDead(p.Topic) {
			continue
		}
		msg := p.Message.Copy()
		msg.Metadata[wire.Target] = p.Topic
		if r.driver.Delays {
			p.Wait = 0
		}
		b.Put[i] = driver.Envelope{Topic: r.topic, Message: msg, Wait: p.Wait}
		r.used.Store(true)
	}
	return b
}

func (r *relay) forward(parked *message.Message) {
	msg := parked.Copy()
	target := cmp.Or(msg.Metadata[wire.Target], r.cfg.Queue)
	for _, key := range []string{wire.Target, wire.RelayFailures, wire.Redelivered} {
		delete(msg.Metadata, key)
	}
	ctx, cancel := context.WithTimeout(r.ctx, r.cfg.SendTimeout)
	ctx, end := r.observe(ctx, observe.Relay, target, "", msg)
	err := r.publish(ctx, target, msg)
	end(observe.End{Err: err})
	cancel()
	if err == nil || r.ctx.Err() == nil && r.postpone(parked, target, err) {
		parked.Ack()
		return
	}
	driver.Sleep(nackPause, r.stopping)
	parked.Nack()
}

// postpone parks a message again, so that one which the backend refuses holds up no other.
func (r *relay) postpone(parked *message.Message, target string, why error) bool {
	msg := parked.Copy()
	delete(msg.Metadata, wire.Redelivered)
	failures := wire.Count(msg.Metadata, wire.RelayFailures) + 1
	wire.SetCount(msg.Metadata, wire.RelayFailures, failures)
	wait := jitter(min(250*time.Millisecond<<min(failures, 10), maxRelayWait))

	j := job{core: r.core, topic: target, msg: parked}
	j.head, _ = wire.Read(parked.Metadata)
	j.log(slog.LevelWarn, "async: command stays in the outbox", why, slog.Duration("retry_in", wait))

	ctx, cancel := context.WithTimeout(driver.Urgent(r.ctx), r.cfg.SendTimeout)
	defer cancel()
	err := r.store.Commit(ctx, driver.Batch{Ack: parked.Context(), Put: []driver.Envelope{{Topic: r.topic, Message: msg, Wait: wait}}})
	return err == nil || overtaken(err)
}

// stop first gives what this process sent a moment to go out, for the sake of
// short programs. What is left goes out with the service's next process.
func (r *relay) stop() {
	ctx, cancel := context.WithTimeout(r.ctx, relayGrace)
	defer cancel()
	for r.used.Load() {
		depth, err := r.store.Driver().Depth(ctx, r.topic, relayWindow)
		if err != nil || depth.Waiting+depth.Running == 0 || !driver.Sleep(10*time.Millisecond, ctx.Done()) {
			break
		}
	}
	close(r.stopping)
	driver.Sleep(relayGrace, r.done)
	r.cancel()
	<-r.done
}

package worker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/expiry"
	"github.com/asyncgen/asyncgen/runtime/internal/leases"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// cancelGrace is how long methods get to return once the drain has cancelled them.
	cancelGrace = time.Second
	// settleGrace is how long the backend then gets to take the last acks.
	settleGrace = 4 * time.Second
	// taskGrace is how long Start waits for its tasks to have made their first writes.
	taskGrace = 2 * time.Second
)

// ConsumerConfig is what it takes to consume. Fields that the bus's configuration has too are described there.
type ConsumerConfig struct {
	Consume []string
	// Tuned names the queues that have settings, in order.
	Tuned []string
	// Backoff is nil for the default.
	Backoff                   func(attempt int) time.Duration
	HoldTimeout, DrainTimeout time.Duration
	// Ticker is set without a store, and Batches and Sweeper with one.
	Sweeper  *expiry.Sweeper
	Ticker   Ticker
	Batches  Batches
	Outcomes *outcomes.Tracker
	// Recorded has the leases of the deliveries whose server gives them none.
	Recorded *leases.Keeper
	Outage   *outage.Log
	// Closing ends, with a cause, when no more commands are to start.
	Closing context.Context
}

// Ticker knows which commands of a timer's ticks are unfinished, where they have no rows.
type Ticker interface {
	// Starts reports false for a command that must be skipped, since that of another tick is running.
	Starts(*command.Route, *wire.Header) bool
	// Settled is told of each delivery, whether it has started, and whether the command has ended.
	// due is that of any retry.
	Settled(route *command.Route, head *wire.Header, started, ended bool, due time.Time)
}

// Batches is told of each member that has ended, and must not block.
type Batches interface{ MemberEnded(batch string) }

// Task runs beside a consumer, until Closing. It calls begun once it has made its first write.
type Task func(begun func())

// Consumer is the working half of a started bus: its subscriptions and its router.
//
// It never closes the router or cancels its context, since either would cancel
// running methods and lose their acks. It stops the subscriptions, and the
// router ends by itself after the last of them.
type Consumer struct {
	cfg       ConsumerConfig
	runner    *Runner
	transport *transport.Transport
	queues    []*queue

	// tries is the parent of each method's context.
	tries       context.Context
	cancelTries context.CancelFunc
	// subscribed is the context of the subscriptions.
	subscribed  context.Context
	unsubscribe context.CancelFunc
	// broken ends, with a cause, if the backend ends a subscription.
	broken     context.Context
	markBroken context.CancelCauseFunc
	// done closes when the router has ended, or will never start.
	done chan struct{}

	running running
	// suspectRunning is set while a command that was in several crashes runs.
	suspectRunning atomic.Bool

	// abandoned says that the drain left a command's fate unstored.
	abandoned atomic.Bool
}

// NewConsumer returns a consumer of the registered commands' queues. Start must follow.
func NewConsumer(runner *Runner, cfg ConsumerConfig) (*Consumer, error) {
	c := &Consumer{
		cfg:       cfg,
		runner:    runner,
		transport: runner.Transport,
		done:      make(chan struct{}),
		running:   running{set: map[*delivery]wire.Try{}},
	}
	names, err := c.chooseQueues()
	if err != nil {
		return nil, err
	}
	c.tries, c.cancelTries = context.WithCancel(context.Background())
	c.subscribed, c.unsubscribe = context.WithCancel(context.Background())
	c.broken, c.markBroken = context.WithCancelCause(context.Background())
	var withTx []*limiter
	for _, name := range names {
		q := &queue{consumer: c, name: name, topic: wire.Topic(runner.Queue, name), limits: runner.limiter(name)}
		q.out = make(chan *message.Message, q.limits.workers)
		q.arrivals = map[*message.Message]arrival{}
		q.fetching, q.stopFetching = context.WithCancel(cfg.Closing)
		q.settling, q.stopSettling = context.WithCancel(c.tries)
		c.queues = append(c.queues, q)
		if runner.Routes.HasTx(name) {
			withTx = append(withTx, q.limits)
		}
	}
	if pool := c.transport.Records.Driver().MaxTransactions; pool > 0 {
		shareTransactions(pool, withTx, len(withTx) < len(names))
	}
	return c, nil
}

// Queues names those that it consumes.
func (c *Consumer) Queues() (names []string) {
	for _, q := range c.queues {
		names = append(names, q.name)
	}
	return names
}

// Broken ends, with a cause, if the backend ends a subscription.
func (c *Consumer) Broken() context.Context { return c.broken }

// Start calls ready, subscribes, and starts the router and the tasks. ctx bounds only the start.
func (c *Consumer) Start(ctx context.Context, ready func(context.Context) error, tasks []Task) error {
	if err := c.subscribe(ctx, ready); err != nil || len(c.queues) == 0 {
		c.unsubscribe()
		for _, q := range c.queues {
			if q.scheduler != nil {
				q.scheduler.Close()
			}
		}
		close(c.done)
		return err
	}
	// The zero RouterConfig with a timeout is always valid.
	router, _ := message.NewRouter(message.RouterConfig{CloseTimeout: math.MaxInt64}, watermill.NopLogger{})
	for _, q := range c.queues {
		router.AddConsumerHandler(q.topic, q.topic, q, q.handle)
	}
	var running sync.WaitGroup
	if c.transport.Store != nil {
		running.Go(c.followChanges)
	}
	begun := make([]context.Context, len(tasks))
	for i, task := range tasks {
		var begin context.CancelFunc
		begun[i], begin = context.WithCancel(context.Background())
		running.Go(func() {
			defer begin()
			task(begin)
		})
	}
	go func() {
		defer close(c.done)
		defer running.Wait()
		defer c.unsubscribe()
		if err := router.Run(context.Background()); err != nil {
			c.markBroken(fmt.Errorf("async: router: %w", err))
		}
	}()
	select {
	case <-router.Running():
	case <-c.done:
	}
	// A store that is slow delays the tasks, and not the start.
	ctx, cancel := context.WithTimeout(ctx, taskGrace)
	defer cancel()
	for _, task := range begun {
		select {
		case <-task.Done():
		case <-ctx.Done():
		}
	}
	return nil
}

// subscribe opens every queue before any command runs, so that a failed start has run none.
func (c *Consumer) subscribe(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := driver.Either(ctx, c.cfg.Closing)
	defer cancel()
	keep := context.AfterFunc(ctx, c.unsubscribe)
	err := ready(ctx)
	for i := 0; err == nil && i < len(c.queues); i++ {
		err = c.queues[i].open()
	}
	switch {
	case keep():
		return err
	case c.cfg.Closing.Err() != nil:
		return context.Cause(c.cfg.Closing)
	}
	return errors.Join(ctx.Err(), err)
}

var errUnsettled = errors.New("async: close: the backend did not take the last acks, so those commands may run again")

// Drain waits for the consumer to end, after Closing.
func (c *Consumer) Drain() (err error) {
	defer c.cancelTries()
	if driver.Sleep(c.cfg.DrainTimeout, c.done) {
		if names := c.running.names(); len(names) > 0 {
			err = fmt.Errorf("async: close: still running after %v, and cancelled: %s",
				c.cfg.DrainTimeout, strings.Join(names, ", "))
		}
		c.cancelTries()
		// A method that ignores its context keeps its message, and is not waited for.
		if driver.Sleep(cancelGrace, c.done) && len(c.running.names()) == 0 && driver.Sleep(settleGrace, c.done) {
			c.unsubscribe()
			c.abandoned.Store(true)
		}
	}
	if c.abandoned.Load() {
		err = errors.Join(err, errUnsettled)
	}
	return err
}

// Workers returns their number for each of its queues.
func (c *Consumer) Workers() map[string]int {
	workers := map[string]int{}
	for _, q := range c.queues {
		workers[q.name] = q.limits.workers
	}
	return workers
}

// Running lists the commands whose methods have started, or are about to, the oldest first.
func (c *Consumer) Running() []wire.Try { return c.running.list() }

// Limited names the queues whose rates keep it from starting more.
func (c *Consumer) Limited() (names []string) {
	for _, q := range c.queues {
		if q.limits.isAtItsRate() {
			names = append(names, q.name)
		}
	}
	return names
}

package async

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// cancelGrace is how long methods get to return once the drain has cancelled them.
	cancelGrace = time.Second
	// settleGrace is how long the backend then gets to take the last acks.
	settleGrace = 4 * time.Second
	// choreGrace is how long Start waits for the store to have this process's commands and timers.
	choreGrace = 2 * time.Second
)

// consumer is the working half of a started bus: its subscriptions and its router.
//
// It never closes the router or cancels its context, since either would cancel
// running methods and lose their acks. It stops the subscriptions, and the
// router ends by itself after the last of them.
type consumer struct {
	*core
	queues []*queue
	// holdsInPlace keeps the subscriptions through a pause.
	holdsInPlace bool
	// chores are the timers, and the announcing of the routes.
	chores sync.WaitGroup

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

	// suspectRunning is set while a command that was in several crashes runs.
	suspectRunning atomic.Bool

	runningMu sync.Mutex
	running   map[*delivery]struct{}
}

func newConsumer(core *core, queues []*queue) *consumer {
	c := &consumer{core: core, queues: queues, holdsInPlace: core.overGoChannel(), done: make(chan struct{}), running: map[*delivery]struct{}{}}
	c.tries, c.cancelTries = context.WithCancel(context.Background())
	c.subscribed, c.unsubscribe = context.WithCancel(context.Background())
	c.broken, c.markBroken = context.WithCancelCause(context.Background())
	return c
}

func (c *consumer) start(ctx context.Context) error {
	intakes, err := c.subscribe(ctx)
	if err != nil || len(c.queues) == 0 {
		c.unsubscribe()
		close(c.done)
		return err
	}
	// The zero RouterConfig with a timeout is always valid.
	router, _ := message.NewRouter(message.RouterConfig{CloseTimeout: math.MaxInt64}, watermill.NopLogger{})
	for _, in := range intakes {
		router.AddConsumerHandler(in.queue.topic, in.queue.topic, in, func(msg *message.Message) error {
			growStack(0)
			c.handle(in.queue, msg)
			return nil
		})
	}
	begun := c.startChores()
	go func() {
		defer close(c.done)
		defer c.chores.Wait()
		defer c.unsubscribe()
		if err := router.Run(context.Background()); err != nil {
			c.markBroken(fmt.Errorf("async: router: %w", err))
		}
	}()
	select {
	case <-router.Running():
	case <-c.done:
	}
	// A store that is slow delays the chores, and not the start.
	ctx, cancel := context.WithTimeout(ctx, choreGrace)
	defer cancel()
	for _, chore := range begun {
		select {
		case <-chore.Done():
		case <-ctx.Done():
		}
	}
	return nil
}

// growStack enlarges the stack of the router's new goroutine in one step, while
// there is little to copy. Decoding would otherwise do it in several, deep down.
//
//go:noinline
func growStack(i int) byte {
	var frame [5 << 10]byte
	return frame[i]
}

// startChores returns a context for each chore, which ends when that has made its first write.
func (c *consumer) startChores() (begun []context.Context) {
	start := func(chore func(begun func())) {
		ctx, cancel := context.WithCancel(context.Background())
		begun = append(begun, ctx)
		c.chores.Go(func() {
			defer cancel()
			chore(cancel)
		})
	}
	start(func(func()) {
		c.persist(c.closing, "list the commands in the store", func() error { return c.announce(c.closing) })
	})
	list := c.registered()
	for _, name := range list.timers() {
		if t := (timer{c.core, name, list[name]}); c.consumes(t.Queue) && !c.driver.Stepped {
			start(func(begun func()) { t.run(c.closing, begun) })
		}
	}
	return begun
}

func (c *consumer) consumes(name string) bool {
	return slices.ContainsFunc(c.queues, func(q *queue) bool { return q.name == name })
}

// subscribe opens every queue before any command runs, so that a failed start has run none.
func (c *consumer) subscribe(ctx context.Context) (intakes []*intake, err error) {
	ctx, cancel := driver.Either(ctx, c.closing)
	defer cancel()
	keep := context.AfterFunc(ctx, c.unsubscribe)
	state := c.awaitControls(ctx)
	c.namesChecked.Do(func() {})
	err = c.checkConfiguredNames(&state.value)
	for i := 0; err == nil && i < len(c.queues); i++ {
		in := &intake{consumer: c, queue: c.queues[i]}
		intakes = append(intakes, in)
		if state.paused(in.queue.name) {
			c.cfg.Logger.Warn("async: the queue is paused", "queue", in.queue.topic)
			if !c.holdsInPlace {
				continue
			}
		}
		in.first, err = in.open()
	}
	switch {
	case keep():
		return intakes, err
	case c.closing.Err() != nil:
		return nil, ErrClosed
	}
	return nil, errors.Join(ctx.Err(), err)
}

// begin counts d as running, unless the bus is closing.
func (c *consumer) begin(d *delivery) bool {
	c.runningMu.Lock()
	defer c.runningMu.Unlock()
	if c.closing.Err() != nil {
		return false
	}
	c.running[d] = struct{}{}
	return true
}

func (c *consumer) end(d *delivery) {
	c.runningMu.Lock()
	defer c.runningMu.Unlock()
	delete(c.running, d)
}

func (c *consumer) runningNames() []string {
	c.runningMu.Lock()
	defer c.runningMu.Unlock()
	var names []string
	for d := range c.running {
		names = append(names, fmt.Sprintf("%s (%q)", d.route.spec.Name, d.msg.UUID))
	}
	slices.Sort(names)
	return names
}

// drain waits for the consumer to end, after the bus began to close.
func (c *consumer) drain() error {
	defer c.cancelTries()
	if !driver.Sleep(c.cfg.DrainTimeout, c.done) {
		return nil
	}
	var err error
	if names := c.runningNames(); len(names) > 0 {
		err = fmt.Errorf("async: close: still running after %v, and cancelled: %s", c.cfg.DrainTimeout, strings.Join(names, ", "))
	}
	c.cancelTries()
	// A method that ignores its context keeps its message, and is not waited for.
	if !driver.Sleep(cancelGrace, c.done) || len(c.runningNames()) > 0 || !driver.Sleep(settleGrace, c.done) {
		return err
	}
	c.unsubscribe()
	return errors.Join(err, errors.New("async: close: the backend did not take the last acks, so those commands may run again"))
}

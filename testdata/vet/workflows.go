package app

import (
	"context"
	crypto "crypto/rand"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"app/base"

	"github.com/asyncgen/asyncgen/runtime/async"
)

type Checkout interface {
	//async:command workflow
	Place(ctx context.Context, order string) error
}

type Log interface {
	//async:command
	Write(line string) error
}

var everywhere = context.Background()

type checkout struct {
	bus    *async.Bus
	mailer base.Mailer
	log    Log
}

func (c *checkout) Place(ctx context.Context, order string) error {
	began := time.Now()                      // want: time.Now in the workflow Place reads the clock
	defer func() { _ = time.Since(began) }() // want: reads the clock
	_ = began.Add(time.Hour).After(began)
	_ = rand.IntN(6)  // want: draws a random value
	_ = crypto.Text() // want: draws a random value
	_ = rand.New(rand.NewPCG(1, 2)).IntN(6)
	go c.pause()                      // want: starts a goroutine
	new(sync.WaitGroup).Go(func() {}) // want: starts a goroutine

	now := func(context.Context) (time.Time, error) { return time.Now(), nil }
	_, _ = async.Step(ctx, "variable", now)
	_, _ = async.Step(ctx, "method", c.draw)
	_, _ = async.Step(ctx, "literal", func(context.Context) (int, error) {
		time.Sleep(time.Second)
		return rand.Int(), c.mailer.Send(context.Background(), "")
	})
	_ = retrying(ctx, func(context.Context) (int, error) { return rand.Int(), nil })

	_, err := c.mailer.Count(context.TODO()) // want: Count with context.TODO() in the workflow Place is not remembered
	_, batchErr := c.bus.Batch(ctx, base.MailerSendCommand{}, func(ctx context.Context) error {
		return c.mailer.Send(ctx, time.Now().String()) // want: reads the clock
	})
	return errors.Join(err, batchErr, c.helper(ctx),
		c.mailer.Send(context.WithoutCancel(ctx), order),
		c.mailer.Send(everywhere, order),                    // want: Send with everywhere
		c.log.Write(order),                                  // want: takes no context
		async.Sleep(context.Background(), "nap", time.Hour), // want: Sleep with context.Background()
	)
}

func (c *checkout) helper(ctx context.Context) error {
	<-time.After(time.Second)                                           // want: call async.Sleep
	_, err := base.NewMailerProducer(c.bus).Count(context.Background()) // want: is not remembered
	return errors.Join(err, c.helper(ctx))
}

func (*checkout) pause() { time.Sleep(time.Second) }

func (*checkout) draw(context.Context) (int, error) { return rand.Int(), nil }

func retrying[T any](ctx context.Context, fn func(context.Context) (T, error)) error {
	_, err := async.Step(ctx, "one", fn)
	_, other := async.Step(ctx, "many", func(context.Context) ([]T, error) { return nil, nil })
	return errors.Join(err, other)
}

// timed may be on the caller's side.
type timed struct{ next Checkout }

func (t timed) Place(ctx context.Context, order string) error {
	defer time.Since(time.Now()).Seconds()
	return t.next.Place(ctx, order)
}

type Reports struct{}

//async:command workflow
func (Reports) Close(ctx context.Context) error {
	time.Sleep(time.Second)                                                                          // want: in the workflow Close
	_, _ = async.Step(ctx, "hidden", func(context.Context) (secret, error) { return secret{}, nil }) // want: result.key
	_, _ = async.Step(ctx, "any", func(context.Context) (any, error) { return 1, nil })              // want: the step's result
	_, err := async.Step(ctx, "nothing", func(context.Context) (struct{}, error) { return struct{}{}, nil })
	return err
}

type secret struct {
	Name string
	key  string
}

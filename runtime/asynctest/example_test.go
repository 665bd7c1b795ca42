package asynctest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/example/shop"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

// example stands in for the *testing.T that an example does not have.
type example struct {
	testing.TB
	end func()
}

func (*example) Helper()              {}
func (*example) Output() io.Writer    { return io.Discard }
func (e *example) Cleanup(end func()) { e.end = end }

func ExampleQueue_Advance() {
	ctx, t := context.Background(), new(example)
	q := asynctest.New(t, async.Config{})
	defer t.end()
	shop.Check(errors.Join(shop.RegisterMailer(q.Bus, shop.Printer),
		q.Bus.Schedule(ctx, "digest", async.TimerConfig{Cron: "@daily"},
			shop.MailerSendCommand{To: "daily@example.com"}),
		async.Send(ctx, q.Bus, shop.MailerSendCommand{To: "late@example.com"}, async.After(72*time.Hour))))

	shop.Check(q.Advance(ctx, 48*time.Hour))
	// Output:
	// mailed daily@example.com
	// mailed daily@example.com
}

func ExampleQueue_Step() {
	ctx, t := context.Background(), new(example)
	q := asynctest.New(t, async.Config{})
	defer t.end()
	mailer := shop.NewMailerProducer(q.Bus)
	shop.Check(errors.Join(
		shop.RegisterMailer(q.Bus, shop.Printer),
		mailer.Send(ctx, "a@example.com"),
		mailer.Send(ctx, "b@example.com"),
	))

	fmt.Println(q.Step(ctx))
	fmt.Println(q.Bus.Backlog().Count(ctx, async.BacklogQuery{}))
	// Output:
	// mailed a@example.com
	// true <nil>
	// 1 <nil>
}

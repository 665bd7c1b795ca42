// Command hello queues one call in memory, and runs it.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

//go:generate go tool asyncgen

// Mailer sends mail.
type Mailer interface {
	//async:command attempts=5 timeout=30s
	Send(ctx context.Context, to, subject string) error
}

type printer struct{ done func() }

func (p printer) Send(_ context.Context, to, subject string) error {
	fmt.Printf("mailed %q to %s\n", subject, to)
	p.done()
	return nil
}

func main() {
	ctx, done := context.WithCancel(context.Background())
	bus, err := async.New(memory.New(), async.Config{Queue: "hello"})
	check(err)

	var mailer Mailer = NewMailerProducer(bus) // the caller
	check(mailer.Send(ctx, "a@example.com", "Welcome"))
	fmt.Println("queued")

	check(RegisterMailer(bus, printer{done})) // the worker, usually another process
	check(bus.Run(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

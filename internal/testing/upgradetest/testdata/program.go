// This program is built inside each earlier release, together with the file that is named for that.
//
//	program fill URL JOURNAL   leaves a command in each state, and ends as if it were killed
//	program keep URL JOURNAL   sends and runs numbered commands until it is killed
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"reflect"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
)

const lease = 2 * time.Second

var (
	ctx     = context.Background()
	quiet   = slog.New(slog.DiscardHandler)
	journal *os.File
	started = make(chan int, 1000)
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func of[T any](value T, err error) T {
	must(err)
	return value
}

func note(what string, value any) { of(fmt.Fprintln(journal, what, value)) }

func main() {
	journal = of(os.OpenFile(os.Args[3], os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o600))
	backend := of(backends.Open(ctx, os.Args[2], append(options(), backends.WithLogger(quiet))...))
	bus := of(async.New(backend, async.Config{Queue: "shop", Workers: stuck, Logger: quiet}))
	if os.Args[1] == "keep" {
		keep(bus)
	}
	fill(bus, backend.(async.Store))
}

func keep(bus *async.Bus) {
	must(register(bus, func(_ context.Context, n int) error {
		note("ran", n)
		time.Sleep(5 * time.Millisecond)
		return nil
	}))
	must(bus.Start(ctx))
	for n := 0; ; n++ {
		if sendNext(bus, n) == nil {
			note("accepted", n)
		} else {
			note("refused", n)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// job does what the number says. The test has a list of them.
func job(_ context.Context, n int) error {
	started <- n
	switch n {
	case 2:
		return async.RetryAfter(errors.New("busy"), time.Hour)
	case 5, 20:
		return async.Permanent(errors.New("out of paper"))
	case 3, 23, 24, 34:
		select {}
	}
	return nil
}

func await(holds func() bool) {
	for !holds() {
		time.Sleep(10 * time.Millisecond)
	}
}

// run sends a command, and waits until that has started.
func run(cmd async.Command[struct{}]) {
	must(async.Send(ctx, bus, cmd))
	<-started
}

var bus *async.Bus

func fill(own *async.Bus, store async.Store) {
	bus = own
	must(errors.Join(
		register(bus, job),
		testjobs.RegisterAtomic(bus, testjobs.Func(job)),
		testjobs.RegisterClock(bus, testjobs.Func(func(context.Context, int) error { return nil })),
		bus.Start(ctx),
		bus.PauseQueue(ctx, "heavy"),
		bus.StopTimer(ctx, "tick"),
	))
	retrying := of(async.Submit(ctx, bus, testjobs.JobsDoCommand{N: 2}))
	<-started
	await(func() bool { return of(retrying.Status(ctx)).State == async.StateRetrying })
	dead := of(async.Submit(ctx, bus, testjobs.JobsDoCommand{N: 5}))
	<-started
	_, _ = dead.Wait(ctx)
	answered := of(async.Submit(ctx, bus, testjobs.AtomicAskCommand{N: 6}))
	<-started
	of(answered.Wait(ctx))
	note("retrying", retrying.ID())
	note("dead", dead.ID())
	note("answered", answered.ID())
	sendBefore()

	// From here on every worker is stuck.
	run(testjobs.JobsDoCommand{N: 3})
	sendStuck()
	must(errors.Join(
		async.Send(ctx, bus, testjobs.JobsDoCommand{N: 1}),
		async.Send(ctx, bus, testjobs.JobsDoCommand{N: 4}, async.After(time.Hour)),
		async.Send(ctx, bus, testjobs.JobsHeavyCommand{N: 9}),
	))
	note("waiting", of(async.Submit(ctx, bus, testjobs.JobsAskCommand{N: 7}, async.Dedupe("order"))).ID())
	sendAfter()

	far := of(async.New(async.FromWatermill(down{}, down{}), async.Config{Queue: "far", Store: store, Logger: quiet}))
	db := reflect.ValueOf(store).MethodByName("DB").Call(nil)[0].Interface().(interface {
		InTx(context.Context, func(context.Context) error) error
	})
	must(db.InTx(ctx, func(ctx context.Context) error { return async.Send(ctx, far, testjobs.JobsDoCommand{N: 10}) }))
}

// down is a broker that takes nothing.
type down struct{ message.Subscriber }

func (down) Publish(string, ...*message.Message) error { return errors.New("the broker is down") }
func (down) Close() error                              { return nil }

// Command app calls a shop, or serves one. Each side prints a line per call, with its arguments.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"
	"time"

	"app/shop"

	"github.com/asyncgen/asyncgen/runtime/amqp"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

var _, _ = amqp.Open, memory.New

type printer string

func (p printer) print(args ...any) error {
	line, err := json.Marshal(args)
	fmt.Printf("%s %s\n", p, line)
	return err
}

func (p printer) Name() string { return string(p) }

func (p printer) Place(_ context.Context, order shop.Order) error { return p.print("Place", order) }

func (p printer) Restock(_ context.Context, id int, counts map[string]uint16, lines []*shop.Line) error {
	return p.print("Restock", id, counts, lines)
}

func (p printer) Remind(id int, at time.Time, every *time.Duration) error {
	return p.print("Remind", id, at, every)
}

func (p printer) Tag(_ context.Context, id int, tags ...string) error {
	return p.print("Tag", id, tags)
}

// call is a caller, which does not know what it calls.
func call(ctx context.Context, s shop.Shop, id int) error {
	at := time.Unix(int64(id)*1e5, int64(id)).In(time.FixedZone("", id%12*3600))
	line := shop.Line{SKU: fmt.Sprint("größe <", id, ">"), Cents: 1<<53 + int64(id)}
	switch id % 4 {
	case 0:
		return s.Place(ctx, shop.Order{ID: id, Lines: []shop.Line{line, {}}, Placed: at, Coupon: []*string{nil, new("")}[id/4%2]})
	case 1:
		return s.Restock(ctx, id, map[string]uint16{"a": uint16(id), "": 0}, []*shop.Line{&line, nil})
	case 2:
		return s.Remind(id, at, new(time.Duration(id)))
	}
	return s.Tag(ctx, id, [][]string{nil, {}, {"a"}, {"a", "b"}}[id/4%4]...)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	backend, err := amqp.Open(ctx, os.Getenv("URL"))
	check(err)
	defer backend.Close()
	bus, err := async.New(backend, async.Config{Queue: "shop"})
	check(err)

	role := os.Args[1]
	if role != "caller" {
		check(shop.RegisterShop(bus, printer("got")))
		check(bus.Start(ctx))
		fmt.Println("ready")
	}
	if role != "worker" {
		producer := shop.NewShopProducer(bus, printer("direct"))
		var callers sync.WaitGroup
		for first := range 20 {
			callers.Go(func() {
				for id := first; id < 10000; id += 20 {
					check(call(ctx, printer("sent"), id))
					check(call(ctx, producer, id))
				}
			})
		}
		callers.Wait()
	}
	if role != "caller" {
		<-ctx.Done()
	}
	check(bus.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

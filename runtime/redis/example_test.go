package redis_test

import (
	"context"
	"errors"
	"log"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/redis"
)

func newBus(ctx context.Context, store async.Store) (*async.Bus, async.Backend, error) {
	backend, err := redis.Open(ctx, "redis://:password@host:6379/0")
	if err != nil {
		return nil, nil, err
	}
	bus, err := async.New(backend, async.Config{Queue: "shop", Store: store})
	return bus, backend, err
}

func ExampleOpen() {
	bus, backend, err := newBus(context.Background(), nil)
	if err != nil {
		log.Fatal(err)
	}
	// The bus closes first, so that its running commands are acknowledged.
	if err := errors.Join(bus.Close(), backend.Close()); err != nil {
		log.Fatal(err)
	}
}

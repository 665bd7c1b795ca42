package async_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asyncflow"
)

// marked is a command whose mark a test chooses, as if from another package.
type marked[M interface{ spec() async.Spec[struct{}] }] struct{}

func (marked[M]) AsyncSpec() async.Spec[struct{}] { return (*new(M)).spec() }

type (
	otherLimit struct{}
	otherKey   struct{}
	otherQueue struct{}
)

func (otherLimit) spec() async.Spec[struct{}] {
	return async.Spec[struct{}]{
		Name: "x",
		Flow: &asyncflow.Spec{Group: "pair", Limit: 3, LimitKey: asyncflow.Key{Path: "k", Type: "string"}},
	}
}

func (otherKey) spec() async.Spec[struct{}] {
	return async.Spec[struct{}]{
		Name:    "x",
		Service: "testjobs.Flow",
		Flow:    &asyncflow.Spec{Order: true, OrderKey: asyncflow.Key{Path: "k", Type: "int"}},
	}
}

func (otherQueue) spec() async.Spec[struct{}] {
	return async.Spec[struct{}]{
		Name:    "x",
		Queue:   "slow",
		Service: "testjobs.Flow",
		Flow:    &asyncflow.Spec{Order: true, OrderKey: asyncflow.Key{Path: "k", Type: "string"}},
	}
}

func registerMarked[M interface{ spec() async.Spec[struct{}] }](bus *async.Bus) error {
	return async.Register(bus, 1, async.Handle(func(context.Context, marked[M]) error { return nil }))
}

func TestWhatFlowControlRefuses(t *testing.T) {
	inMemory(t, func(r *rig) {
		ctx, bus := r.Context(), r.Bus(async.Config{})
		r.Must(testjobs.RegisterFlow(bus, lasting(0)))
		expectError(r, registerMarked[otherLimit](bus),
			"are in the group pair, but their limit=, rate= or burst= differ")
		expectError(r, registerMarked[otherKey](bus),
			"share their sequences, but have a key of type string and a key of type int")
		expectError(r, registerMarked[otherQueue](bus), "share their sequences, but have the queues main and slow")

		expectError(r, async.Send(ctx, bus, testjobs.FlowDebouncedCommand{}, async.After(time.Second)),
			"cannot be sent with After or At")
		expectError(r, async.Send(ctx, bus, testjobs.FlowHighCommand{}, async.Priority(7)), "not one of PriorityHigh")
		_, err := async.Call(ctx, bus, testjobs.FlowNewestCommand{})
		expectError(r, err, "a call that waits cannot be unique or debounced")
		_, err = async.Withdraw(ctx, bus, testjobs.FlowOrderedCommand{})
		expectError(r, err, "async: withdraw ordered: its mark has neither unique nor debounce=")
		_, err = bus.Backlog().List(ctx, async.BacklogQuery{Key: "a"})
		expectError(r, err, "it needs a Command")

		for name, test := range map[string]struct {
			limits async.LimitConfig
			want   string
		}{
			"limited": {async.LimitConfig{Limit: 1}, "whose numbers are those of its group; name pair instead"},
			"rated":   {async.LimitConfig{Limit: 1}, "the mark of rated has no limit= to change"},
			"pair":    {async.LimitConfig{Burst: 1}, "has no rate= to change"},
			"piar":    {async.LimitConfig{Limit: 1}, "did you mean pair?"},
			"both":    {async.LimitConfig{Rate: -1}, "negative or out of bounds"},
		} {
			bus, err := async.New(r.Open(r), async.Config{
				Queue:  "other",
				Limits: map[string]async.LimitConfig{name: test.limits},
			})
			if err == nil {
				err = errors.Join(testjobs.RegisterFlow(bus, lasting(0)), bus.Start(ctx), bus.Close())
			}
			expectError(r, err, test.want)
		}
	})
	onGoChannel(t, func(r *rig) {
		bus := r.Bus(async.Config{})
		expectError(r, testjobs.RegisterFlow(bus, lasting(0)), "needs a store")
		expectError(r, async.Send(r.Context(), bus, testjobs.FlowOrderedCommand{}), "needs a store")
		expectError(r, async.Send(r.Context(), bus, testjobs.JobsDoCommand{}, async.Priority(async.PriorityLow)),
			"needs a store")
		r.Must(async.Send(r.Context(), bus, testjobs.JobsDoCommand{}, async.Priority(async.PriorityNormal)))
	})
}

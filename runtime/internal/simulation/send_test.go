package simulation

import (
	"context"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// kind is a way to send a command.
type kind struct {
	traits traits
	send   func() error
}

func (w *world) submit(ctx context.Context, bus *async.Bus, c *command, cmd async.Command[struct{}]) func() error {
	return func() error {
		ticket, err := async.Submit(ctx, bus, cmd)
		w.mu.Lock()
		defer w.mu.Unlock()
		c.ticket = ticket
		return err
	}
}

func call[R any](bus *async.Bus, cmd async.Command[R]) func() error {
	return func() error {
		_, err := async.Call(context.Background(), bus, cmd)
		return err
	}
}

// scripted returns a new command, with a random script.
func (w *world) scripted() *command {
	c := w.model.add()
	for range 3 {
		c.script = append(c.script, behaviour(w.random.IntN(int(behaviours))))
	}
	return c
}

// send makes a call of a random kind.
func (w *world) send() {
	bus, c := w.anyBus(), w.scripted()
	ctx, delayed := context.Background(), w.oneIn(4)
	if delayed {
		ctx = async.With(ctx, async.After(time.Duration(w.random.Int64N(int64(time.Minute)))))
	}
	kinds := []kind{
		{traits{attempts: 3}, func() error { return async.Send(ctx, bus, testjobs.JobsThriceCommand{N: c.n}) }},
		{traits{attempts: 1, waits: true}, call(bus, testjobs.JobsAskCommand{N: c.n})},
		{traits{attempts: 3, tracked: true}, w.submit(ctx, bus, c, testjobs.JobsThriceCommand{N: c.n})},
		{traits{attempts: 3, tx: true}, func() error { return async.Send(ctx, bus, testjobs.AtomicDoCommand{N: c.n}) }},
		{traits{attempts: 3, tx: true, tracked: true}, w.submit(ctx, bus, c, testjobs.AtomicDoCommand{N: c.n})},
		{traits{attempts: 1, tx: true, waits: true}, call(bus, testjobs.AtomicAskCommand{N: c.n})},
	}
	isPlain := w.oneIn(6)
	switch {
	case w.wiring == brokerOnly:
		kinds = kinds[:2]
	case w.givesCustomer(c):
		kinds = w.personalKinds(ctx, bus, c, delayed)
	case w.controlled && !isPlain:
		kinds = w.flowKinds(ctx, bus, c, delayed)
	}
	kind := pick(w, kinds)
	c.traits = kind.traits
	c.began = time.Now()
	w.log("send #%d %+v, script %v %s", c.n, c.traits, c.script, c.customer)
	w.calling(func() func() {
		err := kind.send()
		return func() { c.callReturned(err) }
	})
}

// flowKinds returns the calls under flow control that a command may be.
func (w *world) flowKinds(ctx context.Context, bus *async.Bus, c *command, delayed bool) []kind {
	key := fmt.Sprint(w.random.IntN(2))
	ctx = async.With(ctx, async.Priority(async.PriorityLevel(min(w.random.IntN(6), 2)-1)))
	isNormal := w.oneIn(2)
	if isNormal {
		ctx = async.With(ctx, async.Priority(async.PriorityNormal))
	}
	send := func(t traits, f flowTraits, cmd async.Command[struct{}]) kind {
		t.attempts, t.flowTraits = 3, f
		t.delayed = delayed
		if t.tracked {
			return kind{t, w.submit(ctx, bus, c, cmd)}
		}
		return kind{t, func() error { return async.Send(ctx, bus, cmd) }}
	}
	ordered := flowTraits{sequence: key}
	return []kind{
		send(traits{}, ordered, testjobs.FlowOrderedCommand{Key: key, N: c.n}),
		send(traits{tracked: true}, ordered, testjobs.FlowOrderedCommand{Key: key, N: c.n}),
		send(traits{tx: true}, ordered, testjobs.FlowOrderedTxCommand{Key: key, N: c.n}),
		send(traits{}, flowTraits{sequence: key, skips: true}, testjobs.FlowSkippingCommand{Key: key, N: c.n}),
		{
			traits{attempts: 1, waits: true, flowTraits: ordered},
			call(bus, testjobs.FlowOrderedAskCommand{Key: key, N: c.n}),
		},
		send(traits{}, flowTraits{limited: "0"}, testjobs.FlowLimitedCommand{Key: "0", N: c.n}),
		send(traits{}, flowTraits{limited: key}, testjobs.FlowLimitedCommand{Key: key, N: c.n}),
		send(traits{}, flowTraits{sequence: limitedGroup, limited: "0"},
			testjobs.FlowOrderedLimitedCommand{Key: "0", N: c.n}),
		send(traits{}, flowTraits{both: "0"}, testjobs.FlowBothCommand{Key: "0", N: c.n}),
		send(traits{}, flowTraits{both: key}, testjobs.FlowBothCommand{Key: key, N: c.n}),
		send(traits{}, flowTraits{unique: "0"}, testjobs.FlowNewestCommand{Key: "0", N: c.n}),
		send(traits{}, flowTraits{unique: key}, testjobs.FlowNewestCommand{Key: key, N: c.n}),
	}
}

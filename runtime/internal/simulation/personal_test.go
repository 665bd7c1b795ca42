package simulation

import (
	"context"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asyncflow"
)

// This file has the commands that can be erased.

// personal is the command C with two indexes and a secret. It shares the sequences and the limit of C.
// If R is a string, it is for a call that waits.
type personal[R any, C async.Command[struct{}]] struct {
	Inner    C      `json:"inner"`
	Customer string `json:"customer"`
	Invoice  string `json:"invoice"`
	Secret   string `json:"secret"`
}

func (p personal[R, C]) AsyncSpec() async.Spec[R] {
	spec := async.Spec[R](p.Inner.AsyncSpec())
	spec.Name = "personal." + spec.Name
	spec.Indexes = []asyncflow.Index{{Name: "customer", Pointer: "/customer"}, {Name: "invoice", Pointer: "/invoice"}}
	if _, waits := any(new(R)).(*string); waits {
		spec.Name += ".ask"
		spec.Attempts = 0
	}
	return spec
}

func (p personal[R, C]) AsyncKeys() (asyncflow.Keys, error) {
	if keyed, ok := any(p.Inner).(interface {
		AsyncKeys() (asyncflow.Keys, error)
	}); ok {
		return keyed.AsyncKeys()
	}
	return asyncflow.Keys{}, nil
}

func (p personal[R, C]) AsyncIndexes() []asyncflow.Part {
	return []asyncflow.Part{asyncflow.String(p.Customer), asyncflow.String(p.Invoice)}
}

// marker is a text that only one part of one command has, such as its result. The rules look for it in the store.
func marker(part string, n int) string { return fmt.Sprintf("%s_of_%d_", part, n) }

func personalOf[R any, C async.Command[struct{}]](c *command, inner C) personal[R, C] {
	return personal[R, C]{inner, c.customer, marker("invoice", c.n), marker("secret", c.n)}
}

func registerPersonal[R any, C async.Command[struct{}]](p *process) error {
	number := func(cmd personal[R, C]) (n int) {
		_, _ = fmt.Sscanf(cmd.Secret, "secret_of_%d", &n)
		return n
	}
	route := async.HandleResult(func(ctx context.Context, cmd personal[R, C]) (result R, err error) {
		if text, ok := any(&result).(*string); ok {
			*text = marker("result", number(cmd))
		}
		return result, p.method(ctx, number(cmd))
	})
	return errors.Join(async.Register(p.bus, p, route), onOutcome(p, number))
}

func registerAllPersonal(p *process) error {
	err := errors.Join(
		registerPersonal[struct{}, testjobs.JobsThriceCommand](p),
		registerPersonal[string, testjobs.JobsThriceCommand](p),
		registerPersonal[struct{}, testjobs.AtomicDoCommand](p),
		registerPersonal[string, testjobs.AtomicDoCommand](p))
	if !p.world.controlled {
		return err
	}
	return errors.Join(err,
		registerPersonal[struct{}, testjobs.FlowOrderedCommand](p),
		registerPersonal[struct{}, testjobs.FlowOrderedTxCommand](p),
		registerPersonal[struct{}, testjobs.FlowLimitedCommand](p))
}

// givesCustomer gives one to half of the commands, if the scenario erases, and reports whether c is such a one.
func (w *world) givesCustomer(c *command) bool {
	if w.erases && w.oneIn(2) {
		c.customer = fmt.Sprint("customer", w.model.erasures+w.random.IntN(2))
	}
	return c.customer != ""
}

// perhapsPersonal returns a command for a batch, or half of the time its personal form.
func perhapsPersonal[C async.Command[struct{}]](w *world, c *command, cmd C) async.Command[struct{}] {
	if w.givesCustomer(c) {
		return personalOf[struct{}](c, cmd)
	}
	return cmd
}

// personalKinds returns the calls that a command with a customer may be.
func (w *world) personalKinds(ctx context.Context, bus *async.Bus, c *command, delayed bool) []kind {
	send := func(t traits, cmd async.Command[struct{}]) kind {
		t.attempts = 3
		t.delayed = delayed
		if t.tracked {
			return kind{t, w.submit(ctx, bus, c, cmd)}
		}
		return kind{t, func() error { return async.Send(ctx, bus, cmd) }}
	}
	plain, tx := testjobs.JobsThriceCommand{N: c.n}, testjobs.AtomicDoCommand{N: c.n}
	kinds := []kind{
		send(traits{}, personalOf[struct{}](c, plain)),
		send(traits{tracked: true}, personalOf[struct{}](c, plain)),
		send(traits{tx: true}, personalOf[struct{}](c, tx)),
		send(traits{tx: true, tracked: true}, personalOf[struct{}](c, tx)),
		{traits{attempts: 1, waits: true}, call(bus, personalOf[string](c, plain))},
		{traits{attempts: 1, waits: true, tx: true}, call(bus, personalOf[string](c, tx))},
	}
	if !w.controlled {
		return kinds
	}
	key := fmt.Sprint(w.random.IntN(2))
	ordered := send(traits{flowTraits: flowTraits{sequence: key}},
		personalOf[struct{}](c, testjobs.FlowOrderedCommand{Key: key, N: c.n}))
	return append(kinds, ordered, ordered, ordered,
		send(traits{tx: true, flowTraits: flowTraits{sequence: key}},
			personalOf[struct{}](c, testjobs.FlowOrderedTxCommand{Key: key, N: c.n})),
		send(traits{flowTraits: flowTraits{limited: key}},
			personalOf[struct{}](c, testjobs.FlowLimitedCommand{Key: key, N: c.n})))
}

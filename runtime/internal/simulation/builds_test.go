package simulation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// This file has the two builds of the workflow, and the methods that it calls.

func registerWorkflows(p *process) error {
	return errors.Join(testjobs.RegisterEvents(p.bus), testjobs.RegisterTasks(p.bus, testjobs.Script(p.task)),
		testjobs.RegisterPlans(p.bus, testjobs.Script(p.plan)))
}

// beginFor returns the workflow that has a key, and notes that a method has begun.
func (p *process) beginFor(ctx context.Context, key string) *workflow {
	p.markStarted(ctx)
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	return p.world.model.workflowWith(key)
}

// plan is the workflow. The new build has a step more and a step less, and has renamed a command.
func (p *process) plan(ctx context.Context, key string, _ int) error {
	f, tasks := p.beginFor(ctx, key), testjobs.NewTasksProducer(p.bus)
	notify, own := tasks.Notify, "added"
	if p.isOld {
		own = "removed"
		notify = func(ctx context.Context, key string, n int) error {
			return async.Send(ctx, p.bus, backendtest.EarlierNotify{Key: key, N: n})
		}
	}
	// A step that was added is passed over once the workflow has been cancelled.
	if err := p.look(ctx, f, own); err != nil && !errors.Is(err, async.ErrCancelled) {
		return err
	}
	err := p.look(ctx, f, "look")
	if err == nil {
		err = notify(ctx, key, greeting)
		p.tell(f, "greeting", nil, err)
	}
	if err != nil {
		return err
	}
	charge, err := tasks.Charge(ctx, key, 1)
	p.goOn(f)
	p.tell(f, "charge", charge, err)
	if err != nil {
		return err
	}
	packed, err := async.Await[testjobs.EventsPackedCommand](ctx, f.signalKey, f.timeout)
	p.tell(f, "await", packed.Parcel, err)
	if err == nil {
		err = notify(ctx, key, notice)
		p.tell(f, "notice", nil, err)
	}
	if err == nil {
		return nil
	}
	refundErr := tasks.Refund(context.WithoutCancel(ctx), key, charge)
	p.goOn(f)
	p.tell(f, "refund", nil, refundErr)
	return errors.Join(testjobs.ErrDeclined, refundErr)
}

// goOn follows a call, since one commit may answer several workflows.
func (p *process) goOn(f *workflow) { p.wait(context.Background(), busCode, "go on with "+f.key) }

// look is a step whose function never returns the same twice.
func (p *process) look(ctx context.Context, f *workflow, name string) error {
	at, err := async.Step(ctx, name, func(ctx context.Context) (int64, error) {
		defer p.occupy(ctx)()
		p.wait(context.Background(), methodBody, fmt.Sprintf("step %s of %s, %s", name, f.key, tryIn(ctx)))
		return time.Now().UnixNano(), nil
	})
	p.tell(f, name, at, err)
	return err
}

func (p *process) task(ctx context.Context, key string, n int) error {
	defer p.occupy(ctx)()
	f := p.beginFor(ctx, key)
	info, _ := async.InfoFrom(ctx)
	if p.wait(context.Background(), methodBody, fmt.Sprintf("task of %s, %s", key, tryIn(ctx))) == refused {
		return errKilled
	}
	p.world.mu.Lock()
	f.ran[commandOf(info.Command, n)] = true
	p.world.mu.Unlock()
	switch info.Command {
	case "refund":
		return testjobs.NewTasksProducer(p.bus).Notify(ctx, key, refundWrite)
	case "charge":
		return map[behaviour]error{
			fails:   errors.New("the bank is down"),
			givesUp: async.Permanent(errors.New("the bank has gone")),
			rejects: testjobs.ErrDeclined,
		}[f.script[info.Attempt-1]]
	}
	return nil
}

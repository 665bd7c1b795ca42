package backendtest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// These rules are about which process has which command, and when.

func aMethodThatWaitsForATicketLendsItsWorker(r *Rig) {
	const workers = 4
	bus, done := r.Bus(async.Config{Workers: workers}), make(chan error, workers)
	r.Must(async.SendAll(r.Context(), bus, Jobs(0, workers)))
	r.Must(testjobs.RegisterJobs(bus, testjobs.Func(func(ctx context.Context, n int) error {
		if n < 0 {
			return nil
		}
		ticket, err := async.Submit(ctx, bus, testjobs.JobsDoCommand{N: -1})
		if err == nil {
			_, err = ticket.Wait(ctx)
		}
		done <- err
		return nil
	})))
	r.Must(bus.Start(r.Context()))
	for range workers {
		r.Must(Receive(r, done))
	}
}

func aBusyProcessKeepsNothingFromAnIdleOne(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("a0", "b0")
	r.FlowWorker(async.Config{Workers: 2}, starts.Run)
	bus, jobs := r.FlowProducer()
	r.Must(errors.Join(jobs.Ordered(ctx, "a", 0), jobs.Ordered(ctx, "b", 0)))
	starts.Expect("a0 b0")
	for n := range 3 {
		_, err := async.Submit(ctx, bus, testjobs.JobsDoCommand{N: n})
		r.Must(err)
	}
	// The first process would fetch ahead in this time.
	time.Sleep(100 * time.Millisecond)
	r.FlowWorker(async.Config{}, starts.Run)
	starts.Expect("plain0 plain1 plain2")
}

func anInterruptedCommandKeepsItsPlace(r *Rig) {
	ctx, starts := r.Context(), r.NewStarts("plain0")
	bus := r.Bus(async.Config{})
	var tickets []*async.Ticket[struct{}]
	for n := range 3 {
		ticket, err := async.Submit(ctx, bus, testjobs.JobsDoCommand{N: n})
		r.Must(err)
		tickets = append(tickets, ticket)
	}
	first := r.FlowWorker(async.Config{Workers: 1, DrainTimeout: time.Millisecond}, starts.Run)
	starts.Expect("plain0")
	if first.Close() == nil {
		r.Error("the drain has not interrupted it")
	}
	r.Eventually("it is given back", func() bool { return len(r.Backlog(bus, query{State: async.StateQueued})) == 3 })
	if status, err := tickets[0].Status(ctx); status.State != async.StateQueued || status.Attempts != 0 || err != nil {
		r.Errorf("its ticket says %+v, %v", status, err)
	}
	r.FlowWorker(async.Config{Workers: 1}, starts.Run)
	starts.Expect("plain0", "plain1", "plain2")
}

// On a database, quick methods have a process fetch ahead, and pass over the commands that have flow control.
func whatWasFetchedAheadIsGivenBack(r *Rig) {
	const workers, quick, commands, orderedEvery = 4, 600, 800, 100
	ctx, ran, stuck := r.Context(), make(chan int, 2*commands), make(chan struct{}, commands)
	bus, _ := r.FlowProducer()
	var cmds []async.Command[struct{}]
	for n := range commands {
		cmds = append(cmds, testjobs.JobsDoCommand{N: n})
		if n < quick && n%orderedEvery == orderedEvery-1 {
			cmds[n] = testjobs.FlowOrderedCommand{N: n}
		}
	}
	r.Must(async.SendAll(ctx, bus, cmds))
	resumed, resume := context.WithCancel(ctx)
	defer resume()
	r.FlowWorker(async.Config{Workers: workers}, func(_ context.Context, _ string, n int) error {
		ran <- n
		if n >= quick {
			stuck <- struct{}{}
			<-resumed.Done()
		}
		return nil
	})
	for range workers {
		Receive(r, stuck)
	}
	r.FlowWorker(async.Config{}, func(_ context.Context, _ string, n int) error {
		ran <- n
		return nil
	})
	seen, lastOrdered := map[int]bool{}, 0
	for range commands {
		n := Receive(r, ran)
		if _, isOrdered := cmds[n].(testjobs.FlowOrderedCommand); seen[n] || isOrdered && n < lastOrdered {
			r.Errorf("%d ran twice, or out of turn", n)
		} else if isOrdered {
			lastOrdered = n
		}
		seen[n] = true
	}
}

// manyWorkers is more than one turn of a scheduler takes.
const manyWorkers = 600

// queueInStore has all commands wait in the store. Beside a broker, a plain command needs a ticket for that.
// It would otherwise wait in the broker, whose commands are in no order with the store's.
func (r *Rig) queueInStore(cmds []async.Command[struct{}]) {
	bus, _ := r.FlowProducer()
	if !r.brokered() {
		r.Must(async.SendAll(r.Context(), bus, cmds))
		return
	}
	for _, cmd := range cmds {
		_, err := async.Submit(r.Context(), bus, cmd)
		r.Must(err)
	}
}

// fillsWorkersWith fails unless the command with the number 1 is among the first to get a worker, and to keep it.
func (r *Rig) fillsWorkersWith(cmds []async.Command[struct{}]) {
	r.queueInStore(cmds)
	started, release := make(chan int, len(cmds)), make(chan struct{})
	defer close(release)
	r.FlowWorker(async.Config{Workers: manyWorkers}, func(_ context.Context, _ string, n int) error {
		started <- n
		<-release
		return nil
	})
	for range manyWorkers {
		if Receive(r, started) == 1 {
			return
		}
	}
	r.Error("the others have got every worker")
}

func manyWorkersStartEveryPriority(r *Rig) {
	cmds := slices.Repeat([]async.Command[struct{}]{testjobs.FlowHighCommand{}}, manyWorkers+100)
	r.fillsWorkersWith(append(cmds, testjobs.FlowOrderedCommand{N: 1}))
}

func manySlowMethodsPassNoOrderedCommand(r *Rig) {
	cmds := slices.Repeat([]async.Command[struct{}]{testjobs.JobsDoCommand{}}, manyWorkers+100)
	cmds[manyWorkers/2] = testjobs.FlowOrderedCommand{N: 1}
	r.fillsWorkersWith(cmds)
}

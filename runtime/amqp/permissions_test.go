package amqp_test

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func writeOnly(r rig) {
	bus := r.as("writer").Bus(async.Config{})
	jobs := testjobs.NewJobsProducer(bus)
	r.expectRefusal(jobs.Do(r.Context(), 0), "does not exist", r.Queue, "writer")
	r.awaitUnhealthy(bus, "does not exist")

	r.Must(r.Producer().Do(r.Context(), 1))
	r.Must(jobs.Do(r.Context(), 2))
	r.expectHealthy(bus)
	r.expectRefusal(jobs.Do(async.With(r.Context(), async.After(time.Hour)), 0), "does not exist", r.Queue+".delay.")
	_, err := jobs.Ask(r.Context(), 0)
	r.expectRefusal(err, r.Queue+".reply.", "writer")

	// The health check has queued nothing.
	if n, err := r.server.Channel(r).QueueDelete(r.Queue, false, false, false); n != 2 || err != nil {
		r.Errorf("the queue had %d, %v", n, err)
	}
	r.expectRefusal(jobs.Do(r.Context(), 0), "does not exist", r.Queue)
}

func workerMayNotDeclare(r rig) {
	only := async.Config{Consume: []string{async.MainQueue}}
	record, tries := backendtest.Record(func(context.Context, int) error { return errors.New("no") })
	early := r.as("worker").Bus(only)
	r.Must(testjobs.RegisterJobs(early, record))
	r.expectRefusal(early.Start(r.Context()), "does not exist", r.Queue)

	owner := r.Worker(only, record)
	r.Eventually("the delay queues are there", func() bool {
		_, err := r.server.Channel(r).QueueDeclarePassive(r.Queue+".delay.86400000ms", true, false, false, false, nil)
		return err == nil
	})
	r.Must(owner.Close())
	r.as("worker").Worker(only, record)
	r.Must(r.as("writer").Producer().Thrice(async.With(r.Context(), async.After(time.Second)), 1))
	r.AwaitDead(r.Bus(async.Config{}), 1)
	if len(tries) != 3 {
		r.Errorf("%d tries", len(tries))
	}
}

func readOnly(r rig) {
	r.Must(r.Producer().Do(r.Context(), 1))
	bus := r.as("reader").Bus(async.Config{})
	r.awaitUnhealthy(bus, "ACCESS_REFUSED")
	err := testjobs.NewJobsProducer(bus).Do(r.Context(), 2)
	if err == nil || !strings.Contains(err.Error(), "amq.default") {
		r.Errorf("got %v", err)
	}
}

func queueLimit(r rig) {
	bus := r.at(r.server.URL + "full").Bus(async.Config{})
	err := testjobs.NewJobsProducer(bus).Do(r.Context(), 1)
	r.expectRefusal(err, "queue limit")
	if strings.Contains(err.Error(), "delete") {
		r.Errorf("got %v", err)
	}
	r.awaitUnhealthy(bus, "queue limit")
}

func stalledConsumer(r rig) {
	bus := r.Worker(async.Config{}, func(context.Context, int) error { return nil })
	r.expectHealthy(bus)
	heavy := r.Queue + ".heavy"
	remove := func(name string) {
		_, err := r.server.Channel(r).QueueDelete(name, false, false, false)
		r.Must(err)
	}
	// The worker cannot declare its queue again while the dead letters' has other settings.
	r.Eventually("the queue is replaced", func() bool {
		remove(heavy + ".dead")
		_, err := r.server.Channel(r).QueueDeclare(heavy+".dead", true, false, false, false, nil)
		return err == nil
	})
	remove(heavy)
	r.awaitUnhealthy(bus, "consume "+heavy)
	remove(heavy + ".dead")
	r.Eventually("the bus is healthy", func() bool { return r.health(bus) == nil })
}

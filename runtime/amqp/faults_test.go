package amqp_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/amqp"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func frozen(r rig) {
	backend := r.Open(r)
	r.Open = func(testing.TB) async.Backend { return backend }
	record, tries := backendtest.Record(nil)
	bus := r.Worker(async.Config{SendTimeout: time.Second}, record)
	jobs := testjobs.NewJobsProducer(bus)
	patient, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	_, err := jobs.Ask(patient, 1)
	r.Must(err)
	backendtest.Receive(r, tries)

	defer r.server.Freeze()()
	if err, ok := errors.AsType[*async.MayRunError](r.expectTimeout(jobs, "")); !ok || err.ID == "" {
		r.Errorf("a message that was written gave %v", err)
	}
	// Once the socket's buffer is full, nothing more is written.
	r.Eventually("a call is refused", func() bool {
		return !errors.Is(r.expectTimeout(jobs, strings.Repeat("x", 3<<20)), async.ErrMayRun)
	})
	if err := jobs.Do(r.Context(), 2); !errors.Is(err, context.DeadlineExceeded) {
		r.Errorf("with no deadline: %v", err)
	}
	closed := make(chan error)
	go func() { closed <- errors.Join(bus.Close(), backend.Close()) }()
	r.Must(backendtest.Receive(r, closed))
}

func memoryAlarm(r rig) {
	jobs := r.Producer()
	r.Must(jobs.Do(r.Context(), 1))
	idle := r.Bus(async.Config{})
	r.expectHealthy(idle)
	r.server.Ctl(r, "set_vm_memory_high_watermark", "0.000001")
	lift := func() { r.server.Ctl(r, "set_vm_memory_high_watermark", "0.6") }
	defer lift()
	r.Eventually("a call names the alarm", func() bool {
		ctx, cancel := context.WithTimeout(r.Context(), 200*time.Millisecond)
		defer cancel()
		err := jobs.Heavy(ctx, 0)
		return err != nil && strings.Contains(err.Error(), "low on memory") && !errors.Is(err, async.ErrMayRun)
	})
	r.awaitUnhealthy(idle, "low on memory")
	// Consuming goes on, which is what ends a real alarm.
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{Consume: []string{async.MainQueue}}, record)
	backendtest.Receive(r, tries)
	lift()
	r.Must(jobs.Do(r.Context(), 2))
	backendtest.Receive(r, tries)
	r.Eventually("the idle bus is healthy", func() bool { return r.health(idle) == nil })
}

func (r rig) crash(busy func()) {
	r.Eventually("a worker has declared the last of the queues", func() bool {
		_, err := r.server.Channel(r).QueueDeclarePassive(r.Queue+".delay.86400000ms", true, false, false, false, nil)
		return err == nil
	})
	testserver.AwaitNewQueues()
	backendtest.Restarting(r.server.Server)(busy)
}

func kill(r rig)  { backendtest.NewFleet(r.Rig, r.server.URL).SurviveAKill(r.crash, nil) }
func kills(r rig) { backendtest.NewFleet(r.Rig, r.server.URL).SurviveKills(r.crash) }

// A replay goes in batches of up to 400. A kill may find one published, and the acks of the one before not yet stored.
func killedReplay(r rig) { backendtest.NewFleet(r.Rig, r.server.URL).SurviveAKilledReplay(2 * 400) }

func restart(r rig) {
	started := make(chan struct{})
	record, tries := backendtest.Record(func(_ context.Context, n int) error {
		if n == 0 {
			<-started
		}
		return nil
	})
	logger, lines := backendtest.LogLines()
	logged := *r.Rig
	logged.Open = opener(r.server.URL, amqp.WithLogger(logger))
	logged.Worker(async.Config{}, record)
	r.bury(3, func(int) string { return "do" })
	dead := r.Bus(async.Config{}).DeadLetters()
	jobs := r.Producer()
	lost := make(chan error)
	go func() {
		ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
		defer cancel()
		_, err := jobs.Ask(ctx, 0)
		lost <- err
	}()
	backendtest.Receive(r, tries)
	r.Eventually("the delay queues are there", func() bool {
		return strings.Count(strings.Join(r.server.Ctl(r, "list_queues", "name"), " "), ".delay.86400000ms") == 2
	})
	testserver.AwaitNewQueues()
	r.Must(jobs.Do(async.With(r.Context(), async.After(3*time.Second)), 1))

	r.server.Kill()
	if err := backendtest.Receive(r, lost); !errors.Is(err, async.ErrMayRun) {
		r.Errorf("a call whose reply was lost gave %v", err)
	}
	r.Eventually("a call is refused", func() bool { return !errors.Is(r.expectTimeout(jobs, ""), async.ErrMayRun) })
	// A count that begins now reaches the broker as soon as that listens.
	var counting sync.WaitGroup
	defer counting.Wait()
	counting.Go(func() { r.expectDead(dead, "", 3) })
	r.server.Start()
	close(started)
	if line := backendtest.Receive(r, lines); !strings.Contains(line, "amqp: cannot") {
		r.Errorf("the outage began with %s", line)
	}
	for line := ""; !strings.Contains(line, "working again"); {
		if line = backendtest.Receive(r, lines); strings.Contains(line, "amqp: cannot") {
			r.Errorf("the outage went on with %s", line)
		}
	}

	if got, err := jobs.Ask(r.Context(), 2); got != 4 || err != nil {
		r.Errorf("after the restart: %d, %v", got, err)
	}
	r.Eventually("the job that fell due meanwhile runs", func() bool { return backendtest.Receive(r, tries).N == 1 })
}

func TestAClusterLosesItsLeader(t *testing.T) {
	testserver.Long(t)
	nodes := testserver.RabbitCluster(t, 3)
	url := "amqp://guest:guest@" + nodes[0].Address + "," + nodes[1].Address + "," + nodes[2].Address
	r := backendtest.NewRig(t, opener(url))
	backendtest.NewFleet(r, url).SurviveKills(func(busy func()) {
		var leader int
		r.Eventually("the queue has a leader and three members", func() bool {
			for _, line := range nodes[0].Ctl(t, "list_queues", "name", "leader", "online") {
				if fields := strings.Fields(line); fields[0] == r.Queue && strings.Count(line, "@") == 4 {
					leader = slices.IndexFunc(nodes, func(n *testserver.Rabbit) bool { return n.Name == fields[1] })
					return true
				}
			}
			return false
		})
		probe := r.Producer()
		busy()
		t.Logf("killing the leader, %s", nodes[leader].Name)
		nodes[leader].Kill()
		r.Eventually("the other two take commands", func() bool { return probe.Do(t.Context(), -1) == nil })
		nodes[leader].Start()
	})
}

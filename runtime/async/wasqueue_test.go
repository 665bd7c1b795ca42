package async_test

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// One command in five releases, each named for its queue.
type (
	onMain          struct{ N int }
	onOld           struct{ N int }
	onHeavyFromMain struct{ N int }
	onHeavyFromOld  struct{ N int }
	onHeavy         struct{ N int }
)

func exportOn(queue string, earlier ...string) async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: "export", Queue: queue, WasQueues: earlier}
}

func (onMain) AsyncSpec() async.Spec[struct{}]          { return exportOn("") }
func (onOld) AsyncSpec() async.Spec[struct{}]           { return exportOn("old") }
func (onHeavyFromMain) AsyncSpec() async.Spec[struct{}] { return exportOn("heavy", async.MainQueue) }
func (onHeavyFromOld) AsyncSpec() async.Spec[struct{}]  { return exportOn("heavy", "old") }
func (onHeavy) AsyncSpec() async.Spec[struct{}]         { return exportOn("heavy") }

type export interface {
	~struct{ N int }
	async.Command[struct{}]
}

func exporter[C export](r *rig, cfg async.Config, method func(n int) error) *async.Bus {
	r.Helper()
	bus := r.Bus(cfg)
	r.Must(async.Register(bus, method,
		async.Handle(func(_ context.Context, c C) error { return method(struct{ N int }(c).N) })))
	r.Must(bus.Start(r.Context()))
	synctest.Wait()
	return bus
}

func overviewOf(r *rig, bus *async.Bus) report.Overview {
	r.Helper()
	in, err := bus.AsyncInspector()
	r.Must(err)
	return in.Overview(r.Context())
}

func TestQueuedMessagesRunAfterAMove(t *testing.T) {
	t.Run("from the main queue", func(t *testing.T) { inMemory(t, moveQueue[onMain, onHeavyFromMain]) })
	t.Run("from a dedicated queue", func(t *testing.T) { inMemory(t, moveQueue[onOld, onHeavyFromOld]) })
}

func moveQueue[Before, After export](r *rig) {
	const dead, waiting, delayed, fresh = 1, 2, 3, 4
	ctx, earlier := r.Context(), cmp.Or(Before{}.AsyncSpec().Queue, async.MainQueue)
	producer := r.Bus(async.Config{})
	old := exporter[Before](r, async.Config{}, func(int) error { return async.Permanent(errBroken) })
	r.Must(async.Send(ctx, producer, Before{dead}))
	r.AwaitDead(old, 1)
	r.Must(old.Close())
	r.Must(async.Send(ctx, producer, Before{waiting}))
	r.Must(async.Send(ctx, producer, Before{delayed}, async.After(time.Hour)))

	ran := make(chan int, 10)
	expectRuns := func(after time.Duration, want ...int) {
		r.Helper()
		time.Sleep(after)
		var got []int
		for len(ran) > 0 {
			got = append(got, <-ran)
		}
		if !slices.Equal(got, want) {
			r.Fatalf("ran %v, want %v", got, want)
		}
	}
	exporter[After](r, async.Config{}, func(n int) error { ran <- n; return nil })
	expectRuns(time.Minute, waiting)

	operator := r.Bus(async.Config{})
	o := overviewOf(r, operator)
	i := slices.IndexFunc(o.Queues, func(q report.Queue) bool { return q.Name == earlier })
	if i < 0 || *o.Queues[i].Dead != *report.Exactly(1) || *o.Queues[i].Delayed != *report.Exactly(1) {
		r.Fatalf("a process with no routes sees the queues %+v", o.Queues)
	}
	if len(o.Commands) != 1 || o.Commands[0].Name != "export" || o.Commands[0].Queue != "heavy" {
		r.Fatalf("a process with no routes sees the commands %+v", o.Commands)
	}

	r.Must(operator.PauseQueue(ctx, earlier))
	expectRuns(time.Minute)
	r.Must(operator.DeadLetters().Replay(ctx, onlyDeadLetter(r, operator).ID))
	r.Must(async.Send(ctx, producer, After{fresh}))
	expectRuns(time.Minute, fresh)
	r.Must(operator.ResumeQueue(ctx, earlier))
	expectRuns(time.Minute, dead)
	expectRuns(time.Hour, delayed)
}

func TestAnEarlierQueueIsListedWhileItsOptionStays(t *testing.T) {
	inMemory(t, func(r *rig) {
		expectQueues := func(want ...string) {
			r.Helper()
			var got []string
			for _, q := range overviewOf(r, r.Bus(async.Config{})).Queues {
				got = append(got, q.Name)
			}
			if !slices.Equal(got, want) {
				r.Errorf("got the queues %q, want %q", got, want)
			}
		}
		var log strings.Builder
		cfg := async.Config{Consume: []string{"heavy"}, Logger: slog.New(slog.NewTextHandler(&log, nil))}
		r.Must(exporter[onHeavyFromOld](r, cfg, func(int) error { return nil }).Close())
		if !strings.Contains(log.String(), `another process must consume it" queue=old`) {
			r.Errorf("the log has %q", &log)
		}
		expectQueues("main", "heavy", "old")
		exporter[onHeavy](r, async.Config{}, func(int) error { return nil })
		expectQueues("main", "heavy")
	})
}

func TestAnEarlierQueueNeedsNoSettings(t *testing.T) {
	inMemory(t, func(r *rig) {
		cfg := async.Config{
			Queues:  map[string]async.QueueConfig{"heavy": {Workers: 1}, "elsewhere": {Workers: 1}},
			Workers: 3,
		}
		workers := map[string]int{}
		for _, q := range overviewOf(r, exporter[onHeavyFromOld](r, cfg, func(int) error { return nil })).Queues {
			workers[q.Name] = q.Workers
		}
		if workers["heavy"] != 1 || workers["old"] != 3 {
			r.Errorf("got the workers %v", workers)
		}
	})
}

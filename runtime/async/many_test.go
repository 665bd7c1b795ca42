package async_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

func TestBatchesAndSchedulesRefuse(t *testing.T) {
	ctx, bus, queue := t.Context(), asynctest.New(t, async.Config{}).Bus, memory.New()
	storeless, err := async.New(async.FromWatermill(queue, queue), async.Config{Queue: "q"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(storeless.Close(), queue.Close()) })
	job := testjobs.JobsDoCommand{}
	hourly := async.TimerConfig{Every: time.Hour}
	nothing := func(context.Context) error { return nil }
	failure := func(_ string, err error) error { return err }
	for want, err := range map[string]error{
		"a batch needs a store":    failure(storeless.Batch(ctx, nil, nothing)),
		"a schedule needs a store": storeless.Schedule(ctx, "one", hourly, job),
		"the function is nil":      failure(bus.Batch(ctx, nil, nil)),
		"give each member its own": failure(bus.Batch(async.With(ctx, async.Dedupe("key")), nil, nothing)),
		"only sends":               failure(bus.To("other").Batch(ctx, nil, nothing)),
		"the same store": failure(bus.Batch(ctx, nil, func(ctx context.Context) error {
			return async.Send(ctx, storeless.To("test"), job)
		})),
		"the name is empty":     bus.Schedule(ctx, "", hourly, job),
		"over the limit of 200": bus.Schedule(ctx, strings.Repeat("x", 201), hourly, job),
		"stands for all":        bus.Unschedule(ctx, "*"),
		"unprintable":           bus.Schedule(ctx, "one\r\n", hourly, job),
		"ends with a space":     bus.Schedule(ctx, "one ", hourly, job),
		"is a command's":        bus.Schedule(ctx, "do", hourly, job),
		"the command is nil":    bus.Schedule(ctx, "one", hourly, nil),
		"give it Every or Cron": bus.Schedule(ctx, "one", async.TimerConfig{}, job),
		"give five fields":      bus.Schedule(ctx, "one", async.TimerConfig{Cron: "* *"}, job),
		"no date matches":       bus.Schedule(ctx, "one", async.TimerConfig{Cron: "0 0 30 2 *"}, job),
		"unknown time zone": bus.Schedule(ctx, "one", async.TimerConfig{Cron: "@daily", Zone: "Mars/Olympus"},
			job),
		"remove one":             bus.Schedule(ctx, "one", async.TimerConfig{Cron: "@daily", Every: time.Hour}, job),
		"number of instances":    bus.Schedule(ctx, "one", async.TimerConfig{Every: time.Hour, Instances: -1}, job),
		"do not apply to a tick": bus.Schedule(async.With(ctx, async.After(time.Hour)), "one", hourly, job),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, async.ErrMayRun) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDeferredCommandsHaveTheirCallersValues(t *testing.T) {
	value := func(name string, incidental bool) async.ContextValue {
		return async.ContextValue{
			Name: name, Incidental: incidental,
			Get: func(context.Context) (string, bool) { return "given", true },
			Set: func(ctx context.Context, _ string) context.Context { return ctx },
		}
	}
	ctx := t.Context()
	q := asynctest.New(t, async.Config{
		ContextValues: []async.ContextValue{value("tenant", false), value("request", true)},
	})
	_, err := q.Bus.Batch(async.With(ctx, async.After(time.Hour)), testjobs.JobsDoCommand{},
		func(context.Context) error { return nil })
	err = errors.Join(
		err,
		q.Bus.Schedule(ctx, "one", async.TimerConfig{Every: time.Hour}, testjobs.JobsDoCommand{}),
		q.Bus.FireTimer(ctx, "one"),
	)
	if err != nil {
		t.Fatal(err)
	}
	sent := asynctest.Sent[testjobs.JobsDoCommand](q)
	if len(sent) != 2 || len(sent[0].ContextValues) != 2 || sent[0].Due.IsZero() || len(sent[1].ContextValues) != 1 ||
		sent[1].ContextValues["tenant"] != "given" {
		t.Errorf("sent %+v", sent)
	}
}

// failsAfter is a publisher that takes so many messages.
type failsAfter struct {
	message.Publisher
	left int
}

func (p *failsAfter) Publish(topic string, msgs ...*message.Message) error {
	p.left--
	if p.left < 0 {
		return errors.New("it is down")
	}
	return p.Publisher.Publish(topic, msgs...)
}

func TestSendAllOnABrokerMayHaveQueuedSome(t *testing.T) {
	queue := memory.New()
	publisher := &failsAfter{queue, 2}
	bus, err := async.New(async.FromWatermill(publisher, nil), async.Config{Queue: "q"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(bus.Close(), queue.Close()) })
	err = async.SendAll(t.Context(), bus, make([]testjobs.JobsDoCommand, 9))
	if !errors.Is(err, async.ErrMayRun) || publisher.left != -1 {
		t.Errorf("got %v, after %d failures", err, -publisher.left)
	}
}

package async_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// storeFixture puts messages and records on the backend as a release stored them. A fixture is never changed.
func storeFixture(r *rig, path string) {
	var fixture struct {
		Messages []struct {
			Topic, ID, Payload string
			Metadata           message.Metadata
		}
		Records map[string]json.RawMessage
	}
	data, err := os.ReadFile(path)
	r.Must(errors.Join(err, json.Unmarshal(data, &fixture)))
	for _, m := range fixture.Messages {
		msg := message.NewMessage(m.ID, []byte(m.Payload))
		msg.Metadata = m.Metadata
		r.Must(r.Open(r).Publish(m.Topic, msg))
	}
	for key, value := range fixture.Records {
		r.Must(r.Open(r).(async.Store).AsyncStore().Commit(r.Context(), driver.Write{
			Set: []driver.Record{{Key: key, Version: 3, Value: value, Keep: driver.Forever}},
		}))
	}
}

func TestFormat1Opens(t *testing.T) {
	inMemory(t, func(r *rig) {
		const id = "0b0e2f3c-5f0a-4a56-9a55-0c2f6d1f7a0"
		r.Queue = "shop"
		storeFixture(r, "testdata/format1.json")
		var tenant string
		fn, tries := backendtest.Record(nil)
		bus := r.Bus(async.Config{ContextValues: []async.ContextValue{{
			Name: "tenant",
			Get:  func(context.Context) (string, bool) { return "", false },
			Set:  func(ctx context.Context, value string) context.Context { tenant = value; return ctx },
		}}})
		r.Must(errors.Join(testjobs.RegisterJobs(bus, fn), testjobs.RegisterClock(bus, fn), bus.Start(r.Context())))
		time.Sleep(time.Minute)
		letter, o := onlyDeadLetter(r, bus), r.Overview(bus)
		letter.Metadata = nil
		lastTick := epoch.Add(-time.Hour)
		if diff := cmp.Diff([]backendtest.Try{
			{
				At: epoch,
				Info: async.Info{
					ID: id + "3", Command: "tick", Attempt: 1, MaxAttempts: 1, Tick: lastTick, Instance: 1,
					Instances: 2, SentAt: epoch.Add(-time.Hour + 10*time.Millisecond),
				},
			},
			{
				At: epoch.Add(5 * time.Second),
				N:  1,
				Info: async.Info{
					ID: id + "1", Command: "do", Attempt: 4, MaxAttempts: 20, Instances: 1,
					SentAt: epoch.Add(-time.Minute + 123456789),
				},
			},
		}, []backendtest.Try{<-tries, <-tries}) + cmp.Diff(async.DeadLetter{
			ID: id + "2", Command: "do", Queue: "main", Payload: []byte(`{"n":2}`), Reason: async.DeadExhausted,
			Error: "panic: oops", Stack: "goroutine 1", Attempts: 20, DiedAt: epoch.Add(-4 * time.Hour),
			SentAt: epoch.Add(-12 * time.Hour), ContextValues: map[string]string{},
		}, letter) + cmp.Diff([]report.Timer{
			{
				Name:      "nightly",
				Schedule:  "0 3 * * * UTC",
				Instances: 2,
				State:     "running",
				Next:      epoch.Add(3 * time.Hour),
				Problem:   "no process consumes its queue, so it does not tick",
			},
			{Name: "tick", Schedule: "every 1s", Instances: 1, State: "stopped", Last: lastTick, Skipped: 7},
		}, o.Timers); diff != "" || tenant != "acme" || !o.Queues[2].Paused {
			r.Errorf("tenant %q, queues %+v\n%s", tenant, o.Queues, diff)
		}
		r.Must(testjobs.NewJobsProducer(bus).Thrice(r.Context(), 1))
		if (<-tries).MaxAttempts != 1 {
			r.Error("the switch is lost")
		}
	})
}

// These are the messages that the second release adds to a broker.
// What it keeps in a store is in the fixtures of the databases.
func TestTheSecondReleasesMessagesOpen(t *testing.T) {
	inMemory(t, func(r *rig) {
		r.Queue = "shop"
		storeFixture(r, "testdata/release2.json")
		fn, tries := backendtest.Record(nil)
		bus, told := r.Bus(async.Config{}), make(chan async.State, 1)
		r.Must(errors.Join(testjobs.RegisterJobs(bus, fn),
			testjobs.RegisterFlow(bus, testjobs.Keyed(func(ctx context.Context, _ string, n int) error {
				return fn(ctx, n)
			})),
			async.OnOutcome(bus, func(_ context.Context, _ testjobs.JobsAskCommand, s async.Status[int]) error {
				told <- s.State
				return nil
			}), bus.Start(r.Context())))
		if try := backendtest.Receive(r, tries); try.N != 1 || try.Attempt != 2 {
			r.Errorf("the command that has snoozed ran as %+v", try)
		}
		try := backendtest.Receive(r, tries)
		if try.N != 2 || try.At.Sub(epoch).Truncate(time.Second) != 10*time.Second {
			r.Errorf("the debounced command ran as %+v", try)
		}
		state, letter := backendtest.Receive(r, told), onlyDeadLetter(r, bus)
		if state != async.StateCancelled || letter.Reason != async.DeadRefused {
			r.Errorf("the callback got %s, and the dead letter is %+v", state, letter)
		}
	})
}

// The third release adds encrypted messages, the failed tries and the parent of a command, and a time to expire.
func TestTheThirdReleasesMessagesOpen(t *testing.T) {
	inMemory(t, func(r *rig) {
		r.Queue = "shop"
		time.Sleep(time.Hour)
		storeFixture(r, "testdata/release3.json")
		fn, tries := backendtest.Record(nil)
		bus, told := r.Bus(backendtest.WithKeys("a")), make(chan [2]int, 1)
		r.Must(errors.Join(testjobs.RegisterJobs(bus, fn),
			async.OnOutcome(bus, func(_ context.Context, cmd testjobs.JobsAskCommand, s async.Status[int]) error {
				told <- [2]int{cmd.N, s.Result}
				return nil
			}), bus.Start(r.Context())))
		time.Sleep(time.Minute)
		ids := map[int]string{}
		for len(tries) > 0 {
			try := <-tries
			ids[try.N] = try.ID
		}
		if ran := slices.Sorted(maps.Keys(ids)); !slices.Equal(ran, []int{1, 5}) {
			r.Errorf("%v ran, where 4 has expired", ran)
		}
		if got := backendtest.Receive(r, told); got != [2]int{3, 6} {
			r.Errorf("the callback got %v", got)
		}
		letter := onlyDeadLetter(r, bus)
		if string(letter.Payload) != `{"n":2}` || letter.Parent != ids[1] || len(letter.Failures) != 3 {
			r.Errorf("the dead letter is %+v", letter)
		}
	})
}

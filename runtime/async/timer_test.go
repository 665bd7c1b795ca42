package async_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// epoch is where the fake clock starts.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func sleepUntil(seconds float64) {
	time.Sleep(time.Until(epoch.Add(time.Duration(seconds * float64(time.Second)))))
}

// expectTicks compares the scheduled times since the last call, in seconds.
func expectTicks(r *rig, tries <-chan backendtest.Try, want string) {
	r.Helper()
	synctest.Wait()
	var got []string
	for range len(tries) {
		got = append(got, fmt.Sprint((<-tries).Tick.Sub(epoch).Seconds()))
	}
	if strings.Join(got, " ") != want {
		r.Errorf("ticks at %q, want %q", got, want)
	}
}

func expectSkipped(r *rig, bus *async.Bus, want int) {
	r.Helper()
	if got := r.Overview(bus).Timers[0].Skipped; got != want {
		r.Errorf("%d skipped, want %d", got, want)
	}
}

func taking(d time.Duration) testjobs.Func {
	return func(context.Context, int) error {
		time.Sleep(d)
		return nil
	}
}

func overriding(over async.TimerConfig) async.Config {
	return async.Config{Timers: map[string]async.TimerConfig{"tick": over}}
}

func TestReplicasShareEachTickAndDoNotDrift(t *testing.T) {
	inMemory(t, func(r *rig) {
		fn, tries := backendtest.Record(taking(700 * time.Millisecond))
		for range 3 {
			r.Ticker(async.Config{}, fn)
			time.Sleep(300 * time.Millisecond)
		}
		sleepUntil(5.9)
		expectTicks(r, tries, "1 2 3 4 5")
	})
}

func TestATickIsSkippedWhileTheLastIsUnfinished(t *testing.T) {
	inMemory(t, func(r *rig) {
		fn, tries := backendtest.Record(taking(99500 * time.Millisecond))
		bus := r.Ticker(async.Config{DrainTimeout: time.Hour}, fn)
		sleepUntil(101.5)
		expectTicks(r, tries, "1 101")
		expectSkipped(r, bus, 99)
		if err := bus.FireTimer(r.Context(), "tick"); !errors.Is(err, async.ErrTimerBusy) {
			r.Errorf("firing gave %v", err)
		}
	})
	inMemory(t, func(r *rig) {
		fn, tries := backendtest.Record(taking(10 * time.Second))
		r.Ticker(overriding(async.TimerConfig{Overlap: true}), fn)
		sleepUntil(3.5)
		expectTicks(r, tries, "1 2 3")
	})
}

func TestDowntimeHasOneCatchUp(t *testing.T) {
	inMemory(t, func(r *rig) {
		fn, tries := backendtest.Record(nil)
		bus := r.Ticker(async.Config{}, fn)
		sleepUntil(1.5)
		r.Must(bus.Close())
		sleepUntil(500.5)
		bus = r.Ticker(async.Config{}, fn)
		sleepUntil(501.5)
		expectTicks(r, tries, "1 500 501")

		r.Must(bus.Close())
		sleepUntil(630)
		r.Ticker(overriding(async.TimerConfig{Cron: "* * * * *", Zone: "Asia/Tokyo"}), fn)
		sleepUntil(730)
		expectTicks(r, tries, "660 720")
	})
}

func TestEachInstanceKnowsItsIndex(t *testing.T) {
	inMemory(t, func(r *rig) {
		fn, tries := backendtest.Record(nil)
		r.Ticker(overriding(async.TimerConfig{Every: time.Hour, Instances: 3}), fn)
		sleepUntil(3601)
		var indexes []int
		for range len(tries) {
			try := <-tries
			indexes = append(indexes, try.Instance)
			if try.Instances != 3 || !try.Tick.Equal(epoch.Add(time.Hour)) || try.MaxAttempts != 1 {
				r.Errorf("%+v", try)
			}
		}
		slices.Sort(indexes)
		if !slices.Equal(indexes, []int{0, 1, 2}) {
			r.Errorf("indexes %v", indexes)
		}
	})
}

func TestADeadOrCancelledTickStopsNoLaterOne(t *testing.T) {
	inMemory(t, func(r *rig) {
		fn, tries := backendtest.Record(fail)
		bus := r.Ticker(async.Config{}, fn)
		sleepUntil(2.5)
		expectTicks(r, tries, "1 2")
		r.AwaitDead(bus, 2)

		r.Must(bus.PauseQueue(r.Context(), async.MainQueue))
		sleepUntil(100.5)
		if n, err := bus.Backlog().Cancel(r.Context(), async.BacklogQuery{Command: "tick"}); n != 1 || err != nil {
			t.Errorf("cancelled %d, %v", n, err)
		}
		r.Must(bus.ResumeQueue(r.Context(), async.MainQueue))
		sleepUntil(102.5)
		expectTicks(r, tries, "101 102")
	})
}

func TestTimersAreControlledFromAnyProcess(t *testing.T) {
	inMemory(t, func(r *rig) {
		fn, tries := backendtest.Record(nil)
		worker, web := r.Ticker(async.Config{}, fn), r.Bus(async.Config{})
		sleepUntil(1.5)
		r.Must(errors.Join(web.StopTimer(r.Context(), "*"), worker.Close()))
		r.Ticker(async.Config{}, fn)
		sleepUntil(5.25)
		r.Must(web.FireTimer(r.Context(), "tick"))
		sleepUntil(10.5)
		r.Must(web.StartTimer(r.Context(), "tick"))
		sleepUntil(12.5)
		expectTicks(r, tries, "1 5.25 11 12")
	})
}

func TestTimersAndPausesWithNoStore(t *testing.T) {
	onGoChannel(t, func(r *rig) {
		fn, tries := backendtest.Record(nil)
		expectError(t, testjobs.RegisterClock(r.Bus(async.Config{}), fn), "Config.Store", "Config.SingleProcess")

		bus := r.Ticker(async.Config{SingleProcess: true}, fn)
		sleepUntil(2.5)
		r.Must(bus.PauseQueue(r.Context(), "*"))
		sleepUntil(100.5)
		expectTicks(r, tries, "1 2")
		r.Must(bus.ResumeQueue(r.Context(), r.Queue))
		sleepUntil(101.5)
		expectTicks(r, tries, "3 101")
	})
}

func TestABadOverrideIsRefused(t *testing.T) {
	inMemory(t, func(r *rig) {
		for want, over := range map[string]async.TimerConfig{
			"either":      {Every: time.Hour, Cron: "@daily"},
			"instances":   {Instances: -1},
			"Mars":        {Zone: "Mars"},
			"five fields": {Cron: "daily"},
		} {
			cfg := overriding(over)
			cfg.Queue = "q"
			_, err := async.New(r.Open(r), cfg)
			expectError(r, err, `Config.Timers["tick"]`, want)
		}
	})
}

// stumbling fails the second and the third publish.
type stumbling struct {
	message.Publisher
	calls atomic.Int64
}

func (s *stumbling) Publish(topic string, msgs ...*message.Message) error {
	if n := s.calls.Add(1); n == 2 || n == 3 {
		return errBroken
	}
	return s.Publisher.Publish(topic, msgs...)
}

func TestWithNoStoreAFailedPublishRepeatsNoInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		channel := gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, watermill.NopLogger{})
		t.Cleanup(func() { _ = channel.Close() })
		r := over(t, async.FromWatermill(&stumbling{Publisher: channel}, channel))
		fn, tries := backendtest.Record(nil)
		cfg := overriding(async.TimerConfig{Every: time.Minute, Instances: 2})
		cfg.SingleProcess = true
		r.Ticker(cfg, fn)
		sleepUntil(119)
		expectTicks(r, tries, "60 60")
	})
}

func TestStartingResetsATimerThatAWrongClockMovedAhead(t *testing.T) {
	inMemory(t, func(r *rig) {
		record := driver.Record{
			Key:     wire.TimerKey(r.Queue, "tick"),
			Version: 1,
			Value:   wire.Marshal(&wire.Schedule{Through: epoch.AddDate(1, 0, 0)}),
			Keep:    time.Hour,
		}
		r.Must(r.Open(r).(async.Store).AsyncStore().Commit(r.Context(), driver.Write{Set: []driver.Record{record}}))
		fn, tries := backendtest.Record(nil)
		logger, lines := backendtest.LogLines()
		bus := r.Ticker(async.Config{Logger: logger}, fn)
		expectError(r, errors.New(<-lines), "far ahead")
		r.Must(bus.StartTimer(r.Context(), "tick"))
		backendtest.Receive(r, tries)
	})
}

func TestAControlInsideATransactionIsRefused(t *testing.T) {
	inMemory(t, func(r *rig) {
		var bus *async.Bus
		bus, _ = unstarted(r, async.Config{Inline: []string{"*"}}, func(ctx context.Context, _ int) error {
			return bus.PauseQueue(ctx, "*")
		})
		expectError(r, testjobs.NewAtomicProducer(bus).Do(r.Context(), 1), "transaction")
	})
}

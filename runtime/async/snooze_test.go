package async_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// secondsOf lists the whole seconds at which commands have started.
func secondsOf(starts []start) string {
	var seconds []string
	for _, s := range starts {
		seconds = append(seconds, fmt.Sprint(int(s.at.Seconds())))
	}
	return strings.Join(seconds, " ")
}

// Each try takes a second, and the first two that are made alone ask for a minute's rest.
func TestAfterSnoozeAllOneIsTriedAlone(t *testing.T) {
	for name, test := range map[string]struct {
		send func(testjobs.Flow) testjobs.Keyed
		want string
	}{
		"limit": {func(jobs testjobs.Flow) testjobs.Keyed { return jobs.Limited }, "0 61 122 123 123 124 124"},
		"rate":  {func(jobs testjobs.Flow) testjobs.Keyed { return jobs.Rated }, "0 61 122 123 123 123 123"},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				var tries atomic.Int32
				record, starts := recording(func(_ context.Context, key string, _ int) error {
					time.Sleep(time.Second)
					if key == "a" && tries.Add(1) <= 2 {
						return async.SnoozeAll(time.Minute)
					}
					return nil
				})
				bus := r.FlowWorker(async.Config{}, record)
				r.FlowWorker(async.Config{}, record)
				send := test.send(testjobs.NewFlowProducer(bus))
				r.Must(send(r.Context(), "a", 0))
				time.Sleep(10 * time.Second)
				for n := 1; n <= 4; n++ {
					r.Must(send(r.Context(), "a", n))
				}
				r.Must(send(r.Context(), "b", 0))
				time.Sleep(time.Hour)
				held, other := secondsOf(ofKey(starts(), "a")), secondsOf(ofKey(starts(), "b"))
				if held != test.want || other != "10" || len(deadLetters(r, bus)) > 0 {
					r.Errorf("the key started at %s, and another at %s", held, other)
				}
			})
		})
	}
}

func TestSnoozeAllNeedsALimitOrARate(t *testing.T) {
	inMemory(t, func(r *rig) {
		bus := r.Worker(async.Config{}, func(context.Context, int) error { return async.SnoozeAll(time.Hour) })
		r.Must(testjobs.NewJobsProducer(bus).Thrice(r.Context(), 1))
		time.Sleep(time.Minute)
		if l := onlyDeadLetter(r, bus); l.Attempts != 3 || !strings.Contains(l.Error, "neither rate= nor limit=") {
			r.Errorf("got %+v", l)
		}
	})
}

func TestWhatSetLimitRefuses(t *testing.T) {
	inMemory(t, func(r *rig) {
		bus := r.FlowWorker(async.Config{}, lasting(0))
		for _, test := range []struct {
			name, key string
			limit     async.LimitConfig
			want      string
		}{
			{"nobody", "", async.LimitConfig{Limit: 1}, `"nobody"`},
			{"ordered", "", async.LimitConfig{Limit: 1}, "limit= or rate="},
			{"*", "", async.LimitConfig{Limit: 1}, `not "*"`},
			{"limited", "", async.LimitConfig{Limit: 1}, "name pair instead"},
			{"pair", "", async.LimitConfig{Rate: 1}, "no rate= to change"},
			{"rated", "a", async.LimitConfig{Limit: 1}, "no limit= to change"},
			{"both", "a", async.LimitConfig{Limit: 1}, "names no key"},
			{"pair", "", async.LimitConfig{Limit: -1}, "negative"},
			{"rated", "", async.LimitConfig{Rate: -1}, "negative"},
			{"pair", "\xff", async.LimitConfig{Limit: 1}, "UTF-8"},
		} {
			expectError(t, bus.SetLimit(r.Context(), test.name, test.key, test.limit), "set limit", test.want)
		}
	})
	onGoChannel(t, func(r *rig) {
		expectError(t, r.Bus(async.Config{}).SetLimit(r.Context(), "pair", "", async.LimitConfig{Limit: 1}), "store")
	})
}

func TestANewRateAppliesWithinTwoSeconds(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, starts := recording(nil)
		r.FlowWorker(async.Config{Limits: map[string]async.LimitConfig{"rated": {Rate: 1.0 / 3600}}}, record)
		bus, jobs := r.FlowProducer()
		for n := range 3 {
			r.Must(errors.Join(jobs.Rated(r.Context(), "a", n), jobs.Rated(r.Context(), "b", n)))
		}
		time.Sleep(time.Minute)
		r.Must(bus.SetLimit(r.Context(), "rated", "a", async.LimitConfig{Rate: 100}))
		time.Sleep(2 * time.Second)
		if a, b := len(ofKey(starts(), "a")), len(ofKey(starts(), "b")); a != 3 || b != 1 {
			r.Errorf("%d of the changed key have started, and %d of another", a, b)
		}
	})
}

func TestAnUrgentCommandHasARatesNextStart(t *testing.T) {
	inMemory(t, func(r *rig) {
		record, starts := recording(nil)
		r.FlowWorker(async.Config{Limits: map[string]async.LimitConfig{"rated": {Rate: 1.0 / 60}}}, record)
		_, jobs := r.FlowProducer()
		for n := range 3 {
			r.Must(jobs.Rated(r.Context(), "a", n))
		}
		time.Sleep(30 * time.Second)
		r.Must(jobs.Rated(async.With(r.Context(), async.Priority(async.PriorityHigh)), "a", 9))
		time.Sleep(time.Minute)
		if got := starts(); len(got) != 2 || got[1].n != 9 {
			r.Errorf("these have started: %v", got)
		}
	})
}

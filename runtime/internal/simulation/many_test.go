package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The rules of batches and schedules. Members and ticks are commands too, and keep all other rules.
//
//  14. The commands of a batch or of a SendAll are all stored, or none is.
//  15. What follows a batch is stored once, and not before each member has ended or was deleted by hand.
//  16. In the end a batch's progress says what became of its members.
//  17. No tick of a schedule is sent twice, or early, or while the one before is unfinished.
//     With no faults, ticks go on.

// batch is one call of Batch, or with no then of SendAll.
type batch struct {
	id      string
	members []*command
	then    *command
	// followers has the ID of each command that was stored to follow it.
	followers map[string]bool
}

// tickKey is the key of the command that schedules send. Its number is that of the schedule.
const tickKey, schedules, tickEvery = "tick", 2, 30 * time.Second

// schedule is what is known of one name.
type schedule struct {
	// ticks has the ID of each, by its time.
	ticks map[int64]string
	last  time.Time
}

func isTick(msg *message.Message) bool { return msg.Metadata[wire.Command] == "high" }

// sendMany makes a batch or calls SendAll, with commands of random kinds.
func (w *world) sendMany() {
	bus, b := w.anyBus(), &batch{followers: map[string]bool{}}
	thrice := func() (*command, testjobs.JobsThriceCommand) {
		c := w.scripted()
		c.attempts = 3
		return c, testjobs.JobsThriceCommand{N: c.n}
	}
	var cmds []async.Command[struct{}]
	for range w.random.IntN(4) {
		c, plain := thrice()
		var cmd async.Command[struct{}]
		switch n := w.random.IntN(4); {
		case n == 0:
			c.tx, cmd = true, perhapsPersonal(w, c, testjobs.AtomicDoCommand{N: c.n})
		case n == 1 && w.controlled:
			c.sequence, cmd = "0", perhapsPersonal(w, c, testjobs.FlowOrderedCommand{Key: "0", N: c.n})
		case n == 2 && w.controlled:
			c.limited, cmd = "0", perhapsPersonal(w, c, testjobs.FlowLimitedCommand{Key: "0", N: c.n})
		default:
			cmd = perhapsPersonal(w, c, plain)
		}
		c.began = time.Now()
		b.members = append(b.members, c)
		cmds = append(cmds, cmd)
	}
	var then async.Command[struct{}]
	isSendAll := w.oneIn(4)
	if !isSendAll {
		c, plain := thrice()
		b.then = c
		then = perhapsPersonal(w, c, plain)
		b.then.follows = b
	}
	w.log("send %d at once, and then %v", len(cmds), then)
	w.model.batches = append(w.model.batches, b)
	w.calling(func() func() {
		var id string
		var err error
		add := func(ctx context.Context) error { return async.SendAll(ctx, bus, cmds) }
		if then == nil {
			err = add(context.Background())
		} else {
			id, err = bus.Batch(context.Background(), then, add)
		}
		return func() {
			b.id = id
			if b.then != nil {
				b.then.callErr = err
			}
			for _, c := range b.members {
				c.callReturned(err)
			}
		}
	})
}

// storedToFollow is rule 15.
func (m *model) storedToFollow(b *batch, msg *message.Message) {
	if b.followers[msg.UUID] {
		return
	}
	b.followers[msg.UUID] = true
	if len(b.followers) > 1 {
		m.violate("#%d follows its batch twice", b.then.n)
	}
	for _, c := range b.members {
		if c.lastEnd == "" && !c.deletedByHand {
			m.violate("#%d follows its batch before #%d has ended", b.then.n, c.n)
		}
	}
}

// checkBatches has rules 14 and 16.
func (w *world) checkBatches(bus *async.Bus) {
	for _, b := range w.model.batches {
		var got async.BatchProgress
		var err error
		w.unlocked(func() { got, err = bus.BatchProgress(w.t.Context(), b.id) })
		stored, states := 0, map[string]int{}
		for _, c := range b.members {
			if c.deletedByHand {
				c.lastEnd = wire.Dead
			}
			states[c.lastEnd]++
			if c.id != "" {
				stored++
			}
		}
		want := async.BatchProgress{
			Total:     stored,
			Succeeded: states[wire.Succeeded],
			Rejected:  states[wire.Rejected],
			Cancelled: states[wire.CancelledState],
			Dead:      states[wire.Dead],
		}
		// One that is deleted after its batch has finished is never missed.
		unnoticed := slices.ContainsFunc(b.members, func(c *command) bool { return c.deletedByHand && c.replays > 0 })
		switch {
		case stored != 0 && stored != len(b.members):
			w.model.violate("only %d of %d were stored", stored, len(b.members))
		case err == nil && len(b.followers) == 0 && !b.then.mayBeErased:
			w.model.violate("#%d never followed its batch", b.then.n)
		case err == nil && got != want && !unnoticed:
			w.model.violate("the batch before #%d has the progress %+v, and not %+v", b.then.n, got, want)
		}
	}
}

// steerSchedule sets, fires or removes one.
func (w *world) steerSchedule() {
	ctx := context.Background()
	bus := w.anyBus()
	n := w.random.IntN(schedules)
	how := w.random.IntN(6)
	w.log("steer schedule %d in way %d", n, how)
	w.calling(func() func() {
		switch name := fmt.Sprint(tickKey, n); how {
		case 0:
			_ = bus.Unschedule(ctx, name)
		case 1:
			_ = bus.FireTimer(ctx, name)
		default:
			_ = setSchedule(bus, n, tickEvery*time.Duration(1+how/5))
		}
		return func() {}
	})
}

func setSchedule(bus *async.Bus, n int, every time.Duration) error {
	return bus.Schedule(context.Background(), fmt.Sprint(tickKey, n), async.TimerConfig{Every: every},
		testjobs.FlowHighCommand{Key: tickKey, N: n})
}

// storedTick is the first part of rule 17.
func (w *world) storedTick(msg *message.Message) {
	s, at := &w.model.schedules[numberOf(msg)], wire.Time(msg.Metadata, wire.Tick)
	if s.ticks == nil {
		s.ticks = map[int64]string{}
	}
	id, known := s.ticks[at.UnixNano()]
	if id == msg.UUID {
		return
	}
	isOther := func(other *message.Message) bool {
		return isTick(other) && numberOf(other) == numberOf(msg) && other.UUID != msg.UUID
	}
	busy := slices.ContainsFunc(w.broker.queued, func(q *queued) bool { return isOther(q.msg) }) ||
		slices.ContainsFunc(w.rows(), func(r driver.Found) bool { return isOther(r.Message) && r.State != driver.Dead })
	s.ticks[at.UnixNano()] = msg.UUID
	s.last = time.Now()
	if known || at.After(time.Now()) || busy {
		w.model.violate("the tick of %v is sent twice (%t), beside the last (%t) or early",
			at.Sub(w.began), known, busy)
	}
}

// endSchedules is the rest of that rule. It has each schedule that is left tick once more, and removes it.
func (w *world) endSchedules() {
	bus := w.live[0].bus
	w.calling(func() func() {
		// Any outage ends first.
		time.Sleep(6 * time.Minute)
		// The simulation lets time pass in long strides now.
		ctx, cancel := context.WithTimeout(context.Background(), calmTime)
		defer cancel()
		var errs []error
		since := time.Now()
		time.Sleep(5 * tickEvery)
		silent := 0
		for n := range schedules {
			r, err := w.memory.Get(ctx, wire.ScheduleKey(queue, fmt.Sprint(tickKey, n)))
			w.mu.Lock()
			if r.Version > 0 && !bytes.Contains(r.Value, []byte(`"removed"`)) &&
				w.model.schedules[n].last.Before(since) {
				silent++
			}
			w.mu.Unlock()
			errs = append(errs, err, bus.Unschedule(ctx, fmt.Sprint(tickKey, n)))
		}
		return func() {
			if err := errors.Join(errs...); err != nil || silent > 0 {
				w.model.violate("%d schedules no longer tick, or cannot be removed: %v", silent, err)
			}
		}
	})
}

package flow

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// linger lets quick commands that started together also end in one round.
	linger = time.Millisecond
	// stuckPause comes before another round for rows that were locked.
	stuckPause = 50 * time.Millisecond
)

// Workers are those of one queue in this process, which its other commands use too.
type Workers interface {
	// Want asks for so many at each level, and frees any that were set aside beyond that.
	Want(n [wire.Levels]int)
	// Take returns true with one that was set aside for the level, or that is free.
	Take(l wire.Level) bool
	// Free gives back some that were taken.
	Free(n int)
}

// FeedConfig describes the consuming of one queue.
type FeedConfig struct {
	Topic string
	// Size is the number of workers, and Workers returns them. It is given a function to call when it sets one aside.
	Size    int
	Workers func(granted func()) Workers
	// Paused tells whether the queue is. AwaitPaused returns true once that is as wanted, or false if ctx ends first.
	Paused      func() bool
	AwaitPaused func(ctx context.Context, want bool) bool
	// Fetching ends the starting of commands. Subscribed also ends the wait for those that are unsettled.
	Fetching, Subscribed context.Context
}

// Feed runs one queue's rounds. It leases a command only when a worker is free for it, so one that waits holds nothing.
type Feed struct {
	flow    *Flow
	cfg     FeedConfig
	workers Workers
	// alive ends with Subscribed, or when the store closes.
	alive   context.Context
	deliver func(*message.Message)
	// changed is raised by each change of what the mutex guards.
	changed chan struct{}
	// running closes when deliver is set.
	running chan struct{}

	// These belong to whoever has rounds.
	rounds sync.Mutex
	sweep  sweep
	pace   pace
	wanted [wire.Levels]int

	// settling counts the unsettled commands that have left their workers.
	settling atomic.Int64

	mu        sync.Mutex
	unsettled int
	ended     []ending
	leases    map[int64]driver.Lease
	// told says that the store may have something new, and granted that a worker was set aside.
	told, granted bool
}

// Open returns the feed of a queue. Run must follow, unless Subscribed ends.
func (f *Flow) Open(cfg FeedConfig) *Feed {
	feed := &Feed{
		flow:    f,
		cfg:     cfg,
		changed: make(chan struct{}, 1),
		running: make(chan struct{}),
		leases:  map[int64]driver.Lease{},
	}
	feed.workers = cfg.Workers(func() { feed.note(func() { feed.granted = true }) })
	feed.alive = f.cfg.Store.Watch(cfg.Subscribed, cfg.Topic, func() { feed.note(func() { feed.told = true }) })
	if f.cfg.Steps != nil {
		f.stepped.Store(cfg.Topic, feed)
		f.cfg.Steps(cfg.Topic, feed.step)
	}
	return feed
}

func (f *Feed) note(change func()) {
	f.mu.Lock()
	change()
	f.mu.Unlock()
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// Run calls deliver for each command.
// It returns when fetching has ended and all of them are settled, or when the store has closed.
func (f *Feed) Run(deliver func(*message.Message)) {
	f.deliver = deliver
	close(f.running)
	fetching, stop := driver.Either(f.alive, f.cfg.Fetching)
	var pauses sync.WaitGroup
	defer pauses.Wait()
	defer stop()
	if f.flow.cfg.Steps != nil {
		<-fetching.Done()
	} else {
		pauses.Go(func() {
			for paused := true; f.cfg.AwaitPaused(fetching, paused); paused = !paused {
				f.note(func() { f.told = true })
			}
		})
		f.fetch(fetching)
	}
	f.workers.Want([wire.Levels]int{})
	f.drain()
}

func (f *Feed) fetch(fetching context.Context) {
	poll := f.flow.cfg.Store.Poll()
	var nextSweep time.Time
	// A store that tells of everything is swept once.
	busy, sweeping, empty := false, true, true
	for misses := 0; fetching.Err() == nil; {
		isSweep := sweeping && !time.Now().Before(nextSweep)
		f.mu.Lock()
		urgent := len(f.ended) > 0 || f.granted || busy && f.told
		f.told, f.granted = false, false
		f.mu.Unlock()

		var wait time.Duration
		var v verdict
		var err error
		if busy = false; !urgent {
			wait, empty, err = f.peek(fetching, isSweep, empty)
		}
		if err == nil && wait <= 0 {
			v, err = f.round(fetching, math.MaxInt, f.workers.Take, isSweep)
			busy, empty = v.changed, false
		} else if isSweep && err == nil {
			f.sweep = sweep{}
		}
		if err != nil {
			// The store has logged it, as part of its own outage.
			driver.Pause(fetching, misses)
			misses++
			continue
		}
		if misses = 0; isSweep && !f.sweep.hurry {
			nextSweep, sweeping = time.Now().Add(poll), poll > 0 || f.sweep.key != ""
		}
		switch {
		case v.stuck && !busy:
			f.await(stuckPause, fetching.Done())
		case v.again:
			f.note(func() { f.told = true })
		case wait > 0:
			if sweeping {
				wait = min(wait, time.Until(nextSweep))
			}
			f.await(wait, fetching.Done())
		case busy:
			f.linger()
		}
	}
}

// await returns when there may be something to do.
func (f *Feed) await(wait time.Duration, interrupt <-chan struct{}) {
	var timeout <-chan time.Time
	if wait != driver.Forever {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-f.changed:
	case <-timeout:
	case <-interrupt:
	}
}

func (f *Feed) linger() {
	for deadline := time.Now().Add(linger); time.Now().Before(deadline) && f.inHand() > 0; {
		f.await(time.Until(deadline), nil)
	}
}

func (f *Feed) inHand() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.unsettled
}

// room is how many may start. A command gives its worker back before it is settled, so that alone would not bound them.
func (f *Feed) room() int {
	if f.cfg.Paused() || f.cfg.Fetching.Err() != nil {
		return 0
	}
	return max(0, 2*f.cfg.Size-int(f.settling.Load()))
}

// peek returns the time until a round has something to do, without taking the lock.
// empty says that the queue had no flow topic at the last look.
func (f *Feed) peek(ctx context.Context, isSweep, empty bool) (wait time.Duration, stillEmpty bool, err error) {
	topic, store := f.cfg.Topic, f.flow.cfg.Store
	q := driver.Query{NextTopic: wire.BeforeFlow(topic), TopicPrefix: wire.BeforeFlow(topic)}
	if isSweep {
		q.Prefix, q.Page = wire.GatePrefix(f.flow.cfg.Service), 1
	}
	if empty {
		// Most queues never have a command here, and this is all that they pay.
		found, err := store.Read(ctx, q)
		if err != nil || len(found.Page) == 0 && !strings.HasPrefix(found.NextTopic, q.NextTopic) {
			return driver.Forever, true, err
		}
	}
	if isSweep {
		return 0, false, nil
	}
	inbox := wire.InboxTopic(topic)
	q.Heads = []driver.Head{
		{Topic: inbox, Limit: 1},
		{Topic: wire.CancelledTopic(inbox), Limit: 1},
		{Topic: wire.WakeTopic(topic), Limit: 1},
	}
	wait = f.pace.patience()
	if wait == 0 || f.wanted[wire.Normal] == 0 {
		wait, q.Heads = driver.Forever, append(q.Heads, driver.Head{Topic: wire.SentTopic(topic), Limit: 1})
	}
	for l := range wire.Levels {
		if f.wanted[l] == 0 && f.room() > 0 {
			q.Heads = append(q.Heads, driver.Head{Topic: wire.ReadyTopic(topic, l), Limit: 1})
		}
	}
	found, err := store.Read(ctx, q)
	for _, rows := range found.Heads {
		for _, r := range rows {
			wait = min(wait, micros(min(r.Due-found.Now, driver.Forever.Microseconds())))
		}
	}
	return wait, !strings.HasPrefix(found.NextTopic, q.NextTopic), err
}

// round runs one that starts at most so many, and delivers what that has leased.
func (f *Feed) round(fetching context.Context, most int, take func(wire.Level) bool, isSweep bool) (verdict, error) {
	f.rounds.Lock()
	defer f.rounds.Unlock()
	held := holdWorkers(f.workers, take)
	req := request{topic: f.cfg.Topic, take: held.take, workers: f.cfg.Size, intake: f.pace.intake(f.cfg.Size)}
	if isSweep {
		req.sweep = &f.sweep
	}
	// Acks are worth waiting for after a stop, and a round without any is not.
	ctx := fetching
	f.takeEnded(&req)
	if len(req.ended) > 0 {
		ctx = f.alive
	}
	v, err := f.flow.run(ctx, func() request {
		f.takeEnded(&req)
		req.room = min(most, f.room())
		return req
	}, held.undo)
	kept, spare := held.end()
	for _, d := range v.started {
		switch {
		case !d.turn.HasWorker:
		case kept > 0:
			kept--
		default:
			// The round was slow, and has let go of its workers.
			d.turn.HasWorker = take(d.turn.ending.level)
		}
	}
	if f.flow.cfg.Steps == nil {
		f.pace.learn(&v)
	}
	if f.wanted = v.ready; v.sentLeft && f.pace.patience() > 0 {
		f.wanted[wire.Normal] = max(f.wanted[wire.Normal], f.cfg.Size)
	} else {
		v.again = v.again || v.sentLeft
	}
	if req.room == 0 || f.flow.cfg.Steps != nil {
		f.wanted = [wire.Levels]int{}
	}
	f.workers.Want(f.wanted)
	f.workers.Free(spare)
	if err != nil {
		v.unsettled = req.ended
	} else if isSweep {
		f.sweep = v.sweep
	}

	f.mu.Lock()
	for _, e := range req.ended {
		if !slices.Contains(v.unsettled, e) {
			f.leases[e.token].Drop()
			delete(f.leases, e.token)
		}
	}
	f.ended, f.unsettled = append(f.ended, v.unsettled...), f.unsettled+len(v.started)
	f.mu.Unlock()
	for _, d := range v.started {
		d.turn.feed = f
		f.deliver(d.msg)
		go f.awaitEnd(d)
	}
	return v, err
}

func (f *Feed) takeEnded(req *request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	req.ended, f.ended, f.granted = append(req.ended, f.ended...), nil, false
}

func (f *Feed) awaitEnd(d delivery) {
	defer close(d.ended)
	e := d.turn.ending
	e.acked = driver.Await(f.alive, d.msg)
	// A lease that has lapsed is left to run out, so that it counts as a crash.
	// So is one whose method may still be running.
	lost := !e.acked && (!d.turn.Held() || !driver.Closed(d.msg.Nacked()))
	if d.turn.left.Swap(true) {
		f.settling.Add(-1)
	}
	if lost {
		d.turn.Drop()
	}
	f.note(func() {
		f.unsettled--
		if !lost {
			f.ended, f.leases[e.token] = append(f.ended, e), d.turn.Lease
		}
	})
}

// drain stores the last endings. If that fails until the subscription ends, their leases run out.
func (f *Feed) drain() {
	for misses := 0; ; {
		// A step that is under way may yet deliver.
		f.rounds.Lock()
		f.mu.Lock()
		ended, unsettled := len(f.ended), f.unsettled
		f.mu.Unlock()
		f.rounds.Unlock()
		switch {
		case ended > 0 && f.alive.Err() == nil:
			if v, err := f.round(f.alive, 0, nil, false); err != nil || v.stuck {
				driver.Pause(f.alive, misses)
				misses++
			}
		case unsettled > 0:
			<-f.changed
		default:
			f.mu.Lock()
			defer f.mu.Unlock()
			for _, lease := range f.leases {
				lease.Drop()
			}
			return
		}
	}
}

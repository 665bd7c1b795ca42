package roster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A sender looks at its queues watchEvery after a send, and repeats what it has logged after remindAfter.
const watchEvery, remindAfter = 5 * time.Second, 10 * time.Minute

// destination is one queue of a service.
type destination struct {
	service, queue string
	// sent is set by each send, and cleared by each look.
	sent atomic.Bool
	// watched lasts until the queue is served. It and logged belong to the watching goroutine.
	watched bool
	logged  time.Time
}

func (d *destination) topic() string { return wire.Topic(d.service, d.queue) }

type verdict int

const (
	// served has this process as a worker, or no commands. unserved has some, and has had no worker for a minute.
	// pending may come to that.
	served verdict = iota
	pending
	unserved
)

// Queued has the queue of a command that was sent looked at, for as long as it has commands.
func (r *Roster) Queued(topic, service, queue string) {
	found, ok := r.sentTo.Load(topic)
	if !ok {
		found, _ = r.sentTo.LoadOrStore(topic, &destination{service: service, queue: queue})
		r.watching.Do(func() { r.inBackground(r.watch) })
	}
	if d := found.(*destination); !d.sent.Load() {
		d.sent.Store(true)
		select {
		case r.sent <- struct{}{}:
		default:
		}
	}
}

func (r *Roster) destinations() map[string]*destination {
	all := map[string]*destination{}
	for topic, d := range r.sentTo.Range {
		all[topic.(string)] = d.(*destination)
	}
	return all
}

// watch looks ever less often while nothing is sent, and not at all while each queue is served.
func (r *Roster) watch() {
	var lastSend time.Time
	var again <-chan time.Time
	for {
		select {
		case <-r.sent:
			lastSend = time.Now()
			driver.Sleep(watchEvery, r.cfg.Life.Done())
		case <-again:
		case <-r.cfg.Life.Done():
			return
		}
		again = nil
		for _, d := range r.destinations() {
			if d.sent.Swap(false) || d.watched {
				r.lookAt(d)
			}
			if d.watched && again == nil {
				again = time.After(max(watchEvery, time.Since(lastSend)/10))
			}
		}
	}
}

func (r *Roster) lookAt(d *destination) {
	v, err := r.judge(r.cfg.Life, d)
	switch d.watched = v != served || err != nil; {
	case !d.watched:
		d.logged = time.Time{}
	case v == unserved && (d.logged.IsZero() || time.Since(d.logged) >= remindAfter):
		d.logged = time.Now()
		r.cfg.Logger.Warn("async: the queue has commands, and has had no worker for a minute; "+
			"check its name, and that its service runs", "queue", d.topic())
	}
}

// Stranded has an error for each queue that has commands and has had no worker for a minute. It
// looks at those of this service that are named, and at all that this process has sent to.
func (r *Roster) Stranded(ctx context.Context, queues []string) error {
	if r.cfg.Transport.Store == nil {
		return nil
	}
	all := r.destinations()
	for _, queue := range queues {
		all[wire.Topic(r.cfg.Queue, queue)] = &destination{service: r.cfg.Queue, queue: queue}
	}
	var errs []error
	for _, topic := range slices.Sorted(maps.Keys(all)) {
		if v, err := r.judge(ctx, all[topic]); err != nil {
			return errors.Join(append(errs, fmt.Errorf("look for the workers of %s: %w", topic, err))...)
		} else if v == unserved {
			name := all[topic].queue
			if service := all[topic].service; service != r.cfg.Queue {
				name += " of the service " + service
			}
			errs = append(errs, fmt.Errorf("the queue %s has commands, and has had no worker for a minute", name))
		}
	}
	return errors.Join(errs...)
}

func (r *Roster) judge(ctx context.Context, d *destination) (verdict, error) {
	s := r.self.Load()
	if s != nil && d.service == r.cfg.Queue && s.Broken().Err() == nil && slices.Contains(s.fixed.Queues, d.queue) {
		return served, nil
	}
	ctx, cancel := driver.WithDefaultTimeout(driver.WithTx(ctx, nil), r.cfg.Timeout)
	defer cancel()
	known, err := r.read(ctx, d.service)
	if err != nil {
		return pending, err
	}
	control, _, err := r.cfg.Control(ctx, d.service)
	if err != nil {
		return pending, err
	}
	depth, err := r.count(ctx, d, control)
	now := r.cfg.Transport.Now()
	hasWorker := slices.ContainsFunc(known, func(w wire.Worker) bool {
		return now.Sub(w.Seen) < absence && slices.Contains(w.Queues, d.queue)
	})
	switch {
	case err != nil:
		return pending, err
	case depth.Waiting+depth.Delayed+depth.Running == 0:
		return served, nil
	// A worker may yet die with commands left.
	case hasWorker || depth.Waiting == 0 || slices.Contains(control.Paused, d.queue):
		return pending, nil
	case hadWorker(control, d.queue) || depth.Oldest >= absence:
		return unserved, nil
	}
	return pending, nil
}

func hadWorker(control *wire.Control, queue string) bool {
	for _, listing := range control.Commands {
		if slices.Contains(listing.Queues(), queue) {
			return true
		}
	}
	return false
}

// count finds out whether a queue has commands, wherever they wait.
// Its Oldest gives a queue that never had a worker its minute.
func (r *Roster) count(ctx context.Context, d *destination, control *wire.Control) (total driver.Depth, err error) {
	t := r.cfg.Transport
	add := func(count func(context.Context, string, int) (driver.Depth, error), topic string) {
		if err != nil {
			return
		}
		var depth driver.Depth
		depth, err = count(ctx, topic, 1)
		total.Waiting += depth.Waiting
		total.Delayed += depth.Delayed
		total.Running += max(0, depth.Running)
		total.Oldest = max(total.Oldest, depth.Oldest)
	}
	// Another service that has left nothing in this store may have one of its own, where its workers are listed.
	isKnown := t.Backend.InStore || d.service == r.cfg.Queue || len(control.Commands) > 0
	if isKnown && t.Backend.Depth != nil {
		add(t.Backend.Depth, d.topic())
	}
	if total.Waiting > 0 && !t.Backend.InStore {
		// A broker tells no ages.
		total.Oldest = t.Now().Sub(r.since)
	}
	if t.Outbox != nil {
		add(t.Outbox.Depth, d.topic())
	}
	return total, err
}

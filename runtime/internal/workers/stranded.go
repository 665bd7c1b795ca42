package workers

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

const (
	// overdue is how long a message must have been due, to show that no worker of the first release is there either.
	overdue = 5 * time.Second
	// A sender looks at its queues watchEvery after a send, and repeats what it has logged after remindAfter.
	watchEvery, remindAfter = 5 * time.Second, 10 * time.Minute
)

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
	// served has this process as a worker, or no commands. unserved has some, and has had no worker for a minute. pending may come to that.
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
		r.cfg.Logger.Warn("async: the queue has commands, and has had no worker for a minute; check its name, and that its service runs", "queue", d.topic())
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
			errs = append(errs, fmt.Errorf("the queue %s has commands, and has had no worker for a minute", topic))
		}
	}
	return errors.Join(errs...)
}

func (r *Roster) judge(ctx context.Context, d *destination) (verdict, error) {
	if s := r.self.Load(); s != nil && d.service == r.cfg.Queue && s.Broken().Err() == nil && slices.Contains(s.fixed.Queues, d.queue) {
		return served, nil
	}
	ctx, cancel := driver.WithDefaultTimeout(driver.WithTx(ctx, nil), r.cfg.Timeout)
	defer cancel()
	known, err := r.read(ctx, d.service)
	if err != nil {
		return pending, err
	}
	now, lately := r.cfg.Transport.Now(), false
	for _, w := range known {
		if age := now.Sub(w.Seen); slices.Contains(w.Queues, d.queue) {
			lately = lately || age < absence
		}
	}
	if lately {
		// Its worker may yet die with commands left.
		if v, err := r.judgeStoreOnly(ctx, d, true); v != served || err != nil {
			return pending, err
		}
		return r.judgeByDepth(ctx, d, false)
	}
	control, _, err := r.cfg.Control(ctx, d.service)
	if err != nil || slices.Contains(control.Paused, d.queue) {
		return pending, err
	}
	// Workers of every release announce their commands.
	hadWorker := slices.ContainsFunc(slices.Collect(maps.Values(control.Commands)), func(l wire.Listing) bool { return l.Queue == d.queue })
	v, err := r.judgeStoreOnly(ctx, d, hadWorker)
	var own verdict
	switch {
	case err != nil:
	case r.cfg.Transport.Backend.InStore:
		own, err = r.judgeByRows(ctx, d.topic(), hadWorker)
	// Another service that has left nothing in this store may have one of its own.
	case d.service == r.cfg.Queue || len(control.Commands) > 0:
		own, err = r.judgeByDepth(ctx, d, hadWorker || now.Sub(r.since) >= absence)
	}
	return max(v, own), err
}

// judgeStoreOnly looks at the commands that no worker of the first release takes.
func (r *Roster) judgeStoreOnly(ctx context.Context, d *destination, hadWorker bool) (verdict, error) {
	controlled, err := r.judgeByRows(ctx, wire.FlowTopics(d.topic()), hadWorker)
	if err != nil {
		return controlled, err
	}
	anchored, err := r.judgeByRows(ctx, wire.AnchoredTopic(d.topic()), hadWorker)
	return max(controlled, anchored), err
}

// judgeByDepth is for a broker, which tells no ages. long says that the queue has had no worker for a minute.
func (r *Roster) judgeByDepth(ctx context.Context, d *destination, long bool) (verdict, error) {
	count := r.cfg.Transport.Backend.Depth
	if count == nil {
		return served, nil
	}
	depth, err := count(ctx, d.topic(), 1)
	switch {
	case err != nil:
		return pending, err
	case depth.Waiting > 0 && depth.Running <= 0 && long:
		return unserved, nil
	case depth.Waiting+depth.Delayed+max(0, depth.Running) > 0:
		return pending, nil
	}
	return served, nil
}

func (r *Roster) judgeByRows(ctx context.Context, topic string, hadWorker bool) (verdict, error) {
	t := r.cfg.Transport
	first, err := t.Backlog.List(ctx, driver.Filter{Topic: topic}, "", 1)
	if err != nil || len(first) == 0 {
		return served, err
	}
	now, sent := t.Now(), wire.Time(first[0].Message.Metadata, wire.Sent)
	due := first[0].Due
	if sent.After(due) {
		due = sent
	}
	// A queue that never had a worker gets its minute from its first command.
	if hadWorker && !t.Volatile && now.Sub(due) < overdue || !hadWorker && now.Sub(due) < absence && (sent.IsZero() || now.Sub(sent) < absence) {
		return pending, nil
	}
	if wire.IsRange(topic) {
		topic = wire.RunningTopic(wire.WorkTopic(topic))
	}
	running, err := t.Backlog.List(ctx, driver.Filter{Topic: topic, State: wire.Running}, "", 1)
	if err != nil || len(running) > 0 {
		return pending, err
	}
	return unserved, nil
}

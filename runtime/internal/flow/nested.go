package flow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A nested call has a row like any other command, but only its caller's own rounds lease it. Any other round that finds
// it ready offers it: the row keeps its gates, and sleeps. If it wakes, its caller has gone, and it is cancelled.

const (
	// offerTime is how long a caller has to take its turn, in microseconds.
	offerTime = 5_000_000
	// A caller runs a round after a pause that doubles, between these.
	minLook, maxLook = time.Millisecond, 50 * time.Millisecond
)

// offer reports whether a command that has passed its gates is another process's to start.
func (j *round) offer(r *row) bool {
	if r.Metadata[wire.Nested] == "" || r.Seq == j.call {
		return false
	}
	r.set(wire.Nested, wire.Offered)
	r.to, r.due = wire.InboxTopic(j.topic), j.clock.now+offerTime
	return true
}

func (j *round) withdrawOffer(r *row) {
	if r.Metadata[wire.Nested] != "" {
		r.set(wire.Nested, wire.Waiting)
	}
}

func (j *round) isDeserted(r *row) bool {
	return r.Seq != j.call && (r.Metadata[wire.Nested] == wire.Offered || r.Metadata[wire.Nested] != "" && isLate(r))
}

// resumeCall takes up the offer of an earlier round, or a turn that came during a pause.
func (j *round) resumeCall() {
	if r := j.rows[j.call]; r != nil && !r.stuck {
		if r.Metadata[wire.Nested] == wire.Offered && r.to == wire.InboxTopic(j.topic) {
			r.due = j.clock.now
			j.advance(r)
		} else if r.to == r.Topic && r.to == wire.ReadyTopic(j.topic, r.line.Level) {
			j.advance(r)
		}
	}
}

// CheckChain reports why a nested call could never have its turn. chain has the metadata of its callers.
func CheckChain(route *command.Route, call message.Metadata, chain []message.Metadata) error {
	own, running := wire.GatesIn(call), 0
	for _, md := range chain {
		caller := wire.GatesIn(md)
		if own.Order != "" && own.Order == caller.Order {
			return errors.New("it would wait for ever, since its caller " + md[wire.Command] +
				" is running in the same sequence; call the implementation directly, or send it without waiting")
		}
		if own.Limit != "" && own.Limit == caller.Limit {
			running++
			if running >= route.Flow.Limit {
				return errors.New("it would wait for ever, since its caller " + md[wire.Command] +
					" has the last place of its limit; call the implementation directly, or send it without waiting")
			}
		}
	}
	return nil
}

// Call is a nested call whose message has been stored.
type Call struct {
	flow      *Flow
	topic, id string
	seq       int64
	paused    func() bool
	// turn is set while it has one.
	turn *Turn
}

// Call returns the nested call that has a tracking number. It gets no turn while paused says so. End must follow.
func (f *Flow) Call(topic, id string, paused func() bool) *Call {
	return &Call{flow: f, topic: topic, id: id, paused: paused}
}

func (c *Call) filter() driver.Filter {
	return driver.Filter{Topic: wire.FlowTopics(c.topic), Match: driver.Match{ID: c.id}}
}

// Await gives back any turn that the call has, and waits for the next.
// It returns the context of its lease, which has the [Turn].
func (c *Call) Await(ctx context.Context) (lease context.Context, err error) {
	if c.seq == 0 {
		rows, err := c.flow.cfg.Backlog.List(ctx, c.filter(), "", 1)
		if err != nil || len(rows) == 0 {
			return nil, errors.Join(err, ctx.Err(), cancelledIf(err == nil))
		}
		c.seq = rows[0].Seq
	}
	for pause := minLook; ; pause = min(2*pause, maxLook) {
		v, err := c.round(ctx, c.seq, false)
		switch {
		case len(v.started) > 0:
			d := v.started[0]
			c.turn = d.turn
			return d.msg.Context(), cancelledIf(d.msg.Metadata[wire.Cancelled] != "")
		case v.callGone:
			return nil, driver.ErrCancelled
		case errors.Is(err, driver.ErrClosed):
			return nil, err
		case (v.again || v.sentLeft) && ctx.Err() == nil ||
			ctx.Err() == nil && c.flow.stepFor(ctx, c.topic, func() bool { return c.isOffered(ctx) }):
		case !driver.Sleep(pause, ctx.Done()):
			if !isTrouble(err) {
				err = nil
			}
			return nil, errors.Join(ctx.Err(), err)
		}
	}
}

func (c *Call) isOffered(ctx context.Context) bool {
	found, _ := c.flow.cfg.Store.Read(ctx, driver.Query{Seqs: []int64{c.seq}})
	return len(found.Rows) == 0 || found.Rows[0].Metadata[wire.Nested] == wire.Offered
}

func cancelledIf(cancelled bool) error {
	if cancelled {
		return driver.ErrCancelled
	}
	return nil
}

func (c *Call) round(ctx context.Context, call int64, acked bool) (verdict, error) {
	req := request{topic: c.topic, call: call, callPaused: c.paused(), intake: batchSize}
	if c.turn != nil {
		req.ended = []ending{c.turn.ending}
		req.ended[0].acked = acked
	}
	v, err := c.flow.run(ctx, func() request { return req }, func() {})
	if c.turn != nil && err == nil && !slices.Contains(v.unsettled, req.ended[0]) {
		c.turn.Drop()
		c.turn = nil
	}
	return v, err
}

// End removes the call's row. If that fails until ctx ends, a worker finds it deserted.
func (c *Call) End(ctx context.Context) {
	if c.turn == nil {
		_, _ = c.flow.cfg.Backlog.Cancel(ctx, c.filter())
		return
	}
	defer c.turn.Drop()
	for misses := 0; ; misses++ {
		_, err := c.round(ctx, 0, true)
		if c.turn == nil || errors.Is(err, driver.ErrClosed) || !driver.Pause(ctx, misses) {
			return
		}
	}
}

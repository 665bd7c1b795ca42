package flow

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxStale is how often a round is run again at once, without the rows that were in its way.
// The last time, it only stores its endings.
const maxStale = 4

// Config is what flow control needs.
type Config struct {
	// Service is the service's queue.
	Service string
	Store   driver.Flow
	Backlog driver.Backlog
	Routes  *command.Table
	// Now, Steps and Advance are the backend's, as [driver.Driver] describes them.
	Now     func() time.Time
	Steps   func(topic string, step driver.Step)
	Advance func(to time.Time)
}

// Flow is the flow control of one service, in one process.
type Flow struct {
	cfg Config
	// rules has the *rule of each *command.Route, and stepped the *Feed of each topic that a test steps.
	rules, stepped sync.Map
	// lag is how long a round takes.
	lag estimate
}

// New returns a flow control, which needs no start.
func New(cfg Config) *Flow { return &Flow{cfg: cfg} }

// Turn is a delivery's right to start.
type Turn struct {
	// HasWorker says that one was taken for it, which its receiver has to free.
	HasWorker bool
	driver.Lease

	// feed is nil for a nested call.
	feed   *Feed
	left   atomic.Bool
	ending ending
	window window
}

type turnKey struct{}

// TurnFrom returns the turn in a delivery's context, or nil.
func TurnFrom(ctx context.Context) *Turn {
	t, _ := ctx.Value(turnKey{}).(*Turn)
	return t
}

// Leave says that the command no longer has or needs a worker, and only has to be settled.
func (t *Turn) Leave() {
	if t.feed != nil && t.left.CompareAndSwap(false, true) {
		t.feed.settling.Add(1)
	}
}

// delivery is a command that a round has leased.
type delivery struct {
	msg  *message.Message
	turn *Turn
	// ended closes when its feed has its ending.
	ended chan struct{}
}

// run commits a round. ask is called once it has the lock, so that what happened during the wait is in it.
// undo is called for each try that was not committed.
func (f *Flow) run(ctx context.Context, ask func() request, undo func()) (verdict, error) {
	stuck := map[int64]bool{}
	for stale := 0; ; stale++ {
		var j *round
		claims, err := f.cfg.Store.Rearrange(ctx, f.cfg.Service,
			func(read func(driver.Query) (driver.Found, error)) (driver.Changes, error) {
				j = &round{
					view: view{
						flow:  f,
						read:  read,
						stuck: stuck,
						rows:  map[int64]*row{},
						gates: map[wire.Gate]*gate{},
						lines: map[string]*line{},
					},
					request:     ask(),
					onlyEndings: stale == maxStale && len(stuck) > 0,
					verdict:     verdict{windows: map[int64]window{}, crashed: map[int64]bool{}, stuck: len(stuck) > 0},
				}
				c, err := j.decide()
				j.changed = !c.IsEmpty()
				return c, err
			})
		if err == nil {
			if len(claims) > 0 {
				f.lag.see(f.cfg.Now().Sub(j.clock.sent) + micros(j.clock.at-j.clock.now))
			}
			j.started = f.deliveries(j, claims)
			return j.verdict, nil
		}
		undo()
		inTheWay, ok := errors.AsType[*driver.StaleError](err)
		if !ok || stale == maxStale || ctx.Err() != nil {
			return verdict{}, err
		}
		for _, seq := range inTheWay.Seqs {
			stuck[seq] = true
		}
	}
}

func (f *Flow) deliveries(j *round, claims []driver.Claim) (list []delivery) {
	for _, c := range claims {
		r := j.rows[c.Seq]
		t := &Turn{
			HasWorker: !j.crashed[c.Seq], Lease: c.Lease, window: j.windows[c.Seq],
			ending: ending{seq: c.Seq, token: c.Token, gates: r.gates, level: r.line.Level},
		}
		if c.Message.Metadata[wire.Row] = strconv.FormatInt(c.Seq, 10); j.crashed[c.Seq] {
			c.Message.Metadata[wire.Redelivered] = "true"
		}
		c.Message.SetContext(context.WithValue(c.Message.Context(), turnKey{}, t))
		list = append(list, delivery{c.Message, t, make(chan struct{})})
	}
	return list
}

// isTrouble reports an error other than that rows were in the way.
func isTrouble(err error) bool { return err != nil && !errors.As(err, new(*driver.StaleError)) }

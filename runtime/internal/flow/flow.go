package flow

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxStale is how often a round is run again at once, without the rows that were in its way.
const maxStale = 3

// Config is what flow control needs.
type Config struct {
	// Service is the service's queue.
	Service string
	Store   driver.Flow
	Backlog driver.Backlog
	Routes  *command.Table
	// Now and Steps are the backend's, as [driver.Driver] describes them.
	Now    func() time.Time
	Steps  func(topic string, step driver.Step)
	Outage *outage.Log
}

// Flow is the flow control of one service, in one process.
type Flow struct {
	cfg Config
	// rules has the *rule of each *command.Route, and stepped the *Feed of each topic that a test steps.
	rules, stepped sync.Map
	delays         delays
}

// New returns a flow control, which needs no start.
func New(cfg Config) *Flow { return &Flow{cfg: cfg} }

// Turn is a delivery's right to start.
type Turn struct {
	// HasWorker says that one was taken for it, which its receiver has to free.
	HasWorker bool
	driver.Lease

	flow   *Flow
	ending ending
	window window
}

type turnKey struct{}

// TurnFrom returns the turn in a delivery's context, or nil.
func TurnFrom(ctx context.Context) *Turn {
	t, _ := ctx.Value(turnKey{}).(*Turn)
	return t
}

// Await waits, for a moment at most, until the command's rate lets it start. It reports false if that time has passed.
func (t *Turn) Await() bool {
	if t.window.until.IsZero() {
		return true
	}
	time.Sleep(time.Until(t.window.from))
	if time.Now().After(t.window.until) {
		t.flow.delays.missed()
		return false
	}
	t.flow.delays.inTime()
	return true
}

// delivery is a command that a round has leased.
type delivery struct {
	msg  *message.Message
	turn *Turn
	// ended closes when its feed has its ending.
	ended chan struct{}
}

// run commits a round. undo is called for each try of it that was not committed.
func (f *Flow) run(ctx context.Context, req request, undo func()) (verdict, error) {
	stuck := map[int64]bool{}
	for stale := 0; ; stale++ {
		var j *round
		claims, err := f.cfg.Store.Rearrange(ctx, f.cfg.Service, func(read func(driver.Query) (driver.Found, error)) (driver.Changes, error) {
			j = &round{
				view:    view{flow: f, read: read, stuck: stuck, rows: map[int64]*row{}, gates: map[wire.Gate]*gate{}, lines: map[string]*line{}},
				request: req, verdict: verdict{windows: map[int64]window{}, crashed: map[int64]bool{}, stuck: len(stuck) > 0},
			}
			c, err := j.decide()
			j.changed = !c.IsEmpty()
			return c, err
		})
		if err == nil {
			if len(claims) > 0 {
				f.delays.roundTook(f.cfg.Now().Sub(j.clock.sent) + micros(j.clock.at-j.clock.now))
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
			HasWorker: !j.crashed[c.Seq], Lease: c.Lease, flow: f, window: j.windows[c.Seq],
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

// isTrouble reports an error that is worth a line in the log.
func isTrouble(err error) bool { return err != nil && !errors.As(err, new(*driver.StaleError)) }

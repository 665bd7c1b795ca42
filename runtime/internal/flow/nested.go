package flow

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
)

// A nested call has a row like any other command, but only its caller's own rounds start it. Its row is therefore
// never due sooner than offerTime ahead. If it does fall due, its caller has gone, and a worker drops it.

const (
	// offerTime is how long a caller has to take its turn.
	offerTime = 5 * time.Second
	// A caller looks for its turn after a pause that doubles, between these.
	minLook, maxLook = time.Millisecond, 50 * time.Millisecond
)

// AsNested makes an envelope that of a nested call.
func AsNested(e *driver.Envelope) {
	e.Own = true
	e.Keys.Nested = true
	e.Keys.Gather = ""
	e.Wait = offerTime
}

// offer gives a nested call its turn. A second offer adds no time, or a deserted row would never fall due.
func (r *round) offer(c *row) {
	until := r.now + offerTime.Microseconds()
	if c.State != driver.Blocked {
		until = min(until, c.Due)
	}
	c.State = driver.ReadyAt(c.Level())
	c.Due = until
	r.offered = append(r.offered, c.Seq)
}

// Caller is a command whose method waits for a nested call.
type Caller struct {
	Command string
	Keys    driver.Keys
}

// CheckChain reports why a nested call could never have its turn.
func (f *Flow) CheckChain(name string, keys driver.Keys, chain []Caller) error {
	running := 0
	for _, caller := range chain {
		if keys.Order != "" && keys.Order == caller.Keys.Order {
			return errors.New("it would wait for ever, since its caller " + caller.Command +
				" is running in the same sequence; call the implementation directly, or send it without waiting")
		}
		if keys.Limit == "" || keys.Limit != caller.Keys.Limit {
			continue
		}
		running++
		if running >= f.limitOf(name, keys.Limit) {
			return errors.New("it would wait for ever, since its caller " + caller.Command +
				" has the last place of its limit; call the implementation directly, or send it without waiting")
		}
	}
	return nil
}

// Call is a nested call whose row has been stored.
type Call struct {
	flow *Flow
	row  driver.Row
	// offered is raised when its turn may have come, and gone closes when its row has.
	offered, gone chan struct{}
}

// calls has the nested calls that wait in this process. One query looks for the turns of all.
type calls struct {
	mu      sync.Mutex
	waiting map[int64]*Call
	// looked is when that query last began.
	looked time.Time
}

func (cs *calls) offer(seqs []int64) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, seq := range seqs {
		if c := cs.waiting[seq]; c != nil && len(c.offered) == 0 {
			c.offered <- struct{}{}
		}
	}
}

// Call returns the nested call that has a tracking number.
func (f *Flow) Call(ctx context.Context, id string) (*Call, error) {
	found, err := driver.Find(ctx, f.cfg.Store, id)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, driver.ErrCancelled
	}
	return &Call{flow: f, row: found[0].Row, offered: make(chan struct{}, 1), gone: make(chan struct{})}, nil
}

// Await waits for the call's turn. The lease that it returns may be that of a row which is cancelled.
func (c *Call) Await(ctx context.Context) (scheduler.Start, error) {
	f := c.flow
	f.calls.mu.Lock()
	f.calls.waiting[c.row.Seq] = c
	f.calls.mu.Unlock()
	defer func() {
		f.calls.mu.Lock()
		defer f.calls.mu.Unlock()
		delete(f.calls.waiting, c.row.Seq)
	}()
	request := scheduler.Request{Topic: c.row.Topic, Rows: []int64{c.row.Seq}, Calling: true}
	for pause := minLook; ; {
		outcome, err := f.Decide(ctx, request)
		f.passOn(c.row.Topic, outcome)
		if len(outcome.Started) > 0 {
			return outcome.Started[0], nil
		}
		if errors.Is(err, driver.ErrClosed) {
			return scheduler.Start{}, err
		}
		if f.cfg.Stepper != nil && ctx.Err() == nil && f.cfg.Stepper.StepFlow(ctx, c.opensAt(ctx)) {
			continue
		}
		if failure := c.awaitOffer(ctx, &pause); failure != nil {
			if errors.Is(err, driver.ErrLocked) {
				err = nil
			}
			return scheduler.Start{}, errors.Join(failure, err)
		}
	}
}

// opensAt returns when the rate that the call waits for has room, or else zero.
func (c *Call) opensAt(ctx context.Context) time.Time {
	found, _ := c.flow.cfg.Store.List(ctx, driver.Filter{Part: driver.All, Seqs: []int64{c.row.Seq}}, "", 1)
	if len(found) == 0 || found[0].State == driver.Blocked {
		return time.Time{}
	}
	return time.UnixMicro(found[0].Due).Add(-offerTime)
}

func (c *Call) awaitOffer(ctx context.Context, pause *time.Duration) error {
	for {
		select {
		case <-c.offered:
			return nil
		case <-c.gone:
			return driver.ErrCancelled
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(*pause):
			c.flow.lookForTurns(ctx, *pause)
			*pause = min(2**pause, maxLook)
		}
	}
}

// lookForTurns reads the rows of all calls that wait, unless that was done within a pause.
func (f *Flow) lookForTurns(ctx context.Context, pause time.Duration) {
	cs := &f.calls
	cs.mu.Lock()
	if time.Since(cs.looked) < pause {
		cs.mu.Unlock()
		return
	}
	cs.looked = time.Now()
	missing := maps.Clone(cs.waiting)
	cs.mu.Unlock()

	seqs := slices.Sorted(maps.Keys(missing))
	filter := driver.Filter{Part: driver.All, Seqs: seqs, Match: driver.Match{NoPayloads: true}}
	found, err := f.cfg.Store.List(driver.WithTx(ctx, nil), filter, "", len(seqs))
	if err != nil {
		return
	}
	var offered []int64
	for _, r := range found {
		delete(missing, r.Seq)
		if r.State != driver.Blocked {
			offered = append(offered, r.Seq)
		}
	}
	cs.offer(offered)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range missing {
		if !driver.Closed(c.gone) {
			close(c.gone)
		}
	}
}

// Abandon cancels a call that has no turn. If that fails, a worker finds it deserted.
func (c *Call) Abandon(ctx context.Context) {
	_, _ = c.flow.cfg.Store.Cancel(ctx, driver.Filter{Topic: c.row.Topic, Match: driver.Match{ID: c.row.ID}})
}

// Package leases gives the deliveries of a Watermill pair the leases that the pair lacks. A pair may deliver a message
// again while its method runs, and never says that a consumer has vanished. A record for each try tells a slow method
// from a vanished consumer: among all processes if there is a store, and otherwise within this process.
//
// The rule of leases: a message is dropped as a [Repeat] only if the outcome of that very try is stored. Whenever the
// record cannot be read, the command runs.
package leases

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// Length is how long a lease lasts, by the clock of its worker, from its last renewal.
	Length = 3 * renewEvery
	// renewEvery also bounds each call to the store, which commands are not to wait for.
	renewEvery = 2 * time.Second
	// heldKeep is how long a crash can be told from its record.
	heldKeep = 24 * time.Hour
	// The record of a try that has ended lasts for slowKeep if another delivery is likely.
	// Otherwise it costs room for each command.
	slowKeep, sharedKeep, localKeep = time.Hour, time.Minute, 10 * time.Second

	activity = "record which commands run"
)

// Keeper has the leases of one process.
type Keeper struct {
	// Records is a store if Shared, and else this process's memory.
	Records driver.Store
	Shared  bool
	Outage  *outage.Log

	// held has this process's by key. It knows that they are alive, even when it cannot renew them.
	held sync.Map
	// restUntil spares commands the wait for a store that has just failed. It is in Unix nanoseconds.
	restUntil atomic.Int64
}

// Try is what is known of a delivery that is about to run.
type Try struct {
	// Key is from [wire.LeaseKey].
	Key string
	// Unique says that only a copy of the message can have that key.
	// A foreign producer may send the same bytes twice, and mean it.
	Unique bool
	// Copy says that it has [wire.Copy].
	Copy bool
}

// Finding is what has become of a try.
type Finding int

const (
	// New is a try that is to run.
	New Finding = iota
	// Running is one that another delivery has.
	Running
	// Crashed is one whose worker has vanished.
	Crashed
	// Repeat is one that has ended.
	Repeat
)

// Take gives a try's lease to this delivery, if it is [New] or [Crashed].
// The lease may be nil even then, and must otherwise be ended.
func (k *Keeper) Take(try Try) (*Lease, Finding) {
	l := &Lease{keeper: k, try: try, writing: make(chan struct{}, 1)}
	if other, taken := k.held.LoadOrStore(try.Key, l); taken {
		other.(*Lease).slow.Store(true)
		return nil, try.beside()
	}
	found, won := New, false
	if time.Now().UnixNano() >= k.restUntil.Load() {
		var err error
		if found, won, err = l.take(); err != nil {
			k.restUntil.Store(time.Now().Add(Length).UnixNano())
		}
		k.note(err)
	}
	if !won {
		k.held.Delete(try.Key)
		return nil, found
	}
	defer l.lock()()
	l.renewal = time.AfterFunc(renewEvery, l.renew)
	return l, found
}

// beside is the finding for a try whose lease another delivery has.
func (t Try) beside() Finding {
	if t.Unique {
		return Running
	}
	return New
}

func (k *Keeper) note(err error) {
	if err == nil {
		k.Outage.Worked(activity)
	} else if !errors.Is(err, driver.ErrClosed) {
		k.Outage.Failed(activity, redact.Error(err))
	}
}

// Lease is one delivery's. It is renewed until it ends.
type Lease struct {
	keeper *Keeper
	try    Try
	// slow says that it has been renewed, or that there has been another delivery.
	slow atomic.Bool

	// writing guards the rest. A mutex, held through a call to the store, would stop the clock of a test in fake time.
	writing chan struct{}
	version int64
	// renewal is nil once it has ended.
	renewal *time.Timer
}

func (l *Lease) lock() (unlock func()) {
	l.writing <- struct{}{}
	return func() { <-l.writing }
}

func (l *Lease) take() (found Finding, won bool, err error) {
	ctx, cancel := driver.WithTimeout(context.Background(), renewEvery)
	defer cancel()
	for {
		if err = l.hold(ctx); !errors.Is(err, driver.ErrConflict) {
			if err != nil {
				return New, false, err
			}
			return found, true, nil
		}
		r, err := l.keeper.Records.Get(ctx, l.try.Key)
		if err != nil {
			return New, false, err
		}
		// One that has just expired, or cannot be read, is as good as none.
		var earlier wire.Lease
		_ = json.Unmarshal(r.Value, &earlier)
		switch l.version, found = r.Version, New; {
		// Without a store, a person replays a dead letter by sending it again, perhaps just as it first was.
		case earlier.Ended && (l.keeper.Shared || !earlier.Failed || l.try.Copy):
			return Repeat, false, nil
		case earlier.Until.After(time.Now()):
			return l.try.beside(), false, nil
		case !earlier.Until.IsZero():
			// Its message may come yet again, after the next crash.
			found = Crashed
			l.slow.Store(true)
		}
	}
}

func (l *Lease) hold(ctx context.Context) error {
	return l.write(ctx, wire.Lease{Until: time.Now().Add(Length)}, heldKeep)
}

// write counts the version up even if it fails, since it may have been stored all the same.
func (l *Lease) write(ctx context.Context, value wire.Lease, keep time.Duration) error {
	l.version++
	return l.keeper.Records.Commit(ctx, driver.Write{
		Set: []driver.Record{{Key: l.try.Key, Version: l.version, Value: wire.Marshal(&value), Keep: keep}},
	})
}

func (l *Lease) renew() {
	defer l.lock()()
	if l.renewal == nil {
		return
	}
	l.slow.Store(true)
	l.renewal.Reset(renewEvery)
	ctx, cancel := context.WithTimeout(context.Background(), renewEvery)
	defer cancel()
	// If this keeps failing, the worst outcome is a duplicate.
	_ = l.hold(ctx)
}

// Release ends the lease of a try that is to come again. It does nothing to a nil lease.
func (l *Lease) Release() { l.end(wire.Lease{}) }

// End ends the lease of a try whose result is stored.
func (l *Lease) End(failed bool) { l.end(wire.Lease{Ended: l.try.Unique, Failed: failed}) }

func (l *Lease) end(value wire.Lease) {
	if l == nil {
		return
	}
	defer l.lock()()
	l.renewal.Stop()
	l.renewal = nil
	defer l.keeper.held.Delete(l.try.Key)
	keep := localKeep
	if l.slow.Load() {
		keep = slowKeep
	} else if l.keeper.Shared {
		keep = sharedKeep
	}
	ctx, cancel := driver.WithTimeout(context.Background(), renewEvery)
	defer cancel()
	if err := l.write(ctx, value, keep); !errors.Is(err, driver.ErrConflict) {
		l.keeper.note(err)
	}
}

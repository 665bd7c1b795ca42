package driver

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"
)

// ErrCancelled is the cause with which a cancelled command's context ends.
var ErrCancelled = errors.New("the command was cancelled")

// Lease is a row that this process has claimed. As a context, it ends before any other process can claim the row.
// The store renews it until it is settled or dropped.
type Lease struct {
	Scope
	// Row is as it was before the claim, apart from what flow control has changed with that.
	Row     Row
	Token   int64
	Message *message.Message
	Keeper  Keeper
	// Slow says that the claim took so long that a cancellation may have stopped waiting for it, and flagged the row.
	Slow bool

	cancelling sync.Mutex
	cancelled  bool
	erased     atomic.Bool
	onCancel   func()
}

// Keeper is a store's part of one [Lease].
type Keeper interface {
	// Held reports whether it is certain that no other process can have the row yet.
	Held() bool
	// Drop leaves the lease to run out, unless it has been settled.
	Drop()
	// Recheck asks the store now. After nil, any cancellation that had committed has been told.
	Recheck(ctx context.Context) error
}

// OnCancel sets the one function to call when the command is cancelled, which the store tells within a second.
// It calls fn at once if that has happened.
func (l *Lease) OnCancel(fn func()) {
	l.cancelling.Lock()
	defer l.cancelling.Unlock()
	l.onCancel = fn
	if l.cancelled {
		fn()
	}
}

// Cancel is how the store tells of that. It may be called more than once.
func (l *Lease) Cancel() {
	l.cancelling.Lock()
	defer l.cancelling.Unlock()
	l.cancelled = true
	if l.onCancel != nil {
		l.onCancel()
	}
}

// Erase is Cancel for a row that cannot be erased until its method has given up the store's only write lock.
func (l *Lease) Erase() {
	l.erased.Store(true)
	l.Cancel()
}

// IsErased reports whether the command is known to be erased.
func (l *Lease) IsErased() bool { return l.Row.Erased || l.erased.Load() }

// Take leases those of some rows that are still as they were read, and that nobody else has.
func Take(ctx context.Context, s Store, rows []Row) (leases []*Lease, err error) {
	read := make(map[int64]*Row, len(rows))
	var look Look
	for i := range rows {
		read[rows[i].Seq] = &rows[i]
		look.Seqs = append(look.Seqs, rows[i].Seq)
	}
	err = s.Round(ctx, func(round Round) error {
		facts, err := round.Look(look)
		if err != nil {
			return err
		}
		var changes Changes
		for _, r := range facts.Rows {
			if was := read[r.Seq]; r.Locked && !r.Running && r.State == was.State && r.Due == was.Due {
				changes.Leases = append(changes.Leases, Change{From: r, To: r})
			}
		}
		if len(changes.Leases) > 0 {
			leases, err = round.Commit(changes)
		}
		return err
	})
	return leases, err
}

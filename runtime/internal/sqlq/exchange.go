package sqlq

import (
	"context"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Exchange implements [driver.Store].
func (e *Engine) Exchange(
	ctx context.Context, remove []*driver.Settlement, claims []driver.Claim,
) (x driver.Exchanged, err error) {
	w := work{remove: remove}
	for _, c := range claims {
		w.claims = append(w.claims, Claim{Claim: c, Salt: newSalt(), Lease: e.settings.Lease})
	}
	a, err := e.do(ctx, e.fetches, w)
	if err != nil {
		return x, e.failed(ctx, "take commands", err)
	}
	e.report("take commands", nil)
	removed, locked := setOf(a.removed), setOf(a.locked)
	x.Removed = make([]error, len(remove))
	for i, s := range remove {
		switch token := s.Lease.Token; {
		case removed[token]:
			e.settled(s)
		case locked[token]:
			x.Removed[i] = driver.ErrLocked
		default:
			x.Removed[i] = driver.ErrLeaseLost
		}
	}
	x.Claimed = make([][]*driver.Lease, len(claims))
	for i, rows := range a.claimed {
		for j := range rows {
			x.Claimed[i] = append(x.Claimed[i], e.take(&rows[j], w.claims[i].Salt+rows[j].Seq, a.since))
		}
	}
	return x, nil
}

// settled follows the commit of a settlement.
func (e *Engine) settled(s *driver.Settlement) {
	e.leases.drop(s.Lease.Token)
	if s.Removes() && s.Ending != nil {
		e.pruner.remembered(s.Ending)
	}
	if s.Lease.Row.Once {
		e.watcher.hurry(subject{id: s.Lease.Row.ID})
	}
}

// failed logs the error of an exchange or a round, and says what kind it is.
func (e *Engine) failed(ctx context.Context, activity string, err error) error {
	switch fault := e.db.Classify(err); {
	case ctx.Err() != nil || errors.Is(err, driver.ErrClosed):
		return e.named(err)
	case fault == Busy || errors.Is(err, ErrOccupied):
		// Nothing is wrong, and nothing has changed.
		return e.named(fmt.Errorf("%w: %w", driver.ErrLocked, err))
	case fault == Refused:
		err = fmt.Errorf("%w: %w", driver.ErrRefused, err)
	}
	e.report(activity, err)
	return e.named(err)
}

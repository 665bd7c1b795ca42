// Package batches queues many commands together, counts their ends, and queues one more after the last.
//
// A batch is a record that commits together with its members. Each member's end adds to
// the batch's tally in the same commit. The rule of batches: the command that follows one is queued by the one
// commit that marks its record as finished, and only once every member has been in a final state or is gone.
package batches

import (
	"context"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Batches is those of one service.
type Batches struct {
	Queue string
	// Records commits a batch's record, and tells the telemetry of the command that follows it.
	// Commit takes members as they are.
	Records records.Store
	Commit  func(context.Context, driver.Write) error
	Store   driver.Store
	Keys    *dedupe.Keys
	Now     func() time.Time
	// OneWriter says that the store takes no write beside an open transaction.
	OneWriter bool
	// Retention is how long progress can be read after a batch has finished.
	Retention time.Duration
}

// Progress is as async.BatchProgress describes it.
type Progress struct{ Total, Pending, Succeeded, Rejected, Dead, Cancelled, Expired int }

// Progress returns that of a batch, of this service or another, and reports whether there is one.
func (bs *Batches) Progress(ctx context.Context, service, id string) (p Progress, found bool, err error) {
	p, state, err := bs.read(ctx, service, id)
	return p, state != nil, err
}

// read gives no state for a batch that is unknown.
func (bs *Batches) read(ctx context.Context, service, id string) (p Progress, _ *wire.BatchState, err error) {
	state, err := records.LoadInTx[wire.BatchState](ctx, bs.Records, wire.BatchKey(service, id))
	if err != nil || state.Version == 0 {
		return p, nil, err
	}
	if finished := state.Value.Finished; !finished.IsZero() && bs.Now().Sub(finished) >= bs.Retention {
		// No worker may have come to forget it.
		if needed, err := bs.isNeeded(ctx, id, &state.Value); err != nil || !needed {
			return p, nil, err
		}
	}
	t, err := bs.tally(ctx, service, id)
	if err != nil {
		return p, nil, err
	}
	p = Progress{
		Total: state.Value.Total, Succeeded: t[wire.Succeeded], Rejected: t[wire.Rejected],
		Cancelled: t[wire.CancelledState], Expired: t[wire.Expired],
	}
	p.Dead = t[wire.Dead] - t[wire.Replayed] + state.Value.Lost
	p.Pending = max(0, p.Total-t.ended()-state.Value.Lost)
	return p, &state.Value, nil
}

// Has reports whether a batch's progress is still kept.
func (bs *Batches) Has(ctx context.Context, service, id string) (bool, error) {
	_, state, err := bs.read(ctx, service, id)
	return state != nil, err
}

// tally is the counts of a batch, by kind.
type tally map[string]int

func (bs *Batches) tally(ctx context.Context, service, id string) (tally, error) {
	ctx, cancel := driver.WithDefaultTimeout(driver.WithTx(ctx, nil), bs.Records.Timeout)
	defer cancel()
	counts, err := bs.Store.Tally(ctx, wire.TallyName(service, id))
	return counts, redact.Error(err)
}

// ended is the number of members that are in a final state.
func (t tally) ended() int {
	return t[wire.Succeeded] + t[wire.Rejected] + t[wire.Dead] + t[wire.CancelledState] + t[wire.Expired] -
		t[wire.Replayed]
}

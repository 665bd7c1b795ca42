package async

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// firstCall is the holder of a dedupe key, and the version of its record.
type firstCall struct {
	wire.Dedupe
	version int64
}

// commitOnce commits batch together with the call's key, or returns the call that has the key.
func (c *outgoing) commitOnce(ctx context.Context, batch driver.Batch, over int64) (firstCall, error) {
	key := wire.DedupeKey(c.queue, c.spec.Name, *c.dedupe)
	own := firstCall{wire.Dedupe{ID: c.msg.UUID, Arguments: wire.Digest(c.msg.Payload), Tracked: c.tracked, Waits: c.waits}, over + 1}
	// The key comes first: in a caller's transaction, a conflict undoes nothing before it.
	batch.Set = append([]driver.Record{{Key: key, Version: own.version, Value: wire.Marshal(&own.Dedupe), Keep: c.cfg.DedupeRetention}}, batch.Set...)
	for misses := 0; ; misses++ {
		conflict := c.commit(ctx, batch)
		if !errors.Is(conflict, driver.ErrConflict) {
			return own, conflict
		}
		record, err := c.store.Get(ctx, key)
		first := firstCall{version: record.Version}
		switch {
		case err == nil && record.Version > 0:
			if err = json.Unmarshal(record.Value, &first.Dedupe); err == nil {
				return first, own.repeats(first)
			}
		case err == nil && driver.Pause(ctx, misses):
			// The key has just expired.
			continue
		}
		if err = fmt.Errorf("read the dedupe key: %w", redact(errors.Join(err, ctx.Err()))); driver.IsNotSent(conflict) {
			err = driver.NotSent(err)
		}
		return own, err
	}
}

// repeats reports why first cannot stand in for c.
func (c firstCall) repeats(first firstCall) error {
	var why string
	switch {
	case c.Arguments != first.Arguments:
		why = "a call with other arguments"
	case c.Tracked && !first.Tracked:
		why = "a plain send, whose outcome is not recorded"
	case first.Waits && !c.Waits:
		why = "a call that waits, which is dropped once its caller gives up"
	default:
		return nil
	}
	return driver.NotSent(fmt.Errorf("%w by %s", ErrKeyReused, why))
}

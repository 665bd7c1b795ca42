package async

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// shared is a record that several processes change.
type shared interface {
	wire.Control | wire.Timer | wire.Progress
}

// versioned is a record's value. A missing record has version 0.
type versioned[T shared] struct {
	value   T
	version int64
	// stored is the record as it was read, with the keys of later releases.
	stored []byte
}

func load[T shared](ctx context.Context, c *core, key string) (v versioned[T], err error) {
	ctx, cancel := driver.WithDefaultTimeout(driver.WithTx(ctx, nil), c.cfg.SendTimeout)
	defer cancel()
	r, err := c.records.Get(ctx, key)
	if err != nil || r.Version == 0 {
		return v, redact(err)
	}
	if err := json.Unmarshal(r.Value, &v.value); err != nil {
		return v, fmt.Errorf("the record %s cannot be read: %w", key, err)
	}
	v.version, v.stored = r.Version, r.Value
	return v, nil
}

// errUnchanged tells [update] to write nothing.
var errUnchanged = errors.New("unchanged")

// update changes a record, and starts again if another process was quicker. The messages that
// change returns commit with it, if there is a store. Each read and write has its own timeout.
func update[T shared](ctx context.Context, c *core, key string, change func(context.Context, *versioned[T]) ([]driver.Envelope, error)) (versioned[T], error) {
	if driver.TxFrom(ctx) != nil {
		return versioned[T]{}, errors.New("this cannot be part of the context's transaction; do it after that has ended")
	}
	for {
		v, err := load[T](ctx, c, key)
		var put []driver.Envelope
		if err == nil {
			put, err = change(ctx, &v)
		}
		if errors.Is(err, errUnchanged) {
			return v, nil
		} else if err != nil {
			return v, err
		}
		v.version++
		record := driver.Record{Key: key, Version: v.version, Value: wire.Rewrite(v.stored, &v.value), Keep: driver.Forever}
		if err = c.commitRecord(ctx, record, put); !errors.Is(err, driver.ErrConflict) {
			return v, err
		}
	}
}

func (c *core) commitRecord(ctx context.Context, r driver.Record, put []driver.Envelope) error {
	ctx, cancel := driver.WithDefaultTimeout(driver.Urgent(ctx), c.cfg.SendTimeout)
	defer cancel()
	if c.store == nil {
		return c.records.Commit(ctx, driver.Batch{Set: []driver.Record{r}})
	}
	return c.commit(ctx, driver.Batch{Set: []driver.Record{r}, Put: put})
}

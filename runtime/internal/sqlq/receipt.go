package sqlq

import (
	"context"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A commit whose answer is lost may have happened, or may yet. So one that has a message which must be inserted only
// once also inserts a receipt. Its sender then tries to take that receipt's key.
// If it can, the commit has not happened, and never will.

const (
	// receiptPrefix starts with a slash, as no service's key does.
	receiptPrefix = "/receipt/"
	// receiptKeep outlasts any commit that is on its way. A sender asks for only half of that time.
	receiptKeep = 10 * time.Minute
	void        = "void"
)

func addReceipt(step *Step) (key string) {
	key = receiptPrefix + wire.NewID()
	step.Insert = append(step.Insert, Records([]driver.Record{{Key: key, Version: 1, Keep: receiptKeep}}))
	return key
}

// hasCommitted settles what has become of the commit that has a receipt.
func (e *Engine) hasCommitted(ctx context.Context, receipt string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, receiptKeep/2)
	defer cancel()
	take := driver.Write{Set: []driver.Record{{Key: receipt, Version: 1, Value: []byte(void), Keep: receiptKeep}}}
	_, err := e.do(ctx, nil, work{Write: take})
	if !errors.Is(err, driver.ErrConflict) {
		return false, err
	}
	for misses := 0; ; misses++ {
		r, err := e.Get(ctx, receipt)
		if err == nil || !driver.Pause(ctx, misses) {
			return r.Version > 0 && string(r.Value) != void, err
		}
	}
}

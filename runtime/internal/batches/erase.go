package batches

import (
	"context"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Erase takes from each open batch the command that is to follow it, if that matches.
func (bs *Batches) Erase(ctx context.Context, service string, matches func(*wire.Template) (bool, error)) error {
	return bs.eachOpen(ctx, service, func(ids []string) error {
		keys := make([]string, len(ids))
		for i, id := range ids {
			keys[i] = wire.BatchKey(service, id)
		}
		found, err := bs.Store.GetAll(ctx, keys)
		for i := 0; err == nil && i < len(found); i++ {
			err = bs.eraseFollower(ctx, found[i], matches)
		}
		return err
	})
}

func (bs *Batches) eraseFollower(
	ctx context.Context,
	r driver.Record,
	matches func(*wire.Template) (bool, error),
) error {
	s, err := records.Decode[wire.BatchState](r)
	if err != nil || s.Value.Then == nil {
		return err
	}
	if isMatch, err := matches(s.Value.Then); err != nil || !isMatch {
		return err
	}
	// The only other change is the batch's end, which queues the follower. The eraser then finds its row.
	s.Value.Then = nil
	err = bs.Records.Commit(ctx, driver.Write{Set: []driver.Record{s.Next(r.Key, driver.Forever)}})
	if errors.Is(err, driver.ErrConflict) {
		return nil
	}
	return err
}

package async

import (
	"context"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/worker"
)

// Progress is how far a method says that it has come.
type Progress struct {
	// Done and Total are in any unit. Total may be zero if it is unknown.
	Done, Total int64
	// Cursor tells a later try where to go on. It has at most 4 KiB, and [Config.Cipher] encrypts it.
	Cursor string
}

// SetProgress stores how far the method that was given ctx has come. [Status] and [BacklogEntry] show the latest
// progress, and a later try of the command finds it in [Info]. SetProgress needs a store, and joins the context's
// transaction, so that a cursor can commit together with the work that it stands for.
//
// The error matches [ErrLeaseLost] if another worker may have the command. In an inline call, SetProgress stores
// nothing and returns nil.
func SetProgress(ctx context.Context, p Progress) error {
	if err := worker.SetProgress(ctx, progress.Progress(p)); err != nil {
		return fmt.Errorf("async: set progress: %w", err)
	}
	return nil
}

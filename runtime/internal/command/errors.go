package command

import (
	"errors"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/observe"
)

// MayRunError says that a command may have been queued. It is returned bare, for the bus to turn into its own.
type MayRunError struct {
	ID  string
	Err error
}

func (e *MayRunError) Error() string {
	return fmt.Sprintf("%v; the command may still run, as %s", e.Err, e.ID)
}

func (e *MayRunError) Unwrap() error { return e.Err }

// NeedsStore is the error for a feature that is used without a store.
func NeedsStore(what string) error {
	return observe.Lacking(errors.New(what + " needs a store; " +
		"set Config.Store, or use the SQLite, PostgreSQL or MySQL backend"))
}

package async

import (
	"context"
	"fmt"
)

// Mode says how a command's calls run.
type Mode string

// These are the modes.
const (
	// Queued calls go through the backend.
	Queued Mode = "queued"
	// Inline calls run once, in the caller's goroutine, and return the method's
	// error. They have no retries and leave no dead letter.
	Inline Mode = "inline"
	// Configured removes a switch, so that a wider one or [Config.Inline] decides again.
	Configured Mode = "configured"
)

// SetMode switches a command ("mail.Mailer.Send"), a service ("mail.Mailer") or
// everything ("*"), and removes the narrower switches within it. With a store
// the switch persists, and reaches each process within two seconds.
//
// Commands that are already queued still run. [Submit], [SendAll], members of a batch, ticks, and calls with a
// delay, a dedupe key, a transaction or flow control stay queued, as do all calls in a process
// that has not registered the implementation.
func (b *Bus) SetMode(ctx context.Context, name string, mode Mode) error {
	err := b.checkControl(ctx)
	switch {
	case err != nil:
	case mode != Queued && mode != Inline && mode != Configured:
		err = fmt.Errorf("the mode %q is not one of %s, %s and %s", mode, Inline, Queued, Configured)
	default:
		err = b.service.control.SetMode(ctx, name, string(mode))
	}
	if err != nil {
		return fmt.Errorf("async: set mode: %w", err)
	}
	return nil
}

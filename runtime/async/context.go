package async

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/worker"
)

// Info describes the try that a method is running in.
type Info struct {
	// ID is the tracking number. It stays the same through retries and replays,
	// so it serves as an idempotency key. It is empty in a method that is marked gather=.
	ID string
	// IDs has the tracking numbers of the gathered calls, in a method that is marked gather=. They are in the order of
	// their elements, and the next try may have other calls.
	IDs []string
	// SentAt is when the call was made, or the earliest of the gathered calls. It is zero if the message came through a
	// broker from a sender that gave no time.
	SentAt time.Time
	// Command is the command's name.
	Command string
	// Attempt counts tries from 1. A snooze, a crash or a shutdown spends none.
	// A workflow counts from its last recorded step.
	Attempt int
	// MaxAttempts is the number of tries allowed.
	MaxAttempts int

	// Tick is the time that a timer's command was scheduled for. It is zero for any other command.
	Tick time.Time
	// Instance numbers the command, from 0, among the Instances of its tick. Outside a tick they are 0 and 1.
	Instance, Instances int
	// Batch is the ID of the batch that the command is a member of or follows, or empty.
	Batch string
	// Progress is what an earlier try has last given [SetProgress], or zero.
	Progress Progress
}

// InfoFrom describes the try whose method was given ctx. It reports false in a plain call.
func InfoFrom(ctx context.Context) (Info, bool) {
	info, ok := worker.InfoFrom(ctx)
	return Info{
		ID: info.ID, Command: info.Command, Attempt: info.Attempt, MaxAttempts: info.MaxAttempts, Tick: info.Tick,
		Instance: info.Instance, Instances: info.Instances, Batch: info.Batch, Progress: Progress(info.Progress),
		IDs: info.IDs, SentAt: info.SentAt,
	}, ok
}

// ContextValue declares a value, such as a tenant or a request ID, that travels
// from the caller's context to the method's. Declare it on both buses.
type ContextValue struct {
	// Name identifies the value on the wire: lower-case letters, digits, "-" and "_".
	Name string
	// Get reads the value from a caller's context, and reports whether there is one.
	// It must be UTF-8 with no control characters and no space at either end.
	Get func(ctx context.Context) (string, bool)
	// Set returns a context, derived from ctx, that has the value.
	Set func(ctx context.Context, value string) context.Context
	// Incidental is for a value that differs with each call, such as a request ID. Two calls that differ in any other
	// value are no duplicates for unique, debounce= and [Withdraw], and gather= keeps them apart.
	Incidental bool
}

func checkContextValues(values []ContextValue) error {
	name := regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)
	seen := map[string]bool{}
	for _, v := range values {
		switch {
		case !name.MatchString(v.Name):
			return fmt.Errorf(`Config.ContextValues: `+
				`the name %q must be 1 to 64 lower-case letters, digits, "-" or "_"`, v.Name)
		case seen[v.Name]:
			return fmt.Errorf("Config.ContextValues: %q is declared twice", v.Name)
		case v.Get == nil || v.Set == nil:
			return fmt.Errorf("Config.ContextValues: %q needs both Get and Set", v.Name)
		}
		seen[v.Name] = true
	}
	return nil
}

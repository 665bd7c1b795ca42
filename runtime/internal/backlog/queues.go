package backlog

import (
	"context"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Unannounced names the queues of a service that have rows in the store, and are not among those known,
// as when no worker has ever run.
func Unannounced(ctx context.Context, store driver.Store, service string, known []string) (found []string, err error) {
	prefix := service + "."
	for after := prefix; ; {
		topic, err := store.NextTopic(ctx, after)
		rest, ours := strings.CutPrefix(topic, prefix)
		if err != nil || !ours {
			return found, err
		}
		// No queue's name has a dot, and the character after that is a slash.
		if name, _, dotted := strings.Cut(rest, "."); dotted {
			after = prefix + name + "/"
			continue
		}
		after = topic
		if slices.Contains(known, rest) || wire.CheckQueue(topic) != nil {
			continue
		}
		// It may be the main queue of another service.
		control, err := store.Get(ctx, wire.ControlKey(topic))
		if err != nil {
			return nil, err
		}
		if control.Version == 0 {
			found = append(found, rest)
		}
	}
}

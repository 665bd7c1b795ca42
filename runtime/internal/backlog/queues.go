package backlog

import (
	"context"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Unannounced names the queues of a service that have messages in the store, and are not among those known,
// as when no worker has ever run.
func Unannounced(
	ctx context.Context, t *transport.Transport, service string, known []string,
) (found []string, err error) {
	prefix := service + "."
	for after := prefix; ; {
		topic, err := t.Backlog.NextTopic(ctx, after)
		next := topic
		if strings.Contains(topic, " ") {
			// The character after a space is an exclamation mark.
			topic, next = wire.WorkTopic(topic), wire.WorkTopic(topic)+"!"
		}
		rest, ours := strings.CutPrefix(topic, prefix)
		if err != nil || !ours {
			return found, err
		}
		// No queue's name has a dot, and the character after that is a slash.
		if name, _, dotted := strings.Cut(rest, "."); dotted {
			after = prefix + name + "/"
			continue
		}
		if after = next; slices.Contains(known, rest) || slices.Contains(found, rest) || wire.CheckQueue(topic) != nil {
			continue
		}
		// It may be the main queue of another service.
		control, err := t.Store.Get(ctx, wire.ControlKey(topic))
		if err != nil {
			return nil, err
		}
		if control.Version == 0 {
			found = append(found, rest)
		}
	}
}

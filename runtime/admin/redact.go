package admin

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// present is all that is shown of a dead letter. Its metadata is not, since context values may be secret.
func (h *handler) present(l async.DeadLetter) report.DeadLetter {
	if h.Redact != nil && (l.Reason == async.DeadUnknown || l.Reason == async.DeadMalformed) {
		// The decoder's own words, in brackets, may quote an argument.
		l.Error, _, _ = strings.Cut(l.Error, " (")
	}
	return report.DeadLetter{
		ID: l.ID, Command: l.Command, Queue: l.Queue, Arguments: h.redact(l.Command, l.Payload),
		Reason: string(l.Reason), Error: l.Error, Stack: l.Stack, Attempts: l.Attempts, Replays: l.Replays, DiedAt: l.DiedAt,
	}
}

func (h *handler) redact(command string, data []byte) string {
	if h.Redact == nil || len(data) == 0 {
		return string(data)
	}
	// A callback's payload has the arguments and the result of its command.
	command, isCallback := strings.CutSuffix(command, wire.OutcomeSuffix)
	var o wire.Outcome
	if !isCallback || json.Unmarshal(data, &o) != nil {
		return string(h.Redact(command, bytes.Clone(data)))
	}
	for _, part := range []*json.RawMessage{&o.Arguments, &o.Result} {
		if len(*part) > 0 {
			*part = codec.Embeddable(h.Redact(command, *part))
		}
	}
	if o.Error != nil {
		o.Error.Known = nil
	}
	return string(wire.Marshal(&o))
}

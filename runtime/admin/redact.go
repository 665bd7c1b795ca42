package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// hiddenKey stands for a key that Redact covers.
const hiddenKey = "(hidden)"

// encrypted stands for arguments that this process cannot decrypt.
const encrypted = "(encrypted)"

// present is all that is shown of a dead letter. Its metadata is not, since context values may be secret.
func (h *handler) present(l observe.DeadLetter, service string) report.DeadLetter {
	md := l.Message.Metadata
	// A malformed message is shown as far as it can be read.
	head, _ := wire.Read(md)
	death := wire.ShownDeath(md)
	if h.Redact != nil {
		death.Error = death.ErrorWithoutArguments()
	}
	shown := h.show(report.Status{
		Command:   head.Command,
		Arguments: string(l.Payload),
		Keys:      wire.KeysIn(md),
		Trail:     observe.TrailOf(md, l.Encrypted),
	})
	return report.DeadLetter{
		ID:        l.Message.UUID,
		Command:   head.Command,
		Queue:     l.Topic,
		QueueName: cmp.Or(strings.TrimPrefix(strings.TrimPrefix(l.Topic, service), "."), wire.MainQueue),
		Batch:     head.Batch,
		Holds:     md[wire.Holds] != "",
		Keys:      shown.Keys,
		Arguments: shown.Arguments,
		SentAt:    head.Sent,
		Reason:    death.Reason,
		Error:     death.Error,
		Stack:     death.Stack,
		Attempts:  death.Attempts,
		Replays:   head.Replays,
		DiedAt:    death.At,
		Trail:     shown.Trail,
	}
}

// show is what may be shown of a command.
func (h *handler) show(s report.Status) report.Status {
	given := s.Arguments
	s.Arguments = h.showArguments(s.Command, given, s.Encrypted)
	if h.Redact == nil {
		return s
	}
	s.Indexes = maps.Clone(s.Indexes)
	for name, value := range s.Indexes {
		if s.Arguments != given && !survives([]string{value}, given, s.Arguments) {
			s.Indexes[name] = hiddenKey
		}
	}
	s.Result = h.redact(s.Command, []byte(s.Result))
	s.Keys = maps.Clone(s.Keys)
	for kind, key := range s.Keys {
		// A part with a comma in it has a backslash before that, so its pieces match nothing.
		if s.Arguments != given && !survives(strings.Split(key, ","), given, s.Arguments) {
			s.Keys[kind] = hiddenKey
			s.WaitsFor = strings.ReplaceAll(s.WaitsFor, "the key "+strconv.Quote(key), "a hidden key")
		}
	}
	return s
}

func (h *handler) showArguments(command, arguments string, isEncrypted bool) string {
	if isEncrypted && arguments == "" {
		return encrypted
	}
	return h.redact(command, []byte(arguments))
}

// survives reports whether each part of a key is a value of the arguments, and is left as it
// is wherever it stands in them.
func survives(parts []string, given, redacted string) bool {
	before, after := valuesOf(given), valuesOf(redacted)
	for _, part := range parts {
		found := false
		for path, value := range before {
			if value == part && after[path] != value {
				return false
			}
			found = found || value == part
		}
		if !found {
			return false
		}
	}
	return true
}

// valuesOf has each string, number and truth value of a JSON text, by its path.
func valuesOf(text string) map[string]string {
	values := map[string]string{}
	var visit func(path string, value any)
	visit = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, member := range value {
				visit(path+"/"+strconv.Quote(name), member)
			}
		case []any:
			for i, element := range value {
				visit(path+"/"+strconv.Itoa(i), element)
			}
		default:
			values[path] = fmt.Sprint(value)
		}
	}
	var root any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&root) == nil {
		visit("", root)
	}
	return values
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

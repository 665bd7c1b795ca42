package workflow

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file compares what a workflow asks for with what it had asked for.

// HasDiverged starts the error of a workflow that differs from its journal.
const HasDiverged = "the workflow has diverged: "

func diverged(format string, args ...any) stop {
	return stop{End: End{Diverged: HasDiverged + fmt.Sprintf(format, args...)}}
}

// isAccepted reports a workflow that a person has replayed after it had diverged.
func (p *Pass) isAccepted() bool { return p.message.Metadata[wire.Accepts] != "" }

// diverge stops the pass, unless a person has accepted that. The caller then rewrites the step.
func (p *Pass) diverge(format string, args ...any) {
	if !p.isAccepted() {
		p.exit(diverged(format+"; replay it to go on with the recorded answer", args...))
	}
}

// rewrite records what a step asks for now. md is that of its command, or nil.
func (p *Pass) rewrite(s *step, asked []byte, md message.Metadata) {
	s.body = p.mustSeal(wire.Reply{Result: asked})
	p.must(p.recording(s, md)(p.ctx, driver.Write{}))
}

// compare checks a command against its step. arguments is nil if those cannot be encoded.
func (p *Pass) compare(at place, s *step, c Command, arguments []byte) {
	if s.erased || s.refusal() != nil {
		return
	}
	switch recorded := p.mustOpen(s.body).Result; {
	case c.Name != nil && s.Commands != nil && !shareOne(s.Commands, c.Spec.Names()):
		p.diverge("the step %v was the command %s, and is now %s", at, s.Commands[0], c.Spec.Name)
		s.Commands = c.Spec.Names()
	case s.Kind == wire.StepSend && c.Kind == wire.StepCall:
		p.diverge("the step %v was sent without waiting, and now waits for an answer", at)
		s.Kind = wire.StepCall
	case bytes.Equal(recorded, arguments):
		return
	default:
		difference := differenceOf(c, recorded, arguments)
		if difference == "" {
			return
		}
		p.diverge("the step %v was made with %s", at, difference)
	}
	// An erasure has to find the new arguments.
	if draft, err := p.compose(c); err == nil {
		p.rewrite(s, arguments, draft.Message.Metadata)
	}
}

// differenceOf names the first argument that differs once both are decoded into today's type, or returns nothing.
func differenceOf(c Command, recorded, arguments []byte) string {
	was, err := reencoded(c, recorded)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return "another type of the argument " + mismatch.Field
	}
	now, nowErr := reencoded(c, arguments)
	if err != nil || nowErr != nil {
		return "other arguments"
	}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if !bytes.Equal(compact(was[name]), compact(now[name])) {
			return "another value of the argument " + name
		}
	}
	return ""
}

func reencoded(c Command, data []byte) (arguments map[string]json.RawMessage, err error) {
	value := reflect.New(reflect.TypeOf(c.Args).Elem()).Interface()
	if err := c.Spec.Codec.Unmarshal(data, value, true); err != nil {
		return nil, err
	}
	if data, err = c.Spec.Codec.Marshal(value); err == nil {
		err = json.Unmarshal(data, &arguments)
	}
	return arguments, err
}

func compact(data []byte) []byte {
	var buffer bytes.Buffer
	_ = json.Compact(&buffer, data)
	return buffer.Bytes()
}

func (p *Pass) compareMany(at place, s *step, many Many) {
	digest := digestOf(many.Arguments)
	isNew := func(names []string) bool { return !shareOne(s.Commands, names) }
	if !bytes.Equal(p.mustOpen(s.body).Result, digest) || slices.ContainsFunc(many.Names, isNew) {
		p.diverge("the step %v was made with other commands or other arguments", at)
		s.Commands = slices.Concat(many.Names...)
		p.rewrite(s, digest, nil)
	}
}

// digestOf stands for the arguments of many commands, as a JSON string. It leaves out the fields that are empty, so
// that it stays the same when a deploy adds one.
func digestOf(arguments [][]byte) []byte {
	hash := sha256.New()
	for _, data := range arguments {
		var value any
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		// Each has just come from an encoder.
		_ = decoder.Decode(&value)
		_ = json.NewEncoder(hash).Encode(withoutEmpty(value))
	}
	return fmt.Appendf(nil, `"%x"`, hash.Sum(nil))
}

// withoutEmpty returns nil for a value that is empty itself.
func withoutEmpty(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			if value[key] = withoutEmpty(member); value[key] == nil {
				delete(value, key)
			}
		}
		if len(value) == 0 {
			return nil
		}
	case []any:
		for i, element := range value {
			value[i] = withoutEmpty(element)
		}
		if len(value) == 0 {
			return nil
		}
	default:
		if value == "" || value == false || value == json.Number("0") {
			return nil
		}
	}
	return value
}

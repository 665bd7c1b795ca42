package command

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// ListedError is an entry of a command's errors= list.
type ListedError struct {
	name    string
	matches func(error) bool
	encode  func(error) (json.RawMessage, error)
	decode  func(json.RawMessage) (value, err error)
}

// ListValue lists a sentinel error.
func ListValue(name string, sentinel error) ListedError {
	return ListedError{
		name:    name,
		matches: func(err error) bool { return errors.Is(err, sentinel) },
		encode:  func(error) (json.RawMessage, error) { return json.RawMessage("null"), nil },
		decode:  func(json.RawMessage) (error, error) { return sentinel, nil },
	}
}

// ListType lists the error type E.
func ListType[E error](name string) ListedError {
	return ListedError{
		name: name,
		matches: func(err error) bool {
			_, ok := errors.AsType[E](err)
			return ok
		},
		encode: func(err error) (json.RawMessage, error) {
			value, _ := errors.AsType[E](err)
			return codec.JSON{}.Marshal(&value)
		},
		decode: func(data json.RawMessage) (error, error) {
			var value E
			if err := json.Unmarshal(data, &value); err != nil {
				return nil, err
			}
			if IsNil(value) {
				return nil, errors.New("it is null")
			}
			return value, nil
		},
	}
}

// Lists reports whether err matches one of the command's listed errors.
func (s *Spec) Lists(err error) bool {
	return slices.ContainsFunc(s.Errors, func(listed ListedError) bool { return listed.matches(err) })
}

// EncodeError returns err as it travels. It has Known entries only if err is listed.
func (s *Spec) EncodeError(err error) *wire.Failure {
	failure := &wire.Failure{Text: guard.Text(err), Known: map[string]json.RawMessage{}}
	for _, listed := range s.Errors {
		if !listed.matches(err) {
			continue
		}
		if trouble := guard.Call(func() error {
			data, err := listed.encode(err)
			if err == nil {
				failure.Known[listed.name] = data
			}
			return err
		}); trouble != nil {
			failure.Text += " (async: encode " + listed.name + ": " + guard.Text(trouble) + ")"
		}
	}
	return failure
}

// DecodeError returns the text of an error that has travelled, and the listed errors that it matched.
func (s *Spec) DecodeError(failure *wire.Failure) (text string, matched []error) {
	text = failure.Text
	for _, listed := range s.Errors {
		data, ok := failure.Known[listed.name]
		if !ok {
			continue
		}
		if value, err := listed.decode(data); err != nil {
			text += " (async: decode " + listed.name + ": " + err.Error() + ")"
		} else {
			matched = append(matched, value)
		}
	}
	return text, matched
}

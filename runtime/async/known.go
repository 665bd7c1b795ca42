package async

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// KnownError is an entry of a command's errors= list. Generated code makes them.
type KnownError struct {
	name    string
	matches func(error) bool
	encode  func(error) (json.RawMessage, error)
	decode  func(json.RawMessage) (value, err error)
}

// ErrorValue lists a sentinel error under a name that is stable on the wire.
func ErrorValue(name string, sentinel error) KnownError {
	return KnownError{
		name:    name,
		matches: func(err error) bool { return errors.Is(err, sentinel) },
		encode:  func(error) (json.RawMessage, error) { return json.RawMessage("null"), nil },
		decode:  func(json.RawMessage) (error, error) { return sentinel, nil },
	}
}

// ErrorType lists the error type E under a name that is stable on the wire.
func ErrorType[E error](name string) KnownError {
	return KnownError{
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
			if isNil(value) {
				return nil, errors.New("it is null")
			}
			return value, nil
		},
	}
}

// RemoteError is an error that a method returned through the queue. It wraps
// those of the command's listed errors that the original matched.
type RemoteError struct {
	// Text is the original's text.
	Text  string
	known []error
}

func (e *RemoteError) Error() string { return e.Text }

// Unwrap returns the listed errors that the original matched.
func (e *RemoteError) Unwrap() []error { return e.known }

func isKnown(list []KnownError, err error) bool {
	return slices.ContainsFunc(list, func(k KnownError) bool { return k.matches(err) })
}

func encodeFailure(list []KnownError, err error) *wire.Failure {
	failure := &wire.Failure{Text: errorText(err), Known: map[string]json.RawMessage{}}
	for _, k := range list {
		if !k.matches(err) {
			continue
		}
		if data, err := k.encode(err); err != nil {
			failure.Text += " (async: encode " + k.name + ": " + err.Error() + ")"
		} else {
			failure.Known[k.name] = data
		}
	}
	return failure
}

func decodeFailure(list []KnownError, failure *wire.Failure) error {
	remote := &RemoteError{Text: failure.Text}
	for _, k := range list {
		data, ok := failure.Known[k.name]
		if !ok {
			continue
		}
		if value, err := k.decode(data); err != nil {
			remote.Text += " (async: decode " + k.name + ": " + err.Error() + ")"
		} else {
			remote.known = append(remote.known, value)
		}
	}
	// A listed error that was returned bare comes back bare, for callers that compare with ==.
	if len(remote.known) == 1 && errorText(remote.known[0]) == remote.Text {
		return remote.known[0]
	}
	return remote
}

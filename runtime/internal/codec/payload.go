package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	space  = " \t\r\n"
	misfit = "the payload does not fit the command: "
)

// Codec is JSON, or a codec for more types that writes JSON too.
type Codec interface {
	Marshal(ptr any) ([]byte, error)
	Unmarshal(data []byte, ptr any, lenient bool) error
}

// OrJSON returns c, or the default codec if c is nil.
func OrJSON(c Codec) Codec {
	if c == nil {
		return JSON{}
	}
	return c
}

// PayloadError says why a payload could not be read. Its text never quotes an
// argument, so it may be logged; Cause may.
type PayloadError struct {
	// Malformed is true if no release could read the payload, and false for
	// valid JSON that does not fit this release's type.
	Malformed bool
	Cause     error
	text      string
}

func (e *PayloadError) Error() string { return e.text }

// Decode reads a command's payload into ptr.
func Decode(c Codec, payload []byte, ptr any, lenient bool) *PayloadError {
	data := trim(payload)
	err := errNotObject
	if utf8.Valid(data) && bytes.HasPrefix(data, []byte("{")) {
		if err = c.Unmarshal(data, ptr, lenient); err == nil {
			return nil
		}
	}
	if malformed := Check(data); malformed != nil {
		return malformed
	}
	return &PayloadError{Cause: err, text: misfit + describe(err)}
}

// Check reports a payload that is not JSON.
func Check(payload []byte) *PayloadError {
	data := trim(payload)
	if !utf8.Valid(data) {
		return &PayloadError{Malformed: true, text: "the payload is not valid UTF-8"}
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return &PayloadError{
			Malformed: true,
			Cause:     syntax,
			text:      fmt.Sprintf("the payload is not JSON, at byte %d", syntax.Offset),
		}
	}
	return nil
}

// Embeddable returns payload as it can stand inside other JSON, or nil if it is not JSON.
func Embeddable(payload []byte) json.RawMessage {
	if data := trim(payload); utf8.Valid(data) && json.Valid(data) {
		return data
	}
	return nil
}

var errNotObject = errors.New("it is not a JSON object")

func trim(payload []byte) []byte {
	return bytes.TrimLeft(bytes.TrimPrefix(payload, []byte("\uFEFF")), space)
}

// unknownKeyPrefix is encoding/json's wording; it has no type for this error.
const unknownKeyPrefix = "json: unknown field "

func describe(err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Sprintf("the value of %q is not a %s", mismatch.Field, mismatch.Type)
	}
	if key, ok := strings.CutPrefix(err.Error(), unknownKeyPrefix); ok {
		return "unknown key " + key
	}
	if errors.Is(err, errNotObject) {
		return err.Error()
	}
	return "an argument's type rejected its value"
}

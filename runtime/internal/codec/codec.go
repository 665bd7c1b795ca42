// Package codec turns arguments and results into JSON and back, and refuses
// what encoding/json would change or drop in silence.
package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"
)

// maxDepth is the nesting past which encoding/json no longer reads. Before Go 1.27 it still writes that.
const maxDepth = 10000

// JSON is the codec of every command that has no protobuf message.
type JSON struct{}

// Marshal encodes the value that ptr points to. It takes a pointer because
// encoding/json skips a pointer-receiver marshaler on a value.
func (JSON) Marshal(ptr any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(ptr); err != nil {
		return nil, err
	}
	data := bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
	if hasReplacement(data) {
		if path, found := findInvalid(reflect.ValueOf(ptr), map[uintptr]bool{}); found {
			return nil, fmt.Errorf("%s is not valid UTF-8; pass binary data as []byte", subject(path))
		}
	}
	if !utf8.Valid(data) {
		return nil, errors.New("a MarshalJSON method returned text that is not valid UTF-8")
	}
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) > maxDepth && !json.Valid(data) {
		return nil, fmt.Errorf("the value exceeded max depth, which is %d levels", maxDepth)
	}
	return data, nil
}

// Unmarshal decodes data into ptr. Unless lenient, an unknown key is an error.
func (JSON) Unmarshal(data []byte, ptr any, lenient bool) error {
	if lenient {
		return json.Unmarshal(data, ptr)
	}
	d := decoders.Get().(*decoder)
	d.input.Reset(data)
	start := d.InputOffset()
	if err := d.Decode(ptr); err != nil {
		return err
	}
	rest := data[d.InputOffset()-start:]
	if len(bytes.Trim(rest, space)) > 0 {
		return errors.New("text follows the JSON value")
	}
	if len(rest) == 0 && bytes.HasSuffix(data, []byte("}")) && len(data) <= maxPooled {
		d.input.Reset(nil)
		decoders.Put(d)
	}
	return nil
}

// decoder is strict. It reads one payload after another as a stream, and so keeps its buffer.
type decoder struct {
	*json.Decoder
	input bytes.Reader
}

// maxPooled keeps a rare large payload's buffer from staying.
const maxPooled = 128 << 10

// decoders has those that read a whole object without an error, and so met neither an end
// of input nor anything left over.
var decoders = sync.Pool{New: func() any {
	d := new(decoder)
	d.Decoder = json.NewDecoder(&d.input)
	d.DisallowUnknownFields()
	return d
}}

func subject(path string) string {
	if path == "" {
		return "a string"
	}
	return strings.TrimPrefix(path, ".")
}

package codec

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"unicode/utf8"
)

// hasReplacement is the quick test: encoding/json writes U+FFFD for each
// invalid byte, so output without one came from valid strings.
func hasReplacement(data []byte) bool {
	return bytes.Contains(data, []byte(`\ufffd`)) || bytes.Contains(data, []byte("\uFFFD"))
}

// findInvalid returns the path to a string in v that is not valid UTF-8.
func findInvalid(v reflect.Value, seen map[uintptr]bool) (string, bool) {
	return search{seen: seen}.value(v)
}

type search struct {
	// seen ends cycles, which can hide behind a marshaler.
	seen map[uintptr]bool
	// inMarshaler is set below a MarshalJSON method, which may write any field.
	inMarshaler bool
}

func (s search) value(v reflect.Value) (string, bool) {
	if kind := v.Kind(); kind == reflect.Pointer || kind == reflect.Interface {
		if v.IsNil() {
			return "", false
		}
		if kind == reflect.Pointer && s.inMarshaler {
			if s.seen[v.Pointer()] {
				return "", false
			}
			s.seen[v.Pointer()] = true
		}
		return s.value(v.Elem())
	}
	if writesItsOwnTokens(v) {
		s.inMarshaler = true
	} else if m, ok := as[json.Marshaler](v); ok {
		if data, err := m.MarshalJSON(); err != nil || !hasReplacement(data) {
			return "", false
		}
		s.inMarshaler = true
	} else if m, ok := as[encoding.TextMarshaler](v); ok {
		text, err := m.MarshalText()
		return "", err == nil && !utf8.Valid(text)
	}
	switch v.Kind() {
	case reflect.String:
		return "", !utf8.ValidString(v.String())
	case reflect.Struct:
		return s.fields(v)
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			if path, found := s.value(v.Index(i)); found {
				return "[]" + path, true
			}
		}
	case reflect.Map:
		for key, elem := range v.Seq2() {
			if _, found := s.value(key); found {
				return "[key]", true
			}
			if path, found := s.value(elem); found {
				return "[]" + path, true
			}
		}
	}
	return "", false
}

func (s search) fields(v reflect.Value) (string, bool) {
	for field, value := range v.Fields() {
		tag := field.Tag.Get("json")
		written := tag != "-" && (field.IsExported() || field.Anonymous)
		if !written && !s.inMarshaler {
			continue
		}
		if path, found := s.value(value); found {
			key, _, _ := strings.Cut(tag, ",")
			return "." + cmp.Or(key, field.Name) + path, true
		}
	}
	return "", false
}

// writesItsOwnTokens reports the marshaler of Go 1.27, whose interface Go 1.26 cannot name.
func writesItsOwnTokens(v reflect.Value) bool {
	_, found := reflect.PointerTo(v.Type()).MethodByName("MarshalJSONTo")
	return found
}

func as[I any](v reflect.Value) (I, bool) {
	if v.CanAddr() {
		v = v.Addr()
	}
	if !v.CanInterface() {
		var none I
		return none, false
	}
	return reflect.TypeAssert[I](v)
}

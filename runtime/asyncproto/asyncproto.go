// Package asyncproto carries protobuf messages as arguments and results, in
// their standard JSON form. Generated code imports it only where a command has
// one, so other programs do not link protobuf.
package asyncproto

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
)

// Codec is what generated code puts in a command's Spec. It uses protojson for
// messages, alone or in slices and maps, and encoding/json for all else.
type Codec struct{}

var rawType = reflect.TypeFor[json.RawMessage]()

// Marshal encodes the command or result that ptr points to.
func (Codec) Marshal(ptr any) ([]byte, error) {
	v := reflect.ValueOf(ptr).Elem()
	raw := reflect.New(standIn(v.Type(), true))
	if err := convert(raw.Elem(), v, encode); err != nil {
		return nil, err
	}
	return codec.JSON{}.Marshal(raw.Interface())
}

// Unmarshal decodes data into the command or result that ptr points to.
func (Codec) Unmarshal(data []byte, ptr any, lenient bool) error {
	v := reflect.ValueOf(ptr).Elem()
	raw := reflect.New(standIn(v.Type(), true))
	if err := (codec.JSON{}).Unmarshal(data, raw.Interface(), lenient); err != nil {
		return err
	}
	return convert(v, raw.Elem(), func(dst, src reflect.Value) error { return decode(dst, src.Bytes(), lenient) })
}

func isMessage(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && t.Implements(reflect.TypeFor[proto.Message]())
}

// holdsMessages reports a message, or slices and maps of them.
func holdsMessages(t reflect.Type) bool {
	seen := map[reflect.Type]bool{}
	for !seen[t] && (t.Kind() == reflect.Slice || t.Kind() == reflect.Map) {
		seen[t] = true
		t = t.Elem()
	}
	return isMessage(t)
}

// standIn is t with raw JSON in place of each message. Only the outermost
// struct, which is generated, may have messages in its fields.
func standIn(t reflect.Type, outermost bool) reflect.Type {
	switch {
	case isMessage(t):
		return rawType
	case t.Kind() == reflect.Slice && holdsMessages(t):
		return reflect.SliceOf(standIn(t.Elem(), false))
	case t.Kind() == reflect.Map && holdsMessages(t):
		return reflect.MapOf(t.Key(), standIn(t.Elem(), false))
	case t.Kind() != reflect.Struct || !outermost:
		return t
	}
	var fields []reflect.StructField
	changed := false
	for field := range t.Fields() {
		if isMessage(field.Type) {
			// A nil message is left out, since null is itself a google.protobuf.Value.
			field.Tag = reflect.StructTag(fmt.Sprintf("json:%q", field.Tag.Get("json")+",omitempty"))
		}
		changed = changed || holdsMessages(field.Type)
		field.Type = standIn(field.Type, false)
		fields = append(fields, field)
	}
	if !changed {
		return t
	}
	return reflect.StructOf(fields)
}

// convert copies between a value and its stand-in, with message for each message.
func convert(dst, src reflect.Value, message func(dst, src reflect.Value) error) error {
	switch {
	case dst.Type() == src.Type():
		dst.Set(src)
	case dst.Type() == rawType || src.Type() == rawType:
		return message(dst, src)
	case src.Kind() == reflect.Struct:
		for i := range src.NumField() {
			if err := convert(dst.Field(i), src.Field(i), message); err != nil {
				return fmt.Errorf("%s: %w", src.Type().Field(i).Name, err)
			}
		}
	case src.IsNil():
	case src.Kind() == reflect.Slice:
		dst.Set(reflect.MakeSlice(dst.Type(), src.Len(), src.Len()))
		for i := range src.Len() {
			if err := convert(dst.Index(i), src.Index(i), message); err != nil {
				return err
			}
		}
	default:
		dst.Set(reflect.MakeMap(dst.Type()))
		for key, value := range src.Seq2() {
			elem := reflect.New(dst.Type().Elem()).Elem()
			if err := convert(elem, value, message); err != nil {
				return err
			}
			dst.SetMapIndex(key, elem)
		}
	}
	return nil
}

func encode(dst, src reflect.Value) error {
	if src.IsNil() {
		return nil
	}
	data, err := protojson.Marshal(src.Interface().(proto.Message))
	dst.SetBytes(data)
	return err
}

func decode(dst reflect.Value, data []byte, lenient bool) error {
	ptr := reflect.New(dst.Type().Elem())
	msg := ptr.Interface().(proto.Message)
	if data == nil || bytes.Equal(data, []byte("null")) && proto.MessageName(msg) != "google.protobuf.Value" {
		return nil
	}
	dst.Set(ptr)
	return protojson.UnmarshalOptions{DiscardUnknown: lenient}.Unmarshal(data, msg)
}

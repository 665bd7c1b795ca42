package codec

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Required is the arguments that a command's payload must have: those whose types have no nil.
// encoding/json would leave one that is missing or null at zero, and the method would run with that.
type Required struct {
	arguments []argument
	// probe is a struct with a presence for each argument, under its key, so that keys
	// match as they do for the command.
	probe reflect.Type
}

type argument struct {
	// field is its index in the command's struct.
	field int
	key   string
	// readsNull says that its type has its own meaning for null.
	readsNull bool
}

// presence is what a payload has for a key.
type presence int

const (
	absent presence = iota
	null
	present
)

func (p *presence) UnmarshalJSON(data []byte) error {
	*p = present
	if string(data) == "null" {
		*p = null
	}
	return nil
}

// RequiredOf returns the required arguments of a generated command's type.
func RequiredOf(command reflect.Type) Required {
	var r Required
	if command.Kind() != reflect.Struct {
		return r
	}
	var probes []reflect.StructField
	for field := range command.Fields() {
		key := field.Tag.Get("json")
		nilable := slices.Contains([]reflect.Kind{
			reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface,
		}, field.Type.Kind())
		// A generated field has a key, and no options.
		if nilable || key == "" || key == "-" || strings.Contains(key, ",") {
			continue
		}
		readsNull := field.Type != reflect.TypeFor[time.Time]() &&
			reflect.PointerTo(field.Type).Implements(reflect.TypeFor[json.Unmarshaler]())
		r.arguments = append(r.arguments, argument{field.Index[0], key, readsNull})
		probes = append(probes, reflect.StructField{
			Name: field.Name,
			Type: reflect.TypeFor[presence](),
			Tag:  field.Tag,
		})
	}
	r.probe = reflect.StructOf(probes)
	return r
}

// Check reports the arguments that payload lacks. ptr points to the command that was decoded from it.
func (r Required) Check(payload []byte, ptr any) *PayloadError {
	command := reflect.ValueOf(ptr).Elem()
	// Only an argument that is zero can have been left out, so most payloads are read once.
	if !slices.ContainsFunc(r.arguments, func(a argument) bool { return command.Field(a.field).IsZero() }) {
		return nil
	}
	probe := reflect.New(r.probe)
	// The payload has been decoded once, and a presence takes any value.
	_ = json.Unmarshal(trim(payload), probe.Interface())
	var missing []string
	for i, a := range r.arguments {
		if found := presence(probe.Elem().Field(i).Int()); found == absent || found == null && !a.readsNull {
			missing = append(missing, strconv.Quote(a.key))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return &PayloadError{text: misfit + "it has no value for the key " + strings.Join(missing, ", nor for ")}
}

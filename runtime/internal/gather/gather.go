// Package gather joins the calls of a method that is marked gather=, and finds the bad calls in a run that fails.
//
// The package flow chooses the calls of a run and leases them in one round, and the package worker runs the method.
package gather

import (
	"errors"
	"reflect"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
)

// elementsOf returns the last field of the struct that args points to.
func elementsOf(args any) reflect.Value {
	fields := reflect.ValueOf(args).Elem()
	return fields.Field(fields.NumField() - 1)
}

// Fits reports whether the arguments of a type can be gathered.
func Fits(args reflect.Type) bool {
	return args.Kind() == reflect.Struct && args.NumField() > 0 &&
		args.Field(args.NumField()-1).Type.Kind() == reflect.Slice
}

// blankOf returns a pointer to a copy of some arguments that has no elements.
func blankOf(args any) any {
	given := reflect.ValueOf(args).Elem()
	blank := reflect.New(given.Type())
	blank.Elem().Set(given)
	elementsOf(blank.Interface()).SetZero()
	return blank.Interface()
}

// Split returns the JSON of the other arguments of a call, and the number of its elements.
func Split(c codec.Codec, args any) (others []byte, elements int, err error) {
	if !Fits(reflect.TypeOf(args).Elem()) {
		return nil, 0, errors.New("its mark has gather=, but its last argument is no slice; run go generate")
	}
	others, err = c.Marshal(blankOf(args))
	return others, elementsOf(args).Len(), err
}

// Join returns the payload of one call that has the elements of several, whose other arguments are equal.
func Join(c codec.Codec, calls []any) ([]byte, error) {
	joined := blankOf(calls[0])
	elements := elementsOf(joined)
	for _, args := range calls {
		elements.Set(reflect.AppendSlice(elements, elementsOf(args)))
	}
	return c.Marshal(joined)
}

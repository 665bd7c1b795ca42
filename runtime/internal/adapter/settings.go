package adapter

import (
	"reflect"
	"strings"
)

// maxDecorators bounds the search through publishers and subscribers that wrap others.
const maxDecorators = 8

// setting is a part of a foreign pair's configuration, or the zero value if there is no such part.
// It is reached by reflection, since a pair has no way to ask, and its client is not ours to link.
type setting struct{ reflect.Value }

// configOf returns the field config of the publisher or subscriber from a module, which end is or wraps.
func configOf[E interface{ Close() error }](end E, module string) setting {
	level := []reflect.Value{reflect.ValueOf(end)}
	for range maxDecorators {
		var next []reflect.Value
		for _, v := range level {
			if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
				continue
			}
			if isFrom(v, module) {
				return setting{v}.field("config")
			}
			for _, field := range v.Fields() {
				wanted := reflect.TypeFor[E]()
				if !field.Type().Implements(wanted) && !reflect.PointerTo(field.Type()).Implements(wanted) {
					continue
				}
				if field.Kind() == reflect.Interface {
					field = field.Elem()
				}
				next = append(next, field)
			}
		}
		level = next
	}
	return setting{}
}

// isFrom reports whether v, which is valid, is or points to a type of the module.
func isFrom(v reflect.Value, module string) bool {
	return strings.HasPrefix(reflect.Indirect(v).Type().PkgPath(), module)
}

// field follows a path of fields, through any pointers. What it finds can be set.
func (s setting) field(path ...string) setting {
	v := s.Value
	for _, name := range path {
		if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
			return setting{}
		}
		if v = v.FieldByName(name); !v.CanAddr() {
			return setting{}
		}
		v = reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
	}
	return setting{v}
}

// unshare points s at a copy of its value, since the application may use that for other clients.
func (s setting) unshare() setting {
	own := reflect.New(s.Type().Elem())
	own.Elem().Set(s.Elem())
	s.Set(own)
	return s
}

// set changes s if it is a T.
func set[T any](s setting, value T) {
	if s.IsValid() && s.Type() == reflect.TypeFor[T]() {
		s.Set(reflect.ValueOf(value))
	}
}

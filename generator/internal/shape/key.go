package shape

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"

	"github.com/asyncgen/asyncgen/internal/suggest"
)

// KeyKind is how a part of a key becomes text.
type KeyKind string

// The kinds.
const (
	StringKey KeyKind = "String"
	IntKey    KeyKind = "Int"
	BoolKey   KeyKind = "Bool"
	TextKey   KeyKind = "Text"
)

// Use is what a mark takes a value for, as messages call it.
type Use string

// The uses.
const (
	ForKey   Use = "key"
	ForIndex Use = "index"
)

func (u Use) withArticle() string {
	if u == ForIndex {
		return "an index"
	}
	return "a key"
}

// KeyPart is a value, within an argument, that is part of a key or is an index.
type KeyPart struct {
	Kind KeyKind
	// Type names the value's, whether or not a pointer leads to it.
	Type string
	// Selector leads from the argument to the value.
	// Pointers has each start of it that may be nil, and IsPointer says that the whole is one.
	Selector  string
	Pointers  []string
	IsPointer bool
	// JSON has the keys that lead to it in the argument's JSON.
	JSON []string
}

// FindKey follows fields from the argument name, of type t. The error ends with its fix.
func FindKey(use Use, name string, t types.Type, fields []string) (p KeyPart, err error) {
	for {
		if t, p.IsPointer = dereference(t); p.IsPointer {
			p.Pointers = append(p.Pointers, p.Selector)
		}
		if len(fields) == 0 {
			break
		}
		if t, err = p.enter(use, name, t, fields[0]); err != nil {
			return p, err
		}
		name, fields = name+"."+fields[0], fields[1:]
	}
	t = types.Unalias(t)
	if basic, ok := t.(*types.Basic); ok {
		t = types.Typ[basic.Kind()]
	}
	switch p.Type = label(t); {
	case lookup(t, "MarshalText") != nil:
		p.Kind = TextKey
	case hasInfo(t, types.IsString):
		p.Kind = StringKey
	case hasInfo(t, types.IsInteger):
		p.Kind = IntKey
	case hasInfo(t, types.IsBoolean):
		p.Kind = BoolKey
	default:
		fix := "name a string, an integer, a bool or a value that has a MarshalText method"
		if st, ok := t.Underlying().(*types.Struct); ok && len(carried(st)) > 0 {
			fix += ", such as a field like " + name + "." + carried(st)[0].Name()
		}
		return p, fmt.Errorf("%s has the type %s, which cannot be %s; %s", name, p.Type, use.withArticle(), fix)
	}
	return p, nil
}

// carried returns the fields that reach a worker.
func carried(st *types.Struct) []field {
	return slices.DeleteFunc(fieldsOf(st), func(f field) bool { return f.fate != written })
}

// enter goes on to a field of the value name, and returns its type.
func (p *KeyPart) enter(use Use, name string, t types.Type, fieldName string) (types.Type, error) {
	st, ok := t.Underlying().(*types.Struct)
	if !ok {
		return nil, fmt.Errorf("%s has the type %s, which has no fields; end the %s at %[1]s", name, label(t), use)
	}
	all := fieldsOf(st)
	found, index, _ := types.LookupFieldOrMethod(t, true, nil, fieldName)
	v, isField := found.(*types.Var)
	at := slices.IndexFunc(all, func(f field) bool { return f.Var == v || !isField && f.Name() == fieldName })
	switch {
	case at >= 0 && all[at].fate != written:
		return nil, notInJSON(name, fieldName)
	case !isField && len(carried(st)) == 0:
		return nil, fmt.Errorf("%s has no field %s, nor any other that a worker would see; end the %s at %[1]s",
			name, fieldName, use)
	case !isField:
		var names []string
		for _, f := range carried(st) {
			names = append(names, f.Name())
		}
		return nil, fmt.Errorf("%s has no field %s; did you mean %[1]s.%[3]s?",
			name, fieldName, suggest.Nearest(fieldName, names))
	}
	if use == ForIndex {
		keys, ok := jsonKeys(t, index)
		if !ok {
			return nil, notInJSON(name, fieldName)
		}
		p.JSON = append(p.JSON, keys...)
	}
	for _, i := range index[:len(index)-1] {
		// Only an embedded pointer has to be named, to see whether it is nil. An unexported one is refused anyway.
		embedded := st.Field(i)
		inner, isPointer := dereference(embedded.Type())
		if st = inner.Underlying().(*types.Struct); isPointer {
			p.Selector += "." + embedded.Name()
			p.Pointers = append(p.Pointers, p.Selector)
		}
	}
	p.Selector += "." + fieldName
	// A flow key's JSON differs from jsonKeys for a proto2 field and below a tagged embedded struct. It stays as
	// stored contracts have it, since a change would be refused as a new key of order=.
	switch {
	case use == ForIndex:
	case isProto(t):
		p.JSON = append(p.JSON, protoKey(st.Tag(index[len(index)-1])))
	case at >= 0:
		// An embedded struct that the key names has no JSON key of its own.
		p.JSON = append(p.JSON, all[at].key)
	}
	return v.Type(), nil
}

// jsonKeys returns the keys that lead from the struct t to the field at index, or false if JSON drops the field.
func jsonKeys(t types.Type, index []int) (keys []string, ok bool) {
	st := t.Underlying().(*types.Struct)
	if isProto(t) {
		return []string{protoKey(reflect.StructTag(st.Tag(index[0])).Get("protobuf"))}, true
	}
	object := fieldsOf(st)
	for _, i := range index {
		v := st.Field(i)
		inner, _ := dereference(v.Type())
		st, _ = inner.Underlying().(*types.Struct)
		at := slices.IndexFunc(object, func(f field) bool { return f.Var == v })
		if at < 0 {
			// An embedded struct without a tag has its fields in the outer object.
			continue
		}
		if object[at].fate != written {
			return nil, false
		}
		keys = append(keys, object[at].key)
		if st != nil {
			object = fieldsOf(st)
		}
	}
	return keys, true
}

func notInJSON(name, fieldName string) error {
	return fmt.Errorf("%s.%s is not in the JSON, so a worker would not see it; name a field that is", name, fieldName)
}

package shape

import (
	"go/types"
	"reflect"
	"slices"
	"strings"
)

// isProto reports a struct that protoc-gen-go wrote, and not one that only embeds such.
func isProto(t types.Type) bool {
	if _, ok := t.Underlying().(*types.Struct); !ok {
		return false
	}
	obj, index, _ := types.LookupFieldOrMethod(t, true, nil, "ProtoReflect")
	_, isMethod := obj.(*types.Func)
	return isMethod && len(index) == 1
}

func isProtoPointer(t types.Type) bool {
	elem, pointer := dereference(t)
	return pointer && isProto(elem)
}

// HasProto reports a protobuf message, alone or in slices and maps.
func HasProto(t types.Type) bool {
	var seen []types.Type
	for !slices.Contains(seen, t) {
		seen = append(seen, t)
		switch u := t.Underlying().(type) {
		case *types.Slice:
			t = u.Elem()
		case *types.Map:
			t = u.Elem()
		}
	}
	return isProtoPointer(t)
}

// checkProto reports whether t is a protobuf message, or would be taken for one.
func (c *checker) checkProto(t types.Type, at place) bool {
	encode, _ := marshalers(t)
	promoted, _, _ := types.LookupFieldOrMethod(t, true, nil, "ProtoReflect")
	switch {
	case encode != nil && HasProto(t):
		c.refuse("use a plain slice or map", "%s is a %s, which holds protobuf messages and has a marshaler of its own",
			at.path, label(t))
	case isProtoPointer(t) && !at.nested:
	case isProtoPointer(t) || isProto(t) && at.nested:
		c.refuse("pass it as a parameter of its own", "%s is the protobuf message %s inside an ordinary Go type, "+
			"where encoding/json would mangle it", at.path, label(t))
	case isProto(t):
		c.refuse("pass a pointer to it", "%s is the protobuf message %s by value", at.path, label(t))
	case promoted != nil && !types.IsInterface(t):
		c.refuse("pass the message as a parameter of its own", "%s is a %s, which embeds a protobuf message",
			at.path, label(t))
	default:
		return false
	}
	return true
}

// protoValue describes what protojson writes for a field of Go type t.
func (d *Describer) protoValue(t types.Type) *Schema {
	t, _ = dereference(t)
	named, _ := types.Unalias(t).(*types.Named)
	if named != nil && strings.HasPrefix(named.Obj().Pkg().Path(), "google.golang.org/protobuf/types/known/") {
		return &Schema{GoType: label(t)}
	}
	switch u := t.Underlying().(type) {
	case *types.Struct:
		return d.define(t, func() *Schema {
			s := &Schema{Type: Types{"object"}, Properties: map[string]*Schema{}}
			d.protoFields(u, s.Properties)
			return s
		})
	case *types.Slice:
		if isBytes(u) {
			return &Schema{Type: Types{"string"}, ContentEncoding: "base64"}
		}
		return &Schema{Type: Types{"array"}, Items: d.protoValue(u.Elem())}
	case *types.Map:
		return &Schema{Type: Types{"object"}, PropertyNames: d.describeKey(u.Key()), Values: d.protoValue(u.Elem())}
	case *types.Basic:
		s := describeBasic(u)
		switch {
		case named != nil:
			return &Schema{Type: Types{"string", "integer"}, GoType: label(t)}
		case u.Kind() == types.Int64 || u.Kind() == types.Uint64:
			return inString(s)
		case u.Info()&types.IsFloat != 0:
			// NaN and the infinities are strings.
			s.Type = Types{"number", "string"}
		}
		return s
	}
	return &Schema{}
}

func (d *Describer) protoFields(st *types.Struct, properties map[string]*Schema) {
	for i := range st.NumFields() {
		tag := reflect.StructTag(st.Tag(i))
		if key := protoKey(tag.Get("protobuf")); key != "" {
			properties[key] = d.protoValue(st.Field(i).Type())
		} else if tag.Get("protobuf_oneof") != "" {
			for _, wrapper := range d.oneofCases(st.Field(i)) {
				d.protoFields(wrapper, properties)
			}
		}
	}
}

func protoKey(tag string) string {
	var key string
	for part := range strings.SplitSeq(tag, ",") {
		if name, ok := strings.CutPrefix(part, "json="); ok {
			return name
		}
		if name, ok := strings.CutPrefix(part, "name="); ok {
			key = name
		}
	}
	return key
}

// oneofCases finds the structs that have the one method of a oneof's interface.
func (d *Describer) oneofCases(oneof *types.Var) []*types.Struct {
	iface, ok := oneof.Type().Underlying().(*types.Interface)
	if !ok || iface.NumMethods() != 1 {
		return nil
	}
	pkg := oneof.Pkg()
	if !pkg.Complete() {
		// Export data has of an indirect import only the types that were mentioned.
		if whole, err := d.importer.Import(pkg.Path()); err == nil {
			pkg = whole
		}
	}
	var cases []*types.Struct
	for _, name := range pkg.Scope().Names() {
		obj, isType := pkg.Scope().Lookup(name).(*types.TypeName)
		if !isType {
			continue
		}
		st, isStruct := obj.Type().Underlying().(*types.Struct)
		if m, _, _ := types.LookupFieldOrMethod(obj.Type(), true, pkg, iface.Method(0).Name()); isStruct && m != nil {
			cases = append(cases, st)
		}
	}
	return cases
}

package shape

import (
	"go/types"
	"slices"
)

// method is one of the four methods through which a type writes or reads itself.
type method struct {
	name string
	// onValue says that the value has it, and not only the pointer.
	onValue bool
	// index is the path of embedded fields that promotes it, if any.
	index []int
}

func (m *method) isJSON() bool { return m.name == "MarshalJSON" || m.name == "UnmarshalJSON" }

// marshalers returns the methods that encoding/json prefers for t. Either may be nil.
func marshalers(t types.Type) (encode, decode *method) {
	return lookup(t, "MarshalJSON", "MarshalText"), lookup(t, "UnmarshalJSON", "UnmarshalText")
}

// lookup returns the first of the named methods that *t has with the right signature.
func lookup(t types.Type, names ...string) *method {
	switch t.Underlying().(type) {
	case *types.Pointer, *types.Interface:
		return nil
	}
	for _, name := range names {
		obj, index, _ := types.LookupFieldOrMethod(t, true, nil, name)
		if fn, ok := obj.(*types.Func); ok && types.Identical(fn.Signature(), wantedSignature(name)) {
			onValue, _, _ := types.LookupFieldOrMethod(t, false, nil, name)
			return &method{name: name, onValue: onValue != nil, index: index[:len(index)-1]}
		}
	}
	return nil
}

func wantedSignature(name string) *types.Signature {
	data := types.NewParam(0, nil, "", types.NewSlice(types.Typ[types.Byte]))
	err := types.NewParam(0, nil, "", types.Universe.Lookup("error").Type())
	if name[0] == 'M' {
		return types.NewSignatureType(nil, nil, nil, nil, types.NewTuple(data, err), false)
	}
	return types.NewSignatureType(nil, nil, nil, types.NewTuple(data), types.NewTuple(err), false)
}

// promotion follows the embedded fields through which t has m.
type promotion struct {
	// owner is the type that declares the method.
	owner types.Type
	// siblings are the selectors of the fields that the method cannot see.
	siblings []string
	// nilable says that a pointer or an interface lies on the way, which is nil when decoding starts.
	nilable bool
}

func promote(t types.Type, m *method) promotion {
	p := promotion{owner: t}
	path := ""
	for _, embedded := range m.index {
		st := p.owner.Underlying().(*types.Struct)
		for i, f := range slices.Collect(st.Fields()) {
			if i != embedded && f.Name() != "_" {
				p.siblings = append(p.siblings, path+"."+f.Name())
			}
		}
		f := st.Field(embedded)
		var pointer bool
		p.owner, pointer = dereference(f.Type())
		p.nilable = p.nilable || pointer || types.IsInterface(p.owner)
		path += "." + f.Name()
	}
	return p
}

// is reports whether t is the named type path.name.
func is(t types.Type, path, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == path
}

// IsContext reports whether t is context.Context.
func IsContext(t types.Type) bool { return is(t, "context", "Context") }

func isBytes(slice *types.Slice) bool {
	basic, ok := slice.Elem().Underlying().(*types.Basic)
	encode, _ := marshalers(slice.Elem())
	return ok && basic.Kind() == types.Uint8 && encode == nil
}

func hasInfo(t types.Type, info types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&info != 0
}

// label is a type's name in a message.
func label(t types.Type) string {
	return types.TypeString(t, func(p *types.Package) string { return p.Name() })
}

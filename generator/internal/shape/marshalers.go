package shape

import (
	"go/types"
	"slices"
	"strings"
)

// method is one of the methods through which a type writes or reads itself.
type method struct {
	name string
	// onValue says that the value has it, and not only the pointer.
	onValue bool
	// index is the path of embedded fields that promotes it, if any.
	index []int
}

func (m *method) isJSON() bool { return strings.Contains(m.name, "JSON") }

// counterpart names the method that reads what m writes, or writes what m reads.
func (m *method) counterpart() string {
	return map[string]string{
		"MarshalJSONTo": "UnmarshalJSONFrom", "MarshalJSON": "UnmarshalJSON", "MarshalText": "UnmarshalText",
		"UnmarshalJSONFrom": "MarshalJSONTo", "UnmarshalJSON": "MarshalJSON", "UnmarshalText": "MarshalText",
	}[m.name]
}

// marshalers returns the methods that encoding/json prefers for t. Either may be nil.
func marshalers(t types.Type) (encode, decode *method) {
	if isNumber(t) {
		// Those that it has from Go 1.27 on do what encoding/json did for it before.
		return nil, nil
	}
	return lookup(t, "MarshalJSONTo", "MarshalJSON", "MarshalText"),
		lookup(t, "UnmarshalJSONFrom", "UnmarshalJSON", "UnmarshalText")
}

// lookup returns the first of the named methods that *t has with the right signature.
func lookup(t types.Type, names ...string) *method {
	switch t.Underlying().(type) {
	case *types.Pointer, *types.Interface:
		return nil
	}
	for _, name := range names {
		obj, index, _ := types.LookupFieldOrMethod(t, true, nil, name)
		if fn, ok := obj.(*types.Func); ok && hasWantedSignature(fn) {
			onValue, _, _ := types.LookupFieldOrMethod(t, false, nil, name)
			return &method{name: name, onValue: onValue != nil, index: index[:len(index)-1]}
		}
	}
	return nil
}

func hasWantedSignature(fn *types.Func) bool {
	has := func(params []types.Type, results ...types.Type) bool {
		return types.Identical(fn.Signature(),
			types.NewSignatureType(nil, nil, nil, tuple(params), tuple(results), false))
	}
	data, err := types.NewSlice(types.Typ[types.Byte]), types.Universe.Lookup("error").Type()
	switch fn.Name() {
	case "MarshalJSON", "MarshalText":
		return has(nil, data, err)
	case "UnmarshalJSON", "UnmarshalText":
		return has([]types.Type{data}, err)
	case "AppendText":
		return has([]types.Type{data}, data, err)
	case "IsZero":
		return has(nil, types.Typ[types.Bool])
	}
	coder := jsontextParam(fn)
	return coder != nil && has([]types.Type{coder}, err)
}

// jsontextParam returns the type of the first parameter of MarshalJSONTo or
// UnmarshalJSONFrom, if that is the right one.
func jsontextParam(fn *types.Func) types.Type {
	if fn.Signature().Params().Len() == 0 {
		return nil
	}
	want := "Decoder"
	if fn.Name() == "MarshalJSONTo" {
		want = "Encoder"
	}
	param := fn.Signature().Params().At(0).Type()
	if elem, pointer := dereference(param); pointer && is(elem, jsontextPath, want) {
		return param
	}
	return nil
}

func tuple(list []types.Type) *types.Tuple {
	var vars []*types.Var
	for _, t := range list {
		vars = append(vars, types.NewParam(0, nil, "", t))
	}
	return types.NewTuple(vars...)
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
	if isRawMessage(t) {
		return "json.RawMessage"
	}
	return types.TypeString(t, func(p *types.Package) string { return p.Name() })
}

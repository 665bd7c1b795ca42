package shape

import (
	"cmp"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// field is a struct's field, or one of a struct that it embeds, as encoding/json sees it.
type field struct {
	*types.Var
	// path is the Go selector, through any embedded structs.
	path   string
	key    string
	tagged bool
	// options follow the name in its tag. invalidName says that Go 1.26 ignores that name.
	options     []string
	invalidName bool
	depth       int
	// viaPointer says that an embedded pointer lies on the path.
	viaPointer bool
	fate       fate
	// rival is the path of another field with the same key.
	rival string
}

func (f field) has(option string) bool { return slices.Contains(f.options, option) }

type fate int

const (
	written fate = iota
	unexported
	omitted
	// outranked is a field whose key another has too.
	outranked
	// repeated is a struct that embeds itself.
	repeated
	// unsettable is an embedded pointer to an unexported struct, which decoding cannot allocate.
	unsettable
)

// fieldsOf applies encoding/json's rules for embedding, tags and conflicts.
func fieldsOf(st *types.Struct) []field {
	fields := flatten(st, field{}, nil)
	byKey := map[string][]int{}
	for i, f := range fields {
		if f.fate == written {
			byKey[f.key] = append(byKey[f.key], i)
		}
	}
	rank := func(i int) int {
		if fields[i].tagged {
			return 2 * fields[i].depth
		}
		return 2*fields[i].depth + 1
	}
	for _, group := range byKey {
		slices.SortStableFunc(group, func(a, b int) int { return rank(a) - rank(b) })
		for _, i := range group[1:] {
			fields[i].fate, fields[i].rival = outranked, fields[group[0]].path
		}
		if len(group) > 1 && rank(group[0]) == rank(group[1]) {
			fields[group[0]].fate, fields[group[0]].rival = outranked, fields[group[1]].path
		}
	}
	return fields
}

func flatten(st *types.Struct, parent field, outer []*types.Struct) []field {
	outer = append(outer, st)
	var fields []field
	for i := range st.NumFields() {
		v := st.Field(i)
		if v.Name() == "_" {
			continue
		}
		tag := reflect.StructTag(st.Tag(i)).Get("json")
		name, options, _ := strings.Cut(tag, ",")
		invalidName := !validKey(name)
		if invalidName {
			name = ""
		}
		f := field{
			Var: v, path: parent.path + "." + v.Name(), key: cmp.Or(name, v.Name()), tagged: name != "",
			options:     strings.Split(options, ","),
			invalidName: invalidName,
			depth:       len(outer),
			viaPointer:  parent.viaPointer,
		}
		elem, pointer := dereference(v.Type())
		inner, isStruct := elem.Underlying().(*types.Struct)
		embedsStruct := v.Embedded() && isStruct
		switch {
		case !v.Exported() && !embedsStruct:
			f.fate = unexported
		case tag == "-":
			f.fate = omitted
		case !v.Exported() && pointer:
			f.fate = unsettable
		case !embedsStruct || f.tagged || invalidName:
		case slices.ContainsFunc(outer, func(o *types.Struct) bool { return types.Identical(o, inner) }):
			f.fate = repeated
		default:
			f.viaPointer = f.viaPointer || pointer
			fields = append(fields, flatten(inner, f, outer)...)
			continue
		}
		fields = append(fields, f)
	}
	return fields
}

func validKey(key string) bool {
	return !strings.ContainsFunc(key, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
	})
}

func dereference(t types.Type) (types.Type, bool) {
	if p, ok := types.Unalias(t).(*types.Pointer); ok {
		return p.Elem(), true
	}
	return t, false
}

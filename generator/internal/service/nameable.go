package service

import (
	"go/types"
	"strings"
)

// invalid is unnameable's answer for a type that does not compile.
const invalid = "a type that does not compile"

// visible reports whether the package being generated may name obj.
func (b *builder) visible(obj types.Object) bool {
	if obj.Pkg() == nil || obj.Pkg().Path() == b.pkg.Types.Path() {
		return true
	}
	return obj.Exported()
}

// importable applies Go's rule for internal packages.
func (b *builder) importable(pkg *types.Package) bool {
	if pkg == nil {
		return true
	}
	path := "/" + pkg.Path() + "/"
	at := strings.LastIndex(path, "/internal/")
	return at < 0 || at > 0 && strings.HasPrefix("/"+b.pkg.Types.Path()+"/", path[:at+1])
}

// unnameable returns the part of t that the package being generated cannot write down, or "".
func (b *builder) unnameable(t types.Type) string {
	var parts []types.Type
	var members []types.Object
	switch t := t.(type) {
	case *types.Basic:
		if t.Kind() == types.Invalid {
			return invalid
		}
	case interface {
		Obj() *types.TypeName
		TypeArgs() *types.TypeList
	}:
		if obj := t.Obj(); !b.visible(obj) || !b.importable(obj.Pkg()) {
			return obj.Pkg().Path() + "." + obj.Name()
		}
		for arg := range t.TypeArgs().Types() {
			parts = append(parts, arg)
		}
	case *types.Map:
		parts = append(parts, t.Key(), t.Elem())
	case interface{ Elem() types.Type }:
		parts = append(parts, t.Elem())
	case *types.Signature:
		parts = append(parts, t.Params(), t.Results())
	case *types.Tuple:
		for v := range t.Variables() {
			parts = append(parts, v.Type())
		}
	case *types.Struct:
		for field := range t.Fields() {
			members = append(members, field)
		}
	case *types.Interface:
		for method := range t.ExplicitMethods() {
			members = append(members, method)
		}
		for embedded := range t.EmbeddedTypes() {
			parts = append(parts, embedded)
		}
	}
	for _, member := range members {
		if !b.visible(member) {
			return member.Name() + " of package " + member.Pkg().Path()
		}
		parts = append(parts, member.Type())
	}
	for _, part := range parts {
		if why := b.unnameable(part); why != "" {
			return why
		}
	}
	return ""
}

package analyzer

import (
	"go/types"
	"slices"

	"github.com/asyncgen/asyncgen/generator/internal/directive"
)

// methods recognises those that have an option in their mark, or that implement a method which has.
type methods struct {
	source *source
	has    func(directive.Options) bool
	// interfaces has those of this package and of its imports, by the name of each such method.
	interfaces map[string][]*types.Interface
}

func (s *source) methodsWith(has func(directive.Options) bool) methods {
	m := methods{source: s, has: has, interfaces: map[string][]*types.Interface{}}
	for _, pkg := range append([]*types.Package{s.pass.Pkg}, s.pass.Pkg.Imports()...) {
		for _, name := range pkg.Scope().Names() {
			declared, ok := pkg.Scope().Lookup(name).(*types.TypeName)
			if !ok {
				continue
			}
			if iface, ok := declared.Type().Underlying().(*types.Interface); ok {
				m.add(iface)
			}
		}
	}
	return m
}

func (m methods) add(iface *types.Interface) {
	for method := range iface.Methods() {
		if m.isMarked(method) {
			m.interfaces[method.Name()] = append(m.interfaces[method.Name()], iface)
		}
	}
}

func (m methods) isMarked(fn *types.Func) bool {
	mark := m.source.Of(fn)
	return mark != nil && m.has(mark.Options)
}

func (m methods) include(fn *types.Func) bool {
	receiver := fn.Signature().Recv()
	if receiver == nil {
		return false
	}
	return m.isMarked(fn) || slices.ContainsFunc(m.interfaces[fn.Name()], func(iface *types.Interface) bool {
		return types.Implements(receiver.Type(), iface) || types.Implements(types.NewPointer(receiver.Type()), iface)
	})
}

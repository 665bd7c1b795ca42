package analyzer

import (
	"go/types"
	"path"
	"slices"

	"github.com/asyncgen/asyncgen/generator/internal/shape"
)

// opens reports whether fn, which may be nil, calls its last argument with the context of a scope. Business
// code may declare InTx in an interface of its own, so there the name and the signature are enough.
func opens(fn *types.Func) (scope, bool) {
	if is(fn, asyncPath, "Batch") {
		return batch, true
	}
	if fn == nil || fn.Name() != "InTx" || fn.Signature().Recv() == nil {
		return scope{}, false
	}
	params := fn.Signature().Params()
	ours := path.Dir(fn.Pkg().Path()) == path.Dir(asyncPath)
	return transaction, ours ||
		types.IsInterface(fn.Signature().Recv().Type()) && params.Len() == 2 && shape.IsContext(params.At(0).Type())
}

// txInterfaces returns the interfaces that have a method marked tx, by its name: those of
// this package and of its imports.
func (s *source) txInterfaces() map[string][]*types.Interface {
	found := map[string][]*types.Interface{}
	for _, pkg := range append([]*types.Package{s.pass.Pkg}, s.pass.Pkg.Imports()...) {
		for _, name := range pkg.Scope().Names() {
			declared, ok := pkg.Scope().Lookup(name).(*types.TypeName)
			if !ok {
				continue
			}
			if iface, ok := declared.Type().Underlying().(*types.Interface); ok {
				for method := range iface.Methods() {
					if mark := s.Of(method); mark != nil && mark.Options.Tx {
						found[method.Name()] = append(found[method.Name()], iface)
					}
				}
			}
		}
	}
	return found
}

// runsInTx reports whether fn is marked tx, or implements a method that is.
func (s *source) runsInTx(fn *types.Func, interfaces map[string][]*types.Interface) bool {
	receiver := fn.Signature().Recv()
	if receiver == nil {
		return false
	}
	if mark := s.Of(fn); mark != nil && mark.Options.Tx {
		return true
	}
	return slices.ContainsFunc(interfaces[fn.Name()], func(iface *types.Interface) bool {
		return types.Implements(receiver.Type(), iface) || types.Implements(types.NewPointer(receiver.Type()), iface)
	})
}

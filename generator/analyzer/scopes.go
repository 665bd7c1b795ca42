package analyzer

import (
	"go/types"
	"path"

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

package analyzer

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/types/typeutil"
)

const asyncPath = "github.com/asyncgen/asyncgen/runtime/async"

// callee returns the function or method that a call names, or nil.
func callee(info *types.Info, call *ast.CallExpr) *types.Func {
	fn, _ := typeutil.Callee(info, call).(*types.Func)
	return fn
}

// is reports whether fn, which may be nil, is a function or a method of a package with one of names.
func is(fn *types.Func, path string, names ...string) bool {
	return fn != nil && fn.Pkg() != nil && fn.Pkg().Path() == path && slices.Contains(names, fn.Name())
}

// exportSends notes the methods of generated producers.
func exportSends(pass *analysis.Pass, generated *ast.File) {
	for _, decl := range generated.Decls {
		if decl, ok := decl.(*ast.FuncDecl); ok && decl.Recv != nil {
			for node := range ast.Preorder(decl) {
				if call, ok := node.(*ast.CallExpr); ok && is(callee(pass.TypesInfo, call), asyncPath, "Send") {
					pass.ExportObjectFact(pass.TypesInfo.Defs[decl.Name], new(isSend))
				}
			}
		}
	}
}

// sends reports whether fn queues a command. A call that waits does not count: a transaction and
// a batch refuse it, so it needs another context. Nor does a concrete marked method, which is a plain call.
func (s *source) sends(fn *types.Func) bool {
	if is(fn, asyncPath, "Send", "SendAll", "Submit", "Batch") || s.pass.ImportObjectFact(fn.Origin(), new(isSend)) {
		return true
	}
	signature := fn.Signature()
	if signature.Recv() == nil || !types.IsInterface(signature.Recv().Type()) {
		return false
	}
	mark := s.Of(fn)
	return mark != nil && !mark.Options.Wait && signature.Results().Len() <= 1
}

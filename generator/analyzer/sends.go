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
				call, ok := node.(*ast.CallExpr)
				if !ok {
					continue
				}
				if fn := callee(pass.TypesInfo, call); is(fn, asyncPath, "Send", "Call") {
					pass.ExportObjectFact(pass.TypesInfo.Defs[decl.Name], &isSend{Waits: fn.Name() == "Call"})
				}
			}
		}
	}
}

// queues reports whether fn queues a command, and whether it then waits for that. A concrete marked method does not,
// since that is a plain call.
func (s *source) queues(fn *types.Func) (queues, waits bool) {
	if is(fn, asyncPath, "Send", "SendAll", "Submit", "Batch", "Call") {
		return true, fn.Name() == "Call"
	}
	if fact := new(isSend); s.pass.ImportObjectFact(fn.Origin(), fact) {
		return true, fact.Waits
	}
	signature := fn.Signature()
	if signature.Recv() == nil || !types.IsInterface(signature.Recv().Type()) {
		return false, false
	}
	mark := s.Of(fn)
	return mark != nil, mark != nil && (mark.Options.Wait || signature.Results().Len() > 1)
}

// sends leaves out a call that waits: a transaction and a batch refuse it, so it needs another context.
func (s *source) sends(fn *types.Func) bool {
	queues, waits := s.queues(fn)
	return queues && !waits
}

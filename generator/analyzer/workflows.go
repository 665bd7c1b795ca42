package analyzer

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/directive"
	"github.com/asyncgen/asyncgen/generator/internal/shape"
)

// workflows follows each through the functions of its package that it calls outside a Step.
// Where it is unsure, it reports nothing.
type workflows struct {
	pass   *analysis.Pass
	source *source
	*functions
	checked map[*ast.BlockStmt]bool
	// name is that of the one that is being followed.
	name string
}

func checkWorkflows(pass *analysis.Pass, s *source, all *functions) {
	w := &workflows{pass: pass, source: s, functions: all, checked: map[*ast.BlockStmt]bool{}}
	marked := s.methodsWith(func(o directive.Options) bool { return o.Workflow })
	for _, fn := range all.declared {
		if marked.include(fn) && !w.isWrapper(fn) {
			w.name = fn.Name()
			w.check(all.byObject[fn])
		}
	}
}

// isWrapper reports a method that hands its arguments to another of its name. That may be on the caller's side.
func (w *workflows) isWrapper(fn *types.Func) bool {
	params := slices.Collect(fn.Signature().Params().Variables())
	isParam := func(arg ast.Expr, param *types.Var) bool {
		return shape.IsContext(param.Type()) || w.variable(arg) == param
	}
	for node := range ast.Preorder(w.byObject[fn].body) {
		if call, ok := node.(*ast.CallExpr); ok {
			target := callee(w.info, call)
			if target != nil && target.Name() == fn.Name() && slices.EqualFunc(call.Args, params, isParam) {
				return true
			}
		}
	}
	return false
}

func (w *workflows) check(fn function) {
	if fn.body == nil || w.checked[fn.body] {
		return
	}
	w.checked[fn.body] = true
	origins := originsIn(w.pass, fn.body)
	ast.Inspect(fn.body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncLit:
			// It is followed where it is called. One that is handed on may end up in a Step.
			return false
		case *ast.GoStmt:
			w.report(node, "go", startsGoroutine)
			return false
		case *ast.CallExpr:
			w.checkCall(node, origins)
		}
		return true
	})
}

func (w *workflows) checkCall(call *ast.CallExpr, origins *origins) {
	w.check(w.named(call.Fun))
	target := callee(w.info, call)
	if target == nil {
		return
	}
	if is(target, asyncPath, "Batch") {
		w.check(w.named(call.Args[len(call.Args)-1]))
	}
	if h, ok := hazardOf(target); ok {
		w.report(call, types.ExprString(call.Fun), h)
	}
	if queues, _ := w.source.queues(target); !queues && !is(target, asyncPath, "Step", "Sleep", "Await", "Wait") {
		return
	}
	params := target.Signature().Params()
	if params.Len() == 0 || !shape.IsContext(params.At(0).Type()) {
		w.report(call, target.Name(), hasNoContext)
	} else if other := w.otherContext(origins.of(call.Args[0])); other != "" {
		w.report(call.Args[0], target.Name()+" with "+other, hasOtherContext)
	}
}

// otherContext names the origin of a context, which may be nil, if that cannot be a workflow's.
func (w *workflows) otherContext(origin types.Object) string {
	switch origin := origin.(type) {
	case *types.Func:
		if is(origin, "context", "Background", "TODO") {
			return "context." + origin.Name() + "()"
		}
	case *types.Var:
		if origin.Parent() == w.pass.Pkg.Scope() {
			return origin.Name()
		}
	}
	return ""
}

func (w *workflows) report(at ast.Node, what string, h hazard) {
	w.pass.Reportf(at.Pos(), "%s in the workflow %s %s; %s", what, w.name, h.harm, h.fix)
}

// checkStepTypes holds the result of each Step against what the generator asks of a method's.
// In a generic function that may be any type.
func checkStepTypes(pass *analysis.Pass, all *functions) {
	for _, fn := range all.declared {
		if fn.Signature().TypeParams().Len()+fn.Signature().RecvTypeParams().Len() > 0 {
			continue
		}
		for node := range ast.Preorder(all.byObject[fn].body) {
			if call, ok := node.(*ast.CallExpr); ok && is(callee(pass.TypesInfo, call), asyncPath, "Step") {
				checkStepType(pass, call)
			}
		}
	}
}

func checkStepType(pass *analysis.Pass, step *ast.CallExpr) {
	result := pass.TypesInfo.TypeOf(step).(*types.Tuple).At(0).Type()
	if shape.HasProto(result) {
		pass.Reportf(step.Pos(), "the step's result has a protobuf message; return the bytes of proto.Marshal")
		return
	}
	for _, p := range shape.Check("result", result) {
		if p.Invalid == "" {
			pass.Reportf(step.Pos(), "the step's %s; %s", diag.Printable(p.Cause), p.Fix)
		}
	}
}

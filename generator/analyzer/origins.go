package analyzer

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
)

// origins tells where the contexts within one function come from.
type origins struct {
	pass *analysis.Pass
	// assigned has what the function gives each variable, in source order.
	assigned map[types.Object][]assignment
	known    map[ast.Expr]types.Object
}

// assignment has a nil value where that is not known.
type assignment struct {
	at    ast.Node
	value ast.Expr
}

func originsIn(pass *analysis.Pass, body *ast.BlockStmt) *origins {
	o := &origins{pass: pass, assigned: map[types.Object][]assignment{}, known: map[ast.Expr]types.Object{}}
	for node := range ast.Preorder(body) {
		switch node := node.(type) {
		case *ast.AssignStmt:
			for i, target := range node.Lhs {
				o.note(node, target, node.Rhs[min(i, len(node.Rhs)):])
			}
		case *ast.ValueSpec:
			for i, name := range node.Names {
				o.note(node, name, node.Values[min(i, len(node.Values)):])
			}
		case *ast.RangeStmt:
			o.note(node.X, node.Key, nil)
			o.note(node.X, node.Value, nil)
		case *ast.UnaryExpr:
			if node.Op == token.AND {
				o.note(node, node.X, nil)
			}
		}
	}
	return o
}

// note records that target is given the first of values. A call with several results stands for its first.
func (o *origins) note(at ast.Node, target ast.Expr, values []ast.Expr) {
	if name, ok := ast.Unparen(target).(*ast.Ident); ok {
		a, v := assignment{at: at}, o.pass.TypesInfo.ObjectOf(name)
		if len(values) > 0 {
			a.value = values[0]
		}
		o.assigned[v] = append(o.assigned[v], a)
	}
}

// of returns the parameter or outer variable that a context derives from, or the function that
// made it, or nil if that varies.
func (o *origins) of(expr ast.Expr) types.Object {
	origin, known := o.known[expr]
	if known {
		return origin
	}
	switch expr := ast.Unparen(expr).(type) {
	case *ast.Ident:
		origin = o.ofVariable(expr)
	case *ast.CallExpr:
		if fn := callee(o.pass.TypesInfo, expr); derives(fn) {
			origin = o.of(expr.Args[0])
		} else if fn != nil {
			origin = fn
		}
	}
	o.known[expr] = origin
	return origin
}

// ofVariable goes back to the last assignment that is sure to have run. Those after it must all agree with it.
func (o *origins) ofVariable(use *ast.Ident) types.Object {
	origin := o.pass.TypesInfo.Uses[use]
	var possible []types.Object
	for _, a := range slices.Backward(o.assigned[origin]) {
		if a.at.End() > use.Pos() {
			continue
		}
		if o.pass.Pkg.Scope().Innermost(a.at.Pos()).Contains(use.Pos()) {
			origin = o.of(a.value)
			break
		}
		possible = append(possible, o.of(a.value))
	}
	if slices.ContainsFunc(possible, func(other types.Object) bool { return other != origin }) {
		return nil
	}
	return origin
}

// derives reports a function whose context has the values of its first argument, and no transaction of its own.
func derives(fn *types.Func) bool {
	return is(fn, asyncPath, "With") || is(fn, "context",
		"WithCancel", "WithCancelCause", "WithDeadline", "WithDeadlineCause", "WithTimeout", "WithTimeoutCause",
		"WithValue", "WithoutCancel")
}

package analyzer

import (
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/analysis"

	"github.com/asyncgen/asyncgen/generator/internal/shape"
)

// scope is what a context can carry, in the words of a report.
type scope struct{ name, harm string }

var (
	transaction = scope{"transaction", "is queued even if that rolls back"}
	batch       = scope{"batch", "is no member of it"}
)

// function is one that is written in this package.
type function struct {
	signature *types.Signature
	body      *ast.BlockStmt
}

// contexts follows the contexts of transactions and batches through one package. Where it is unsure, it reports nothing.
type contexts struct {
	pass      *analysis.Pass
	source    *source
	functions map[*types.Func]function
	checked   map[*ast.BlockStmt]bool
}

func checkContexts(pass *analysis.Pass, files []*ast.File, s *source) {
	c := &contexts{pass: pass, source: s, functions: map[*types.Func]function{}, checked: map[*ast.BlockStmt]bool{}}
	var starts []func()
	marked := s.txInterfaces()
	for _, file := range files {
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if fn, ok := pass.TypesInfo.Defs[node.Name].(*types.Func); ok && node.Body != nil {
					if c.functions[fn] = (function{fn.Signature(), node.Body}); s.runsInTx(fn, marked) {
						starts = append(starts, func() { c.check(c.functions[fn], 0, transaction) })
					}
				}
			case *ast.CallExpr:
				if in, ok := opens(callee(pass.TypesInfo, node)); ok {
					starts = append(starts, func() { c.check(c.named(node.Args[len(node.Args)-1]), 0, in) })
				}
			}
		}
	}
	for _, start := range starts {
		start()
	}
}

// named returns the function that expr is, or the zero value.
func (c *contexts) named(expr ast.Expr) function {
	if literal, ok := ast.Unparen(expr).(*ast.FuncLit); ok {
		return function{c.pass.TypesInfo.TypeOf(literal).(*types.Signature), literal.Body}
	}
	if fn := callee(c.pass.TypesInfo, &ast.CallExpr{Fun: expr}); fn != nil {
		return c.functions[fn.Origin()]
	}
	return function{}
}

// check reports the sends of a function whose parameter of that index is a context in a scope.
func (c *contexts) check(fn function, param int, in scope) {
	if fn.body == nil || c.checked[fn.body] || param >= fn.signature.Params().Len() || !shape.IsContext(fn.signature.Params().At(param).Type()) {
		return
	}
	c.checked[fn.body] = true
	given, origins := fn.signature.Params().At(param), originsIn(c.pass, fn.body)
	ast.Inspect(fn.body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.GoStmt, *ast.FuncLit:
			// These may well run after the commit.
			return false
		case *ast.CallExpr:
			target := callee(c.pass.TypesInfo, node)
			for i, arg := range node.Args {
				origin := origins.of(arg)
				switch maker, _ := origin.(*types.Func); {
				case target == nil:
				case origin == given:
					c.check(c.functions[target.Origin()], i, in)
				case i == 0 && is(maker, "context", "Background", "TODO") && c.source.sends(target):
					c.pass.Reportf(arg.Pos(), "%s is given context.%s() in a function that has the context of a %s, so the command %s; "+
						"pass that context on, or if you mean it, use one that was made outside the function", target.Name(), maker.Name(), in.name, in.harm)
				}
			}
		}
		return true
	})
}

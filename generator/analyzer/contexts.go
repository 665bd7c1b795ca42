package analyzer

import (
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/analysis"

	"github.com/asyncgen/asyncgen/generator/internal/directive"
	"github.com/asyncgen/asyncgen/generator/internal/shape"
)

// scope is what a context can carry, in the words of a report.
type scope struct{ name, harm string }

var (
	transaction = scope{"transaction", "is not part of that"}
	batch       = scope{"batch", "is no member of it"}
)

// contexts follows the contexts of transactions and batches through one package.
// Where it is unsure, it reports nothing.
type contexts struct {
	pass   *analysis.Pass
	source *source
	*functions
	checked map[*ast.BlockStmt]bool
}

func checkContexts(pass *analysis.Pass, files []*ast.File, s *source, all *functions) {
	c := &contexts{pass: pass, source: s, functions: all, checked: map[*ast.BlockStmt]bool{}}
	inTx := s.methodsWith(func(o directive.Options) bool { return o.Tx })
	for _, fn := range all.declared {
		if inTx.include(fn) {
			c.check(all.byObject[fn], 0, transaction, nil)
		}
	}
	for node := range nodesOf(files) {
		if call, ok := node.(*ast.CallExpr); ok {
			if in, ok := opens(callee(pass.TypesInfo, call)); ok {
				c.check(c.named(call.Args[len(call.Args)-1]), 0, in, c.variable(call.Args[0]))
			}
		}
	}
}

// check reports the sends of a function whose parameter of that index is a context in a scope.
// outer, which may be nil, is the variable that has the context in which the scope was opened.
func (c *contexts) check(fn function, param int, in scope, outer types.Object) {
	if fn.body == nil || c.checked[fn.body] || param >= fn.signature.Params().Len() ||
		!shape.IsContext(fn.signature.Params().At(param).Type()) {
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
				case target == nil || origin == nil:
				case origin == given:
					c.check(c.byObject[target.Origin()], i, in, nil)
				case i > 0 || !c.source.sends(target):
				case is(maker, "context", "Background", "TODO"):
					c.report(arg, target, "context."+maker.Name()+"()", in)
				case origin == outer:
					c.report(arg, target, "the outer "+outer.Name(), in)
				}
			}
		}
		return true
	})
}

func (c *contexts) report(arg ast.Expr, send *types.Func, wrong string, in scope) {
	c.pass.Reportf(arg.Pos(), "%s is given %s in a function that has the context of a %s, so the command %s; "+
		"pass that function's own context",
		send.Name(), wrong, in.name, in.harm)
}

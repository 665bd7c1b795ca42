package analyzer

import (
	"go/ast"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/analysis"

	"github.com/asyncgen/asyncgen/generator/internal/shape"
)

// scope is what a context can carry, in the words of a report.
type scope struct{ name, harm string }

var (
	transaction = scope{"transaction", "is not part of that"}
	batch       = scope{"batch", "is no member of it"}
)

// function is one that is written in this package.
type function struct {
	signature *types.Signature
	body      *ast.BlockStmt
}

// contexts follows the contexts of transactions and batches through one package.
// Where it is unsure, it reports nothing.
type contexts struct {
	pass   *analysis.Pass
	source *source
	// functions has those that are declared, and the variables that are given a literal.
	functions map[types.Object]function
	checked   map[*ast.BlockStmt]bool
}

func checkContexts(pass *analysis.Pass, files []*ast.File, s *source) {
	c := &contexts{pass: pass, source: s, functions: map[types.Object]function{}, checked: map[*ast.BlockStmt]bool{}}
	var starts []func()
	marked := s.txInterfaces()
	for _, file := range files {
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if fn, ok := pass.TypesInfo.Defs[node.Name].(*types.Func); ok && node.Body != nil {
					if c.functions[fn] = (function{fn.Signature(), node.Body}); s.runsInTx(fn, marked) {
						starts = append(starts, func() { c.check(c.functions[fn], 0, transaction, nil) })
					}
				}
			case *ast.CallExpr:
				if in, ok := opens(callee(pass.TypesInfo, node)); ok {
					starts = append(starts, func() {
						c.check(c.named(node.Args[len(node.Args)-1]), 0, in, c.variable(node.Args[0]))
					})
				}
			case *ast.AssignStmt:
				literal, ok := node.Rhs[0].(*ast.FuncLit)
				if ok && node.Tok == token.DEFINE && c.variable(node.Lhs[0]) != nil {
					c.functions[c.variable(node.Lhs[0])] = c.named(literal)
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
	return c.functions[c.variable(expr)]
}

// variable returns what expr names, if it is an identifier.
func (c *contexts) variable(expr ast.Expr) types.Object {
	if name, ok := ast.Unparen(expr).(*ast.Ident); ok {
		return c.pass.TypesInfo.ObjectOf(name)
	}
	return nil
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
					c.check(c.functions[target.Origin()], i, in, nil)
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

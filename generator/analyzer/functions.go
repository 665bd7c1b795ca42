package analyzer

import (
	"go/ast"
	"go/token"
	"go/types"
	"iter"
)

// function is one that is written in this package.
type function struct {
	signature *types.Signature
	body      *ast.BlockStmt
}

// functions finds those of one package.
type functions struct {
	info *types.Info
	// declared has those that are no literals, in the order of the source.
	declared []*types.Func
	// byObject has those, and the variables that are given a literal.
	byObject map[types.Object]function
}

func functionsIn(info *types.Info, files []*ast.File) *functions {
	f := &functions{info: info, byObject: map[types.Object]function{}}
	for node := range nodesOf(files) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if fn, ok := info.Defs[node.Name].(*types.Func); ok && node.Body != nil {
				f.declared = append(f.declared, fn)
				f.byObject[fn] = function{fn.Signature(), node.Body}
			}
		case *ast.AssignStmt:
			literal, ok := node.Rhs[0].(*ast.FuncLit)
			if ok && node.Tok == token.DEFINE && f.variable(node.Lhs[0]) != nil {
				f.byObject[f.variable(node.Lhs[0])] = f.named(literal)
			}
		}
	}
	return f
}

func nodesOf(files []*ast.File) iter.Seq[ast.Node] {
	return func(yield func(ast.Node) bool) {
		for _, file := range files {
			for node := range ast.Preorder(file) {
				if !yield(node) {
					return
				}
			}
		}
	}
}

// named returns the function that expr is, or the zero value.
func (f *functions) named(expr ast.Expr) function {
	if literal, ok := ast.Unparen(expr).(*ast.FuncLit); ok {
		return function{f.info.TypeOf(literal).(*types.Signature), literal.Body}
	}
	if fn := callee(f.info, &ast.CallExpr{Fun: expr}); fn != nil {
		return f.byObject[fn.Origin()]
	}
	return f.byObject[f.variable(expr)]
}

// variable returns what expr names, if it is an identifier.
func (f *functions) variable(expr ast.Expr) types.Object {
	if name, ok := ast.Unparen(expr).(*ast.Ident); ok {
		return f.info.ObjectOf(name)
	}
	return nil
}

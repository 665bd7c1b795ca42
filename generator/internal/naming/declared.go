package naming

import (
	"go/ast"
	"go/token"
)

// Declared returns the package-level names of those files that belong to the package called pkg.
func Declared(fset *token.FileSet, pkg string, files []*ast.File) map[string]token.Position {
	declared := map[string]token.Position{}
	for _, file := range files {
		if file.Name.Name == pkg {
			for _, name := range declaredNames(file) {
				declared[name.Name] = fset.Position(name.Pos())
			}
		}
	}
	return declared
}

func declaredNames(file *ast.File) []*ast.Ident {
	var names []*ast.Ident
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil {
				names = append(names, decl.Name)
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					names = append(names, spec.Name)
				case *ast.ValueSpec:
					names = append(names, spec.Names...)
				}
			}
		}
	}
	return names
}

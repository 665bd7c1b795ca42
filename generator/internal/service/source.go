package service

import (
	"errors"
	"go/ast"
	"go/types"

	"github.com/asyncgen/asyncgen/generator/internal/marks"
)

// Source tells a [Finder] of marks and of other packages. The generator loads those, and the analyzer is handed them.
type Source interface {
	// Read returns the marks of the package that has these files.
	Read(path string, files []*ast.File) []*marks.Mark
	// Of returns the mark of a method of any package, or nil. One mark is always the same pointer.
	Of(method *types.Func) *marks.Mark
	// Imports returns the names of the packages that pkg imports, by their paths.
	Imports(pkg *types.Package) map[string]string
	// Import returns a package that a mark in from names.
	Import(from *types.Package, path string) (*types.Package, error)
}

// ErrOutOfSight is the answer of a [Source] that cannot look at a package. What is named in it goes unchecked.
var ErrOutOfSight = errors.New("the package is out of sight")

package marks

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"slices"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
)

// Index finds the mark of a method, among the packages that it has read.
type Index struct {
	fset     *token.FileSet
	diags    *diag.List
	packages map[string]map[site]*Mark
}

// site identifies a method in both source and export data, which has no comments and no columns.
type site struct {
	file   string
	line   int
	method string
}

func siteOf(pos token.Position, method string) site {
	return site{filepath.Base(pos.Filename), pos.Line, method}
}

// NewIndex returns an empty index, which adds the faults of the marks that it reads to diags.
func NewIndex(fset *token.FileSet, diags *diag.List) *Index {
	return &Index{fset: fset, diags: diags, packages: map[string]map[site]*Mark{}}
}

// Read returns a package's marks in no order, and reads them from files the first time.
func (x *Index) Read(path string, files []*ast.File) []*Mark {
	if !x.Has(path) {
		x.packages[path] = map[site]*Mark{}
		for _, file := range files {
			for _, mark := range Scan(x.fset, file, x.diags) {
				x.packages[path][siteOf(mark.Pos, mark.Method)] = mark
			}
		}
	}
	return slices.Collect(maps.Values(x.packages[path]))
}

// Has reports whether a package has been read.
func (x *Index) Has(path string) bool { return x.packages[path] != nil }

// Of returns the mark of a method that belongs to a package, or nil.
func (x *Index) Of(method *types.Func) *Mark {
	return x.packages[method.Pkg().Path()][siteOf(x.fset.Position(method.Pos()), method.Name())]
}

// InTest is the fault of a mark in a test file.
const InTest = "the mark is in a test file, which generated code cannot see; move its type to an ordinary file"

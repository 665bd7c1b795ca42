package analyzer

import (
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/analysis"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/load"
	"github.com/asyncgen/asyncgen/generator/internal/marks"
	"github.com/asyncgen/asyncgen/generator/internal/naming"
	"github.com/asyncgen/asyncgen/generator/internal/service"
)

// checkMarks reports what the generator would, as far as one package shows it. s adds to faults too.
func checkMarks(pass *analysis.Pass, files []*ast.File, s *source, faults *diag.List) {
	pkg := &load.Package{Types: pass.Pkg}
	for _, file := range files {
		if !strings.HasSuffix(pass.Fset.Position(file.Package).Filename, "_test.go") {
			pkg.Files = append(pkg.Files, file)
		} else if pos := marks.First(file); pos.IsValid() {
			pass.Reportf(pos, "%s", marks.InTest)
		}
	}
	if services := service.NewFinder(pass.Fset, s, faults).Find(pkg); len(services) > 0 {
		naming.File(naming.Package{
			Types:    pass.Pkg,
			Declared: naming.Declared(pass.Fset, pass.Pkg.Name(), files),
		}, services, faults)
	}
	for _, d := range faults.Sorted() {
		if pos := posOf(pass.Fset, files, d.Pos); pos.IsValid() {
			pass.Reportf(pos, "%s", diag.Printable(d.Text))
		} else if pos := posOf(pass.Fset, files, d.Service); pos.IsValid() {
			pass.Reportf(pos, "%s (embedded from %s:%d)",
				diag.Printable(d.Text), filepath.Base(d.Pos.Filename), d.Pos.Line)
		}
	}
}

// posOf finds a position again, if it is in one of files.
func posOf(fset *token.FileSet, files []*ast.File, want token.Position) token.Pos {
	for _, file := range files {
		if pos := file.FileStart + token.Pos(want.Offset); pos <= file.FileEnd && fset.Position(pos) == want {
			return pos
		}
	}
	return token.NoPos
}

// source has the marks of one package from its files, and those of others from their facts.
type source struct {
	*marks.Index
	pass     *analysis.Pass
	imported map[*types.Func]*marks.Mark
}

func (s *source) Of(method *types.Func) *marks.Mark {
	if method = method.Origin(); method.Pkg() == s.pass.Pkg {
		return s.Index.Of(method)
	}
	if fact := new(isMarked); s.imported[method] == nil && s.pass.ImportObjectFact(method, fact) {
		s.imported[method] = &fact.Mark
	}
	return s.imported[method]
}

func (s *source) Imports(pkg *types.Package) map[string]string {
	names := map[string]string{}
	for _, imported := range pkg.Imports() {
		names[imported.Path()] = imported.Name()
	}
	return names
}

// Import sees only this package's own imports, since a driver may have no more than a part of any other.
// The mark of another package was checked there.
func (s *source) Import(from *types.Package, path string) (*types.Package, error) {
	for _, imported := range s.pass.Pkg.Imports() {
		if from == s.pass.Pkg && imported.Path() == path {
			return imported, nil
		}
	}
	return nil, service.ErrOutOfSight
}

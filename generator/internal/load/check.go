package load

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/tools/go/packages"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
)

// Package is a package that was checked from source.
type Package struct {
	Dir   string
	Types *types.Package
	Files []*ast.File
	// UsesCgo says that a file imports C, whose types are all invalid in Types.
	UsesCgo bool
	// Pending names the types that look generated and are not declared. Types has
	// a stand-in, with no position, for each.
	Pending map[string]bool
	// SyntaxErrors make the package unusable. TypeErrors matter only to the declarations that they touch.
	SyntaxErrors, TypeErrors diag.List
}

var undefinedGenerated = regexp.MustCompile(`^undefined: ([^.\s]+(?:Command|Commands|Producer|Result))$`)

// Check parses and type-checks a listed package.
func (l *Loader) Check(listed *packages.Package) *Package {
	pkg := &Package{Dir: listed.Dir, Pending: map[string]bool{}}
	pkg.Files = l.Parse(listed.GoFiles, &pkg.SyntaxErrors)
	pkg.UsesCgo = slices.ContainsFunc(pkg.Files, importsC)
	l.check(listed, pkg)
	for _, d := range pkg.TypeErrors {
		if m := undefinedGenerated.FindStringSubmatch(d.Text); m != nil {
			pkg.Pending[m[1]] = true
		}
	}
	if len(pkg.Pending) > 0 {
		l.check(listed, pkg)
	}
	return pkg
}

func (l *Loader) check(listed *packages.Package, pkg *Package) {
	pkg.TypeErrors = nil
	pkg.Types = types.NewPackage(listed.PkgPath, listed.Name)
	for name := range pkg.Pending {
		standIn := types.NewTypeName(token.NoPos, pkg.Types, name, nil)
		types.NewNamed(standIn, types.NewStruct(nil, nil), nil)
		pkg.Types.Scope().Insert(standIn)
	}
	config := &types.Config{
		IgnoreFuncBodies: true,
		FakeImportC:      true,
		Importer: importerFunc(func(path string) (*types.Package, error) {
			if dep := listed.Imports[path]; dep != nil {
				return l.Import(dep.PkgPath)
			}
			return nil, errors.New("the package is missing, or part of an import cycle")
		}),
		Error: func(err error) {
			if e, ok := errors.AsType[types.Error](err); ok && !e.Soft {
				pkg.TypeErrors.Addf(l.Fset.Position(e.Pos), "%s", e.Msg)
			}
		},
	}
	// Each error has gone to config.Error.
	_ = types.NewChecker(config, l.Fset, pkg.Types, nil).Files(pkg.Files)
}

// Parse parses Go files, with their comments, as far as each goes.
func (l *Loader) Parse(paths []string, diags *diag.List) []*ast.File {
	var files []*ast.File
	for _, path := range paths {
		if filepath.Ext(path) != ".go" {
			continue
		}
		file, err := parser.ParseFile(l.Fset, path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if list, ok := errors.AsType[scanner.ErrorList](err); ok {
			diags.Addf(list[0].Pos, "%s; mend the syntax first", list[0].Msg)
		} else if err != nil {
			diags.Addf(token.Position{}, "%v", err)
		}
		if file != nil {
			files = append(files, file)
		}
	}
	return files
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

func importsC(file *ast.File) bool {
	return slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool { return spec.Path.Value == `"C"` })
}

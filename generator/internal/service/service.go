// Package service turns marks into services and commands, and refuses those
// that could not be generated or would not arrive as they were sent.
package service

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/load"
	"github.com/asyncgen/asyncgen/generator/internal/marks"
)

// Service is an interface or a concrete type with marked methods.
type Service struct {
	Type     *types.TypeName
	Pos      token.Position
	File     *ast.File
	Concrete bool
	Commands []*Command
	// Plain has the unmarked methods that generated code can spell out.
	Plain []*types.Func
	// Opaque has the interfaces that it must embed for the rest: methods that are
	// unexported in another package, or that mention a type which is.
	Opaque []types.Type
}

// Finder finds the services of the packages of one run.
type Finder struct {
	fset   *token.FileSet
	source Source
	diags  *diag.List
	// generic has the marks on generic interfaces, and used those that a service has.
	generic []*marks.Mark
	used    map[*marks.Mark]bool
}

// NewFinder returns a finder that adds what it refuses to diags.
func NewFinder(fset *token.FileSet, source Source, diags *diag.List) *Finder {
	return &Finder{fset: fset, source: source, diags: diags, used: map[*marks.Mark]bool{}}
}

// Find returns the services of pkg, in source order. A command that was refused is left out.
func (f *Finder) Find(pkg *load.Package) []*Service {
	own := f.source.Read(pkg.Types.Path(), pkg.Files)
	var services []*Service
	for _, file := range pkg.Files {
		for _, decl := range file.Decls {
			decl, ok := decl.(*ast.GenDecl)
			if !ok || decl.Tok != token.TYPE {
				continue
			}
			for _, spec := range decl.Specs {
				name := spec.(*ast.TypeSpec).Name
				if obj, ok := pkg.Types.Scope().Lookup(name.Name).(*types.TypeName); ok && obj.Pos() == name.Pos() {
					b := builder{
						Finder:  f,
						pkg:     pkg,
						Service: &Service{Type: obj, Pos: f.fset.Position(name.Pos()), File: file},
					}
					known := len(*f.diags)
					b.build()
					if len(*f.diags) == known {
						b.checkSignals()
					}
					for i := known; i < len(*f.diags); i++ {
						(*f.diags)[i].Service = b.Pos
					}
					if len(b.Commands) > 0 {
						services = append(services, b.Service)
					}
				}
			}
		}
	}
	for _, mark := range own {
		if !f.used[mark] && !slices.Contains(f.generic, mark) {
			f.diags.Addf(mark.Pos, "%s: the method does not compile, or %s is not a type of this package; "+
				"mend that first", mark.Label(), mark.Type)
			*f.diags = append(*f.diags, pkg.TypeErrors...)
		}
	}
	f.checkWireNames(services)
	f.checkScopes(services)
	return services
}

// Finish refuses the marks of generic interfaces that no service of the run instantiates.
func (f *Finder) Finish() {
	for _, mark := range f.generic {
		if !f.used[mark] {
			f.diags.Addf(mark.Pos, "%s: %s has open type parameters, so its arguments cannot be checked; "+
				"instantiate it, as in: type Orders interface{ %[2]s[Order] }",
				mark.Label(), mark.Type)
		}
	}
}

// markOf returns the mark of a method, of whichever package, or nil.
func (f *Finder) markOf(method *types.Func) *marks.Mark {
	if method.Pkg() == nil {
		return nil
	}
	return f.source.Of(method)
}

// checkWireNames refuses two commands with one name. Services that embed the same method share its command.
func (f *Finder) checkWireNames(services []*Service) {
	type owner struct {
		*Command
		service *Service
	}
	owners := map[string]owner{}
	for _, s := range services {
		for _, c := range s.Commands {
			for i, name := range append([]string{c.Name}, c.Mark.Options.Was...) {
				first, taken := owners[name]
				switch {
				case !taken:
					owners[name] = owner{c, s}
				case first.Command == c && i > 0:
					f.diags.Addf(c.Mark.Pos, "%s: was= lists the command's own name, %s; remove it",
						c.Mark.Label(), name)
				case first.Mark != c.Mark:
					f.diags.Addf(c.Mark.Pos, "%s: the wire name %s is also that of %s; "+
						"give one of them another with name=", c.Mark.Label(), name, first.Mark.Label())
				case !types.Identical(first.Signature, c.Signature):
					f.diags.Addf(s.Pos, "%s.%s: the wire name %s is also that of %s.%[2]s, which has other types; "+
						"declare the method again in %[1]s, with its own mark",
						s.Type.Name(), c.Mark.Method, name, first.service.Type.Name())
				}
			}
		}
	}
}

func bySource(a, b *marks.Mark) int {
	return cmp.Or(cmp.Compare(filepath.Base(a.Pos.Filename), filepath.Base(b.Pos.Filename)), a.Pos.Offset-b.Pos.Offset)
}

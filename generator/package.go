package generator

import (
	"go/ast"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/contract"
	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/load"
	"github.com/asyncgen/asyncgen/generator/internal/marks"
	"github.com/asyncgen/asyncgen/generator/internal/naming"
	"github.com/asyncgen/asyncgen/generator/internal/service"
	"github.com/asyncgen/asyncgen/generator/internal/shape"
	"github.com/asyncgen/asyncgen/templates"
)

// generate plans one package's files, or adds to r.errors.
func (r *run) generate(t *target) {
	faults := len(r.errors)
	listed := r.loader.Listed(t.found.PkgPath)
	if listed == nil {
		r.errors.Addf(token.Position{}, "%s: the go command could not list the package", t.found.PkgPath)
		return
	}
	outside, excludesMarks := r.readOutsideBuild(t, listed.GoFiles)
	r.marked = r.marked || excludesMarks
	if excludesMarks && (len(listed.GoFiles) == 0 || slices.Contains(t.found.IgnoredFiles, t.code.path)) {
		// The output belongs to another build.
		return
	}
	pkg := r.loader.Check(listed)
	if len(pkg.SyntaxErrors) > 0 {
		r.errors = append(r.errors, pkg.SyntaxErrors...)
		return
	}
	services := r.finder.Find(pkg)
	if len(services) == 0 && t.mayEmbedElsewhere() {
		return
	}
	var model templates.File
	if len(services) > 0 {
		r.marked = true
		model = naming.File(r.namingPackage(pkg, services, outside), services, &r.errors)
		for _, f := range []*file{t.code, t.contract} {
			if !f.ours {
				r.errors.Addf(token.Position{Filename: f.path},
					"asyncgen did not write this file, and will not overwrite it; rename or move it")
			}
		}
	}
	if len(r.errors) > faults {
		// With commands missing, the contract would report them as removed.
		return
	}
	t.doc = contract.Build(pkg.Types.Name(), services, shape.NewDescriber(r.loader))
	if len(services) > 0 {
		var err error
		if t.code.content, err = templates.Render(model); err == nil {
			t.contract.content, err = t.doc.Encode()
		}
		if err != nil {
			r.errors.Addf(token.Position{Filename: t.code.path}, "%v", err)
		}
	}
	if t.old != nil && contract.Same(t.contract.old, t.contract.content) {
		// A formatter's layout stays.
		t.contract.content = t.contract.old
	}
}

// readOutsideBuild parses the package's tests and the files that this build
// leaves out, and reports the marks in them.
func (r *run) readOutsideBuild(t *target, built []string) (files []*ast.File, excludesMarks bool) {
	entries, err := os.ReadDir(t.found.Dir)
	if err != nil {
		r.errors.Addf(token.Position{}, "%v", err)
	}
	var paths []string
	for _, entry := range entries {
		path := filepath.Join(t.found.Dir, entry.Name())
		if !entry.IsDir() && path != t.code.path && !slices.Contains(built, path) &&
			!strings.ContainsAny(entry.Name()[:1], "._") {
			paths = append(paths, path)
		}
	}
	// Their syntax errors are for the builds that include them.
	files = r.loader.Parse(paths, new(diag.List))
	for _, file := range files {
		switch pos := r.loader.Fset.Position(marks.First(file)); {
		case !pos.IsValid():
		case strings.HasSuffix(pos.Filename, "_test.go"):
			r.errors.Addf(pos, marks.InTest)
		default:
			excludesMarks = true
			r.warnings.Addf(pos, "warning: build constraints exclude this file, so its marks were not read; "+
				"pass -tags, or set GOOS and GOARCH")
		}
	}
	return files, excludesMarks
}

func (r *run) namingPackage(pkg *load.Package, services []*service.Service, outside []*ast.File) naming.Package {
	out := naming.Package{
		Types:    pkg.Types,
		Declared: naming.Declared(r.loader.Fset, pkg.Types.Name(), slices.Concat(outside, pkg.Files)),
	}
	// The output needs each file that has a service, or one of its marked methods.
	out.Constraint = r.loader.Constraint(slices.DeleteFunc(slices.Clone(pkg.Files), func(file *ast.File) bool {
		return !marks.First(file).IsValid() &&
			!slices.ContainsFunc(services, func(s *service.Service) bool { return s.File == file })
	}))
	return out
}

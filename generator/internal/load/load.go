// Package load finds and type-checks packages.
//
// Only the packages being generated are parsed, without their function bodies
// being checked. Dependencies come from the build cache's export data, which is
// many times quicker. Type errors are kept but stop nothing, because users' code
// may name what has not been generated yet.
package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/tools/go/packages"
)

// Loader loads packages of one build.
type Loader struct {
	Fset *token.FileSet

	config packages.Config
	// hidden has the files that the build must not see.
	hidden     map[string]string
	listed     map[string]*packages.Package
	fromExport types.Importer
	fromSource map[string]*types.Package
}

// New returns a loader for the build that dir and tags select.
func New(ctx context.Context, dir, tags string) *Loader {
	l := &Loader{
		Fset:       token.NewFileSet(),
		config:     packages.Config{Context: ctx, Dir: dir},
		hidden:     map[string]string{},
		listed:     map[string]*packages.Package{},
		fromSource: map[string]*types.Package{},
	}
	if tags != "" {
		l.config.BuildFlags = []string{"-tags=" + tags}
	}
	l.fromExport = importer.ForCompiler(l.Fset, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(l.listed[path].ExportFile)
	})
	return l
}

// Find lists the packages that patterns match, with their files and nothing of their dependencies.
func (l *Loader) Find(patterns []string) ([]*packages.Package, error) {
	config := l.config
	config.Mode = packages.NeedName | packages.NeedFiles | packages.NeedModule
	return packages.Load(&config, patterns...)
}

// Hide keeps a file out of every later load.
func (l *Loader) Hide(path string) { l.hidden[path] = "" }

// List loads the packages that patterns match, and their dependencies, for [Loader.Check].
func (l *Loader) List(patterns ...string) (_ []*packages.Package, err error) {
	config := l.config
	config.Mode = packages.NeedName | packages.NeedFiles | packages.NeedModule |
		packages.NeedImports | packages.NeedDeps | packages.NeedExportFile
	if len(l.hidden) > 0 {
		// The build flag, because packages.Config.Overlay turns export data off.
		dir, err := os.MkdirTemp("", "asyncgen")
		if err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		overlay := filepath.Join(dir, "overlay.json")
		// A map of strings always encodes.
		data, _ := json.Marshal(map[string]map[string]string{"Replace": l.hidden})
		if err := os.WriteFile(overlay, data, 0o600); err != nil {
			return nil, err
		}
		config.BuildFlags = append([]string{"-overlay=" + overlay}, config.BuildFlags...)
	}
	roots, err := packages.Load(&config, patterns...)
	for pkg := range packages.Postorder(roots) {
		if l.listed[pkg.PkgPath] == nil {
			l.listed[pkg.PkgPath] = pkg
		}
	}
	return roots, err
}

// Listed returns what is known of a package that was listed or is a dependency of one, or nil.
func (l *Loader) Listed(path string) *packages.Package { return l.listed[path] }

// Import returns all of a package's declarations, listing it first if need be.
func (l *Loader) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	if l.listed[path] == nil {
		if _, err := l.List(path); err != nil {
			return nil, err
		}
	}
	listed := l.listed[path]
	switch {
	case listed == nil:
		return nil, errors.New("no such package")
	case listed.ExportFile != "":
		return l.fromExport.Import(path)
	case len(listed.GoFiles) == 0 && len(listed.Errors) > 0:
		return nil, errors.New(listed.Errors[0].Msg)
	}
	// It does not compile, perhaps only for want of its own generated code.
	pkg, started := l.fromSource[path]
	if !started {
		l.fromSource[path] = nil
		pkg = l.Check(listed).Types
		l.fromSource[path] = pkg
	}
	if pkg == nil {
		return nil, fmt.Errorf("import cycle through %s", path)
	}
	return pkg, nil
}

// Package generator reads the //async:command marks of Go packages, checks
// them, and works out each package's async_gen.go and asyncapi.json.
// It is the asyncgen command as a library.
package generator

import (
	"context"
	"errors"
	"fmt"
	"go/token"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/directive"
	"github.com/asyncgen/asyncgen/generator/internal/load"
	"github.com/asyncgen/asyncgen/generator/internal/service"
)

// Options selects what to generate. The zero value is the package in the working directory.
type Options struct {
	// Dir is where patterns are resolved, and what reported paths are relative to.
	Dir string
	// Patterns are package patterns, as the go command takes them.
	Patterns []string
	// Tags is a comma-separated list of build tags.
	Tags string
	// Accept takes changes that would misread queued messages.
	Accept bool
}

// run is the state of one Generate.
type run struct {
	Options
	loader   *load.Loader
	finder   *service.Finder
	errors   diag.List
	warnings diag.List
	files    []*file
	// marked says that some package has a mark, even one outside this build.
	marked bool
}

// Generate works out the generated files, and writes nothing. Its error has a
// line for each fault in any of the packages, with position, cause and fix.
func Generate(ctx context.Context, opts Options) (*Plan, error) {
	var err error
	if opts.Dir, err = filepath.Abs(opts.Dir); err != nil {
		return nil, err
	}
	if len(opts.Patterns) == 0 {
		opts.Patterns = []string{"."}
	}
	r := &run{Options: opts, loader: load.New(ctx, opts.Dir, opts.Tags)}
	r.finder = service.NewFinder(r.loader, &r.errors)
	targets, err := r.findTargets()
	if err != nil {
		return nil, err
	}
	if len(targets) > 0 {
		var paths []string
		for _, t := range targets {
			paths = append(paths, t.found.PkgPath)
		}
		if _, err := r.loader.List(paths...); err != nil {
			return nil, err
		}
	}
	for _, t := range targets {
		r.generate(t)
	}
	r.finder.Finish()
	if len(r.errors) > 0 {
		return nil, errors.New(strings.Join(slices.Concat(r.warnings, r.errors).Lines(r.Dir), "\n"))
	}
	changes := slices.DeleteFunc(r.files, (*file).current)
	if !r.marked && len(changes) == 0 {
		r.warnings.Addf(token.Position{}, "warning: no method in %q is marked, so nothing was generated; put %s above one, or name its package",
			strings.Join(r.Patterns, " "), directive.Prefix)
	}
	return &Plan{Warnings: r.warnings.Lines(r.Dir), dir: r.Dir, files: changes}, nil
}

// target is a package to generate for.
type target struct {
	found          *packages.Package
	code, contract *file
}

// findTargets reads each package's old output, and hides the code from the
// build, so that it cannot matter whether that is stale or broken.
func (r *run) findTargets() ([]target, error) {
	found, err := r.loader.Find(r.Patterns)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no Go package matches %s", strings.Join(r.Patterns, " "))
	}
	slices.SortFunc(found, func(a, b *packages.Package) int { return strings.Compare(a.PkgPath, b.PkgPath) })
	var targets []target
	for _, pkg := range found {
		switch {
		case pkg.Dir == "" || len(pkg.GoFiles)+len(pkg.IgnoredFiles) == 0 && len(pkg.Errors) > 0:
			for _, e := range pkg.Errors {
				r.errors.Addf(token.Position{}, "%s", e.Msg)
			}
			continue
		case pkg.Module == nil || !pkg.Module.Main:
			r.errors.Addf(token.Position{}, "%s is not a package of the main module or workspace; run asyncgen in its module, and name packages, not files", pkg.PkgPath)
			continue
		}
		t := target{found: pkg}
		if t.code, err = readFile(filepath.Join(pkg.Dir, codeFile), isOurCode); err != nil {
			return nil, err
		}
		if t.contract, err = readFile(filepath.Join(pkg.Dir, contractFile), isOurContract); err != nil {
			return nil, err
		}
		if t.code.exists && t.code.ours {
			r.loader.Hide(t.code.path)
		}
		targets = append(targets, t)
	}
	return targets, nil
}

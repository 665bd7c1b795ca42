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
	"github.com/asyncgen/asyncgen/generator/internal/marks"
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
	// Accept takes changes that would misread queued messages, in the folders that Patterns match.
	Accept bool
	// GoFile is the $GOFILE of the go:generate line in Dir that started the run, if one did. Generated
	// code that go generate may still open is then emptied, where it would otherwise be removed.
	GoFile string
}

// run is the state of one Generate.
type run struct {
	Options
	loader   *load.Loader
	finder   *service.Finder
	errors   diag.List
	warnings diag.List
	targets  []*target
	// unmatched has what the go command returned for the patterns that match no package.
	unmatched []*packages.Package
	// marked says that some package has a mark, even one outside this build.
	marked bool
}

// Generate works out the generated files, and writes nothing. Its error has a
// line for each fault in any of the packages, with position, cause and fix.
// Where a command has moved between packages, the plan covers both, even if the patterns match only one.
func Generate(ctx context.Context, opts Options) (*Plan, error) {
	var err error
	if opts.Dir, err = filepath.Abs(opts.Dir); err != nil {
		return nil, err
	}
	if len(opts.Patterns) == 0 {
		opts.Patterns = []string{"."}
	}
	r := newRun(ctx, opts)
	if err := r.generateAll(); err != nil {
		return nil, err
	}
	r.finder.Finish()
	s := &scope{Options: opts, targets: r.targets, neighbours: findNeighbours(opts.Dir, r.targets)}
	s.followMoves(ctx)
	if len(r.errors)+len(r.unmatched) == 0 && !slices.ContainsFunc(s.targets, func(t *target) bool { return t.named }) {
		return nil, fmt.Errorf("no Go package matches %s", strings.Join(r.Patterns, " "))
	}
	r.errors = append(r.errors, r.unmatchedErrors(s.targets)...)
	for _, t := range s.targets {
		r.errors = append(r.errors, t.faults...)
	}
	s.checkContracts(&r.errors, &r.warnings)
	if !r.marked && len(r.errors) == 0 {
		r.warnings.Addf(token.Position{},
			"warning: no method in %q is marked, so nothing was generated; put %s above one, or name its package",
			strings.Join(r.Patterns, " "), directive.Prefix)
	}
	if len(r.errors) > 0 {
		return nil, errors.New(strings.Join(slices.Concat(r.warnings, r.errors).Lines(r.Dir), "\n"))
	}
	return r.plan(s.targets), nil
}

func newRun(ctx context.Context, opts Options) *run {
	r := &run{Options: opts, loader: load.New(ctx, opts.Dir, opts.Tags)}
	r.finder = service.NewFinder(r.loader.Fset, source{
		marks.NewIndex(r.loader.Fset, &r.errors), r.loader, &r.errors,
	}, &r.errors)
	return r
}

// generateAll works out the files of the packages that the patterns match.
func (r *run) generateAll() error {
	if err := r.findTargets(); err != nil || len(r.targets) == 0 {
		return err
	}
	var paths []string
	for _, t := range r.targets {
		paths = append(paths, t.found.PkgPath)
	}
	if _, err := r.loader.List(paths...); err != nil {
		return err
	}
	for _, t := range r.targets {
		r.generate(t)
	}
	return nil
}

// findTargets reads each package's old output, and hides the code from the
// build, so that it cannot matter whether that is stale or broken.
func (r *run) findTargets() error {
	found, err := r.loader.Find(r.Patterns)
	if err != nil {
		return err
	}
	slices.SortFunc(found, func(a, b *packages.Package) int { return strings.Compare(a.PkgPath, b.PkgPath) })
	for _, pkg := range found {
		switch {
		case pkg.Dir == "" || len(pkg.GoFiles)+len(pkg.IgnoredFiles) == 0 && len(pkg.Errors) > 0:
			r.unmatched = append(r.unmatched, pkg)
			continue
		case pkg.Module == nil || !pkg.Module.Main:
			r.errors.Addf(token.Position{}, "%s is not a package of the main module or workspace; "+
				"run asyncgen in its module, and name packages, not files", pkg.PkgPath)
			continue
		}
		t, err := readTarget(pkg.Dir, pkg.Module.Dir)
		if err != nil {
			return err
		}
		if t.code.exists && t.code.ours {
			r.loader.Hide(t.code.path)
		}
		t.found, t.named = pkg, true
		r.targets = append(r.targets, t)
	}
	return nil
}

// unmatchedErrors reports the patterns that match no package, except those for a target that has lost its Go files.
func (r *run) unmatchedErrors(targets []*target) diag.List {
	var list diag.List
	for _, pkg := range r.unmatched {
		if !slices.ContainsFunc(targets, func(t *target) bool {
			return t.dir == pkg.Dir || covers(r.Dir, pkg.ID, t.dir)
		}) {
			for _, e := range pkg.Errors {
				list.Addf(token.Position{}, "%s", e.Msg)
			}
		}
	}
	return list
}

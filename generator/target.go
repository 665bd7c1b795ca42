package generator

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/asyncgen/asyncgen/generator/internal/contract"
	"github.com/asyncgen/asyncgen/generator/internal/diag"
)

// target is a folder to generate for.
type target struct {
	// root is the folder of its module.
	dir, root string
	// found is nil for a folder that has lost its Go files.
	found *packages.Package
	// named says that the patterns match it. Otherwise it is in the run because of a move.
	named          bool
	code, contract *file
	// old is the stored contract. It is nil if there is none, or if unreadable says why.
	old        *contract.Document
	unreadable error
	// doc is the new contract. It is nil for a package with faults, or whose output belongs to another build.
	doc *contract.Document
	// faults are those of a package that was loaded for a move. They count only if it joins the run.
	faults diag.List
}

func readTarget(dir, root string) (_ *target, err error) {
	t := &target{dir: dir, root: root}
	if t.code, err = readFile(filepath.Join(dir, codeFile), isOurCode); err != nil {
		return nil, err
	}
	if t.contract, err = readFile(filepath.Join(dir, contractFile), isOurContract); err != nil {
		return nil, err
	}
	if t.contract.exists && t.contract.ours {
		t.old, t.unreadable = contract.Parse(t.contract.old)
	}
	return t, nil
}

// hasOutput reports whether the folder has a file that asyncgen wrote.
func (t *target) hasOutput() bool {
	return slices.ContainsFunc([]*file{t.code, t.contract}, func(f *file) bool {
		return f.ours && len(bytes.TrimSpace(f.old)) > 0
	})
}

// mayEmbedElsewhere reports whether this build leaves out the generated code, and with
// it a file which, though it has no mark, may embed marked methods of another package.
func (t *target) mayEmbedElsewhere() bool {
	return t.old != nil && slices.Contains(t.found.IgnoredFiles, t.code.path) &&
		slices.ContainsFunc(t.found.IgnoredFiles, func(path string) bool {
			return path != t.code.path && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go")
		})
}

// lost lists the names that the stored contract has and the new one has not.
func (t *target) lost() []string {
	if t.doc == nil {
		return nil
	}
	return slices.DeleteFunc(t.old.Names(), t.doc.Has)
}

// gained lists the names that the new contract has and the stored one has not.
func (t *target) gained() []string { return slices.DeleteFunc(t.doc.Names(), t.old.Has) }

// pattern names the folder from the root of its module.
func (t *target) pattern() string {
	if t.dir == t.root {
		return "."
	}
	return "./" + filepath.ToSlash(diag.Relative(t.root, t.dir))
}

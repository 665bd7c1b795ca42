package generator

import (
	"go/build"
	"path/filepath"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/contract"
	"github.com/asyncgen/asyncgen/generator/internal/marks"
	"github.com/asyncgen/asyncgen/generator/internal/survey"
)

// neighbour is a folder of the module that is not among the run's packages.
// It is read only as far as the run's questions need.
type neighbour struct {
	*survey.Folder
	// stored has the generated files as they are, and loaded also what they should be.
	stored, loaded *target
	marksByName    map[string]*marks.Mark
}

// findNeighbours returns the other folders of the targets' modules.
func findNeighbours(dir string, targets []*target) []*neighbour {
	var roots []string
	taken := map[string]bool{}
	for _, t := range targets {
		roots, taken[t.dir] = append(roots, t.root), true
	}
	if len(targets) == 0 {
		if root := survey.Root(dir); root != "" {
			roots = append(roots, root)
		}
	}
	slices.Sort(roots)
	var neighbours []*neighbour
	for _, root := range slices.Compact(roots) {
		for _, f := range survey.Module(root, codeFile, contractFile) {
			if !taken[f.Dir] {
				neighbours = append(neighbours, &neighbour{Folder: f})
			}
		}
	}
	return neighbours
}

// old returns the folder's contract, or nil if it has none of ours that can be read.
func (n *neighbour) old() *contract.Document { return n.files().old }

func (n *neighbour) files() *target {
	if n.stored == nil {
		// A file that cannot be opened is a fault for the runs that name its package.
		if n.stored, _ = readTarget(n.Dir, n.Root); n.stored == nil {
			n.stored = &target{dir: n.Dir, root: n.Root, code: new(file), contract: new(file)}
		}
	}
	return n.stored
}

// mark returns the mark in the folder that gives a command this name or lists it in was=, or nil.
func (n *neighbour) mark(name string) *marks.Mark {
	if n.marksByName == nil {
		n.marksByName = map[string]*marks.Mark{}
		for _, m := range n.Marks() {
			for _, name := range append([]string{m.Name()}, m.Options.Was...) {
				n.marksByName[name] = m
			}
		}
	}
	return n.marksByName[name]
}

// mayHaveLost reports whether the generated files have something that the marks do not account
// for. Only loading can tell that from a command that is embedded from another package.
func (n *neighbour) mayHaveLost() bool {
	if old := n.old(); old != nil {
		return slices.ContainsFunc(old.Names(), func(name string) bool { return n.mark(name) == nil })
	}
	return n.files().hasOutput() && len(n.Marks()) == 0
}

// isCopyOf reports whether the folder has no package, but a copy of a package's contract, as a site of documents might.
func (n *neighbour) isCopyOf(original *contract.Document) bool {
	old := n.old()
	return old != nil && original != nil && len(n.Sources()) == 0 && !n.files().code.exists &&
		old.Package() == original.Package() && slices.ContainsFunc(old.Names(), original.Has)
}

// covers reports whether a pattern that is a path takes in dir. Unlike the go
// command, it does so even if dir has no Go files.
func covers(base, pattern, dir string) bool {
	if build.IsLocalImport(filepath.ToSlash(pattern)) {
		pattern = filepath.Join(base, pattern)
	}
	if pattern = filepath.Clean(pattern); filepath.Base(pattern) != "..." {
		return dir == pattern
	}
	return strings.HasPrefix(dir+string(filepath.Separator), strings.TrimSuffix(pattern, "..."))
}

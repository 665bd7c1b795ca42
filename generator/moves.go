package generator

import (
	"context"
	"go/token"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/contract"
	"github.com/asyncgen/asyncgen/generator/internal/marks"
)

// scope is the folders that a run checks and writes, and the rest of their modules.
//
// go generate runs once for each package, in no order that we choose, and never
// in a folder without a go:generate line. So whichever run first meets one end of
// a move takes in the other. The old contract is then replaced only together
// with the new one, and a command is never left without a record.
type scope struct {
	Options
	targets    []*target
	neighbours []*neighbour
}

// followMoves adds to the targets each folder that a command has moved from or to,
// and each that has lost a command and that no other run would look at.
func (s *scope) followMoves(ctx context.Context) {
	for _, n := range s.neighbours {
		// -accept is for what it names, so other folders neither stop it nor lose their records to it.
		if !n.HasOutput || !s.covers(n.Dir) && (s.Accept || n.Generates() || n.files().code.isStub()) ||
			!n.mayHaveLost() || s.isCopy(n) {
			continue
		}
		if t := s.load(ctx, n); len(t.lost()) > 0 || t.doc != nil && len(t.doc.Names()) == 0 {
			s.add(t)
		}
	}
	for i := 0; i < len(s.targets); i++ {
		t := s.targets[i]
		lost, gained := t.lost(), t.gained()
		for _, n := range s.neighbours {
			for _, name := range lost {
				if m := n.mark(name); m != nil && succeeds(m, n.old(), name, t.old) {
					if heir := s.load(ctx, n); heir.doc.Has(name) || len(heir.faults) > 0 {
						s.add(heir)
					}
				}
			}
			for _, name := range gained {
				if n.HasOutput && n.old().Has(name) && n.mark(name) == nil && !s.isCopy(n) {
					if source := s.load(ctx, n); slices.Contains(source.lost(), name) || len(source.faults) > 0 {
						s.add(source)
					}
				}
			}
		}
	}
}

// succeeds reports whether a mark that has a name takes it over from the contract lost,
// which is another package's. stored is the contract of the mark's own package.
//
// Two services may use one name, and a package shares the names of what it embeds. So
// a name that the mark had already counts only if it was written to point at the other package.
func succeeds(m *marks.Mark, stored *contract.Document, name string, lost *contract.Document) bool {
	return !stored.Has(name) || m.Package != lost.Package() &&
		(slices.Contains(m.Options.Was, name) || strings.HasPrefix(name, lost.Package()+"."))
}

func (s *scope) add(t *target) {
	if !slices.Contains(s.targets, t) {
		s.targets = append(s.targets, t)
	}
}

func (s *scope) covers(dir string) bool {
	return slices.ContainsFunc(s.Patterns, func(pattern string) bool { return covers(s.Dir, pattern, dir) })
}

func (s *scope) isCopy(n *neighbour) bool {
	return len(n.Sources()) == 0 &&
		(slices.ContainsFunc(s.targets, func(t *target) bool { return t.found != nil && n.isCopyOf(t.old) }) ||
			slices.ContainsFunc(s.neighbours, func(o *neighbour) bool {
				return o.HasOutput && len(o.Sources()) > 0 && n.isCopyOf(o.old())
			}))
}

// load works out a neighbour's files, in a run of its own.
func (s *scope) load(ctx context.Context, n *neighbour) *target {
	if n.loaded != nil {
		return n.loaded
	}
	t := n.files()
	if len(n.Sources()) == 0 {
		t.doc = new(contract.Document)
	} else {
		r := newRun(ctx, Options{Dir: s.Dir, Patterns: []string{n.Dir}, Tags: s.Tags})
		if err := r.generateAll(); err != nil {
			r.errors.Addf(token.Position{Filename: n.Dir}, "%v", err)
		} else if len(r.targets) > 0 {
			t = r.targets[0]
		}
		t.faults = slices.Concat(r.errors, r.unmatchedErrors(nil))
	}
	t.named, n.loaded = s.covers(n.Dir), t
	return t
}

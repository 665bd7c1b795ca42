package generator

import (
	"fmt"
	"go/token"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/contract"
	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/marks"
	"github.com/asyncgen/asyncgen/internal/suggest"
)

// review compares the stored contracts of a scope with the new ones.
type review struct {
	*scope
	errors, warnings *diag.List
	// refused has the changes that would misread queued messages, under the target whose -accept takes them.
	refused  map[*target][]contract.Refusal
	surveyed map[*target][]*neighbour
}

// checkContracts adds to errors each change that would misread or strand a queued message, and is not accepted.
func (s *scope) checkContracts(errors, warnings *diag.List) {
	r := review{
		scope:    s,
		errors:   errors,
		warnings: warnings,
		refused:  map[*target][]contract.Refusal{},
		surveyed: map[*target][]*neighbour{},
	}
	for _, t := range s.targets {
		if t.doc != nil {
			r.checkStored(t)
			r.checkNewWas(t)
		}
	}
	var patterns []string
	elsewhere := false
	for t, refused := range r.refused {
		if len(refused) > 0 {
			patterns = append(patterns, t.pattern())
			elsewhere = elsewhere || !t.named || t.found == nil
		}
	}
	accept := "asyncgen -accept by hand"
	if elsewhere {
		slices.Sort(patterns)
		accept = "asyncgen -accept " + strings.Join(patterns, " ") + " by hand, in the module's root,"
	}
	for _, t := range s.targets {
		if !s.accepts(t) {
			for _, d := range r.refused[t] {
				errors.Addf(d.Pos, "%s, or run %s once %s", d.Text, accept, safeWhen(d))
			}
		}
	}
}

// safeWhen says when a refused change can do no more harm.
func safeWhen(refusal contract.Refusal) string {
	if refusal.History {
		return "none is queued, dead or in the history"
	}
	return "none is queued"
}

func (s *scope) accepts(t *target) bool { return s.Accept && t.named }

func (r review) checkStored(t *target) {
	if t.unreadable != nil && !r.accepts(t) {
		fix := "run asyncgen -accept by hand to replace it"
		if !t.named || t.found == nil {
			fix = "delete it"
		}
		r.errors.Addf(token.Position{Filename: t.contract.path}, "the last contract cannot be read (%v), "+
			"so changes cannot be checked; restore the file, or %s", t.unreadable, fix)
	}
	for _, name := range t.old.Names() {
		heirs := r.heirs(t, name)
		for _, heir := range heirs {
			r.compare(t.old, heir, name)
		}
		if len(heirs) == 0 && !r.awaitsFaulty(t, name) {
			r.refused[t] = append(r.refused[t], r.gone(t, name))
		}
	}
}

func (r review) compare(old *contract.Document, heir *target, name string) {
	r.refused[heir] = append(r.refused[heir], contract.Compare(old, heir.doc, name)...)
}

// heirs returns the targets that will run the messages which t's stored contract has under name.
func (r review) heirs(t *target, name string) []*target {
	if t.doc.Has(name) {
		return []*target{t}
	}
	return slices.DeleteFunc(slices.Clone(r.targets), func(other *target) bool {
		return !other.doc.Has(name) || !succeeds(other.doc.Mark(name), other.old, name, t.old)
	})
}

// awaitsFaulty reports whether the name's successor is in a package whose faults already fail the run.
func (r review) awaitsFaulty(t *target, name string) bool {
	return len(*r.errors) > 0 && slices.ContainsFunc(r.others(t), func(n *neighbour) bool {
		return n.mark(name) != nil && slices.ContainsFunc(r.targets,
			func(o *target) bool { return o.dir == n.Dir && o.doc == nil })
	})
}

// others returns the other folders of t's module, whether or not they are in the run.
func (r review) others(t *target) []*neighbour {
	if _, ok := r.surveyed[t]; !ok {
		r.surveyed[t] = findNeighbours(r.Dir, []*target{t})
	}
	return r.surveyed[t]
}

// checkNewWas compares a name that is new in was= with the contracts that have it, where no move accounts for it.
func (r review) checkNewWas(t *target) {
	for _, name := range t.gained() {
		mark := t.doc.Mark(name)
		if mark.Name() == name || slices.ContainsFunc(r.targets,
			func(o *target) bool { return o.old.Has(name) && o.doc != nil && !o.doc.Has(name) }) {
			continue
		}
		var holders []*contract.Document
		for _, other := range r.targets {
			holders = append(holders, other.old)
		}
		for _, n := range r.neighbours {
			if n.HasOutput && !r.isCopy(n) {
				holders = append(holders, n.old())
			}
		}
		holders = slices.DeleteFunc(holders, func(old *contract.Document) bool { return !old.Has(name) })
		for _, old := range holders {
			r.compare(old, t, name)
		}
		if len(holders) == 0 && t.unreadable == nil {
			r.warnings.Addf(mark.Pos, "warning: %s: no %s of the module has %s, so its types were not compared; "+
				"check the name in was=, and the types",
				mark.Label(), contractFile, name)
		}
	}
}

// gone refuses the loss of a name.
func (r review) gone(t *target, name string) contract.Refusal {
	cause := fmt.Sprintf("the command %s is gone, so its queued messages would never run", name)
	// A command takes its indexes with it. The loss of an earlier name leaves them.
	losesIndexes := t.old.HasIndexes(name) && t.old.Current(name) == name
	if losesIndexes {
		cause += ", and Erase could miss those that are stored under its indexes"
	}
	return contract.Refusal{Diagnostic: r.withSuccessor(t, name, cause), History: losesIndexes}
}

// withSuccessor gives the loss of a name its position and its fix, which depend on the likeliest successor.
func (r review) withSuccessor(t *target, name, cause string) diag.Diagnostic {
	if m := r.likelySuccessor(t, name); m != nil {
		return diag.Diagnostic{
			Pos:  m.Pos,
			Text: fmt.Sprintf("%s: %s; if this method is its successor add was=%s", m.Label(), cause, name),
		}
	}
	fix := "put it back, add was=" + name + " to its successor"
	if m, stored := r.namesake(t, name); m != nil {
		pos := m.Pos
		pos.Filename = diag.Relative(r.Dir, pos.Filename)
		switch {
		case m.Name() != name && !slices.Contains(m.Options.Was, name):
			fix += fmt.Sprintf(" (perhaps %s at %s)", m.Label(), pos)
		case stored.Has(name):
			fix = fmt.Sprintf("%s at %s had that name too, and may be another service's; put the command back",
				m.Label(), pos)
		default:
			fix = fmt.Sprintf("%s at %s takes it over, but is not generated in this run; "+
				"pass its -tags, name the package that instantiates it", m.Label(), pos)
		}
	}
	return diag.Diagnostic{Pos: token.Position{Filename: t.contract.path}, Text: cause + "; " + fix}
}

// likelySuccessor returns the mark that has the command's other names, or else a new one, or nil.
func (r review) likelySuccessor(t *target, name string) *marks.Mark {
	current := t.old.Current(name)
	if heirs := r.heirs(t, current); len(heirs) > 0 {
		return heirs[0].doc.Mark(current)
	}
	var names []string
	newcomers := map[string]*marks.Mark{}
	for _, other := range r.targets {
		for _, gained := range other.gained() {
			m := other.doc.Mark(gained)
			if m.Name() == gained && (other == t || strings.HasSuffix(current, "."+m.Method)) {
				names, newcomers[gained] = append(names, gained), m
			}
		}
	}
	return newcomers[suggest.Nearest(name, names)]
}

// namesake returns a mark in another folder that has the name, or else the same
// type and method, together with the stored contract of its folder.
func (r review) namesake(t *target, name string) (found *marks.Mark, stored *contract.Document) {
	for _, n := range r.others(t) {
		if m := n.mark(name); m != nil {
			return m, n.old()
		}
		i := slices.IndexFunc(n.Marks(), func(m *marks.Mark) bool { return strings.HasSuffix(name, "."+m.Label()) })
		if i >= 0 {
			found, stored = n.Marks()[i], n.old()
		}
	}
	return found, stored
}

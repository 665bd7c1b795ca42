package service

import (
	"go/types"
	"slices"

	"github.com/asyncgen/asyncgen/generator/internal/load"
	"github.com/asyncgen/asyncgen/generator/internal/marks"
)

// builder fills in one service.
type builder struct {
	*Finder
	*Service
	pkg *load.Package
}

// marked is one declaration of a method, with its mark.
type marked struct {
	method *types.Func
	mark   *marks.Mark
}

func (b *builder) build() {
	t := b.Type.Type()
	iface, isInterface := t.Underlying().(*types.Interface)
	if alias, ok := t.(*types.Alias); ok {
		// An alias is a service only if what it names has no name of its own.
		named, _ := alias.Rhs().(*types.Named)
		_, literal := alias.Rhs().(*types.Interface)
		if !literal && (named == nil || !isInterface || named.TypeArgs().Len() == 0) {
			return
		}
	}
	generic := t.(interface{ TypeParams() *types.TypeParamList }).TypeParams().Len() > 0
	if !isInterface {
		b.buildConcrete(t.(*types.Named), generic)
		return
	}
	found := b.markedIn(iface)
	switch {
	case generic:
		for _, m := range found {
			if m.method.Pkg() == b.pkg.Types && m.mark.Type == b.Type.Name() {
				b.generic = append(b.generic, m.mark)
			}
		}
	case !iface.IsMethodSet():
		for _, m := range found {
			if m.method.Pkg() == b.pkg.Types && m.mark.Type == b.Type.Name() {
				b.used[m.mark] = true
				b.diags.Addf(m.mark.Pos, "%s: %s is a type constraint, which nothing can implement; "+
					"move the method to an ordinary interface", m.mark.Label(), m.mark.Type)
			}
		}
	case len(found) > 0:
		b.buildInterface(iface, found)
	}
}

func (b *builder) buildConcrete(t *types.Named, generic bool) {
	b.Concrete = true
	var found []marked
	for method := range t.Methods() {
		if mark := b.markOf(method); mark != nil {
			found = append(found, marked{method, mark})
		}
	}
	slices.SortFunc(found, func(a, b marked) int { return bySource(a.mark, b.mark) })
	for _, m := range found {
		if generic {
			b.used[m.mark] = true
			b.diags.Addf(m.mark.Pos, "%s: %s has open type parameters, so its arguments cannot be checked; "+
				"instantiate it, and mark the method in an interface with concrete types",
				m.mark.Label(), m.mark.Type)
		} else {
			b.addCommand(m)
		}
	}
}

// markedIn returns the marked declarations in iface: those that it embeds, then
// its own, which replace any of the same name. It does not use the method set,
// which keeps only the first of overlapping declarations.
func (b *builder) markedIn(iface *types.Interface) []marked {
	var own, all []marked
	declared := map[string]bool{}
	for method := range iface.ExplicitMethods() {
		if mark := b.markOf(method); mark != nil {
			own = append(own, marked{method, mark})
			declared[method.Id()] = true
		}
	}
	slices.SortFunc(own, func(a, b marked) int { return bySource(a.mark, b.mark) })
	seen := map[*marks.Mark]bool{}
	for embedded := range iface.EmbeddedTypes() {
		if inner, ok := embedded.Underlying().(*types.Interface); ok {
			for _, m := range b.markedIn(inner) {
				if declared[m.method.Id()] {
					b.used[m.mark] = true
				} else if !seen[m.mark] {
					seen[m.mark] = true
					all = append(all, m)
				}
			}
		}
	}
	return append(all, own...)
}

func (b *builder) buildInterface(iface *types.Interface, found []marked) {
	if embedsInvalid(iface) {
		b.diags.Addf(b.Pos, "%s embeds a type that does not compile; mend that first", b.Type.Name())
		*b.diags = append(*b.diags, b.pkg.TypeErrors...)
	}
	queued := map[string]*marks.Mark{}
	for _, m := range found {
		if other := queued[m.method.Id()]; other != nil {
			b.used[m.mark] = true
			b.diags.Addf(b.Pos, "%s.%s is marked in both %s and %s; "+
				"declare it again in %[1]s, with the mark that it should have",
				b.Type.Name(), m.method.Name(), other.Type, m.mark.Type)
			continue
		}
		queued[m.method.Id()] = m.mark
		b.addCommand(m)
	}
	for method := range iface.Methods() {
		if queued[method.Id()] != nil {
			continue
		}
		switch why := b.unnameable(method.Signature()); {
		// A C type is unknown too, and only a file that imports C can name it.
		case why == invalid && !b.pkg.UsesCgo:
			b.diags.Addf(b.Pos, "%s.%s has a type that does not compile; mend that first", b.Type.Name(), method.Name())
			*b.diags = append(*b.diags, b.pkg.TypeErrors...)
		case why == "" && b.visible(method):
			b.Plain = append(b.Plain, method)
		default:
			holder := b.smallestWith(b.Type.Type(), method)
			if !slices.ContainsFunc(b.Opaque, func(t types.Type) bool { return types.Identical(t, holder) }) {
				b.Opaque = append(b.Opaque, holder)
			}
		}
	}
}

func embedsInvalid(iface *types.Interface) bool {
	for embedded := range iface.EmbeddedTypes() {
		if inner, ok := embedded.Underlying().(*types.Interface); !ok || embedsInvalid(inner) {
			return true
		}
	}
	return false
}

// smallestWith returns the most deeply embedded interface in t that has method and can be named here, or nil.
func (b *builder) smallestWith(t types.Type, method *types.Func) types.Type {
	iface, ok := t.Underlying().(*types.Interface)
	if !ok || !slices.ContainsFunc(slices.Collect(iface.Methods()),
		func(m *types.Func) bool { return m.Id() == method.Id() }) {
		return nil
	}
	for embedded := range iface.EmbeddedTypes() {
		if deeper := b.smallestWith(embedded, method); deeper != nil {
			return deeper
		}
	}
	if b.unnameable(t) != "" {
		return nil
	}
	return t
}

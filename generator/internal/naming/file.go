// Package naming turns services into the templates' model. It chooses each
// identifier of the generated file, so that none clashes with or shadows another.
package naming

import (
	"go/token"
	"go/types"
	"maps"
	"regexp"
	"slices"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/service"
	"github.com/asyncgen/asyncgen/templates"
)

const (
	asyncPath = "github.com/asyncgen/asyncgen/runtime/async"
	flowPath  = "github.com/asyncgen/asyncgen/runtime/asyncflow"
	protoPath = "github.com/asyncgen/asyncgen/runtime/asyncproto"
)

// Package is the package that a file is generated for.
type Package struct {
	Types *types.Package
	// Declared has its package-level names, with those of its tests and of files that this build leaves out.
	Declared map[string]token.Position
	// Constraint is the //go:build line, or "".
	Constraint string
}

type namer struct {
	Package
	diags *diag.List
	// global has the names of the package and of the generated file.
	global scope
	// owners says what each fixed name was generated for.
	owners  map[string]string
	imports map[string]templates.Import
}

// File returns the model of a package's generated file.
func File(pkg Package, services []*service.Service, diags *diag.List) templates.File {
	n := &namer{
		Package: pkg, diags: diags, owners: map[string]string{}, imports: map[string]templates.Import{},
		global: newScope(slices.AppendSeq(types.Universe.Names(), maps.Keys(pkg.Declared))...),
	}
	file := templates.File{Package: pkg.Types.Name(), Constraint: pkg.Constraint}
	// Users' code spells the fixed names, so those go first, and everything else yields to them.
	for _, s := range services {
		file.Services = append(file.Services, n.fixedNames(s))
	}
	file.Bus, file.Impl = n.parameter("bus", services), n.parameter("impl", services)
	file.Async = n.use(asyncPath, "async")
	file.Context = n.use("context", "context")
	for i, s := range services {
		n.service(&file, &file.Services[i], s)
	}
	for _, path := range slices.Sorted(maps.Keys(n.imports)) {
		file.Imports = append(file.Imports, n.imports[path])
	}
	return file
}

// parameter names one of a generated function. It may hide a name of the package, unless a
// result's type mentions that, since those are the only names of the package that such a function's body spells.
func (n *namer) parameter(name string, services []*service.Service) string {
	mention := regexp.MustCompile(`(^|[^\w.])` + name + `($|[^\w.])`)
	for _, s := range services {
		for _, c := range s.Commands {
			if len(c.Results) == 1 && mention.MatchString(types.TypeString(c.Results[0].Type,
				types.RelativeTo(n.Types))) {
				return n.global.claim(name)
			}
		}
	}
	n.global[name] = true
	return name
}

func (n *namer) fixedNames(s *service.Service) templates.Service {
	name := s.Type.Name()
	fixed := func(generated, owner string, pos token.Position) string {
		if at, declared := n.Declared[generated]; declared {
			n.diags.Addf(at, "%s is a name that asyncgen generates for %s; rename one of them", generated, owner)
		} else if other := n.owners[generated]; other != "" {
			n.diags.Addf(pos, "%s and %s would both generate the name %s; rename one of them", other, owner, generated)
		}
		n.owners[generated], n.global[generated] = owner, true
		return generated
	}
	out := templates.Service{
		Name: name, Concrete: s.Concrete, Signals: s.HasSignals(),
		Register: fixed(prefixed("Register", name), name, s.Pos),
	}
	sender := func(suffix string) *templates.Sender {
		return &templates.Sender{
			Type:        fixed(name+suffix, name, s.Pos),
			Constructor: fixed(prefixed("New", name)+suffix, name, s.Pos),
		}
	}
	if !s.Concrete {
		out.Producer = sender("Producer")
	}
	if s.Concrete || len(s.Plain)+len(s.Opaque) > 0 {
		out.Commands = sender("Commands")
	}
	for _, c := range s.Commands {
		stem, owner := name+upperFirst(c.Mark.Method), name+"."+c.Mark.Method
		method := templates.Command{Message: fixed(stem+"Command", owner, c.Mark.Pos)}
		if len(c.Results) > 1 {
			method.Result = fixed(stem+"Result", owner, c.Mark.Pos)
		}
		out.Methods = append(out.Methods, method)
	}
	return out
}

// use imports a package, and returns the name that it has in the file.
func (n *namer) use(path, name string) string {
	if _, ok := n.imports[path]; !ok {
		n.imports[path] = templates.Import{Path: path, Name: n.global.claim(name)}
	}
	return n.imports[path].Name
}

func (n *namer) qualifier(pkg *types.Package) string {
	if pkg.Path() == n.Types.Path() {
		return ""
	}
	return n.use(pkg.Path(), pkg.Name())
}

// spell writes a type as the source has it: an alias by its name, and tags in their order.
func (n *namer) spell(t types.Type) string { return types.TypeString(t, n.qualifier) }

func (n *namer) service(file *templates.File, out *templates.Service, s *service.Service) {
	members := scope{}
	for method := range types.NewMethodSet(s.Type.Type()).Methods() {
		members[method.Obj().Name()] = true
	}
	for i, c := range s.Commands {
		members[c.Mark.Method] = true
		n.command(file, &out.Methods[i], c)
	}
	helper := func(suffix string) string {
		for {
			if name := n.global.claim(lowerFirst(out.Name) + suffix); !members[name] {
				return name
			}
		}
	}
	switch {
	case s.Concrete:
		out.Marked = helper("Methods")
	case out.Commands != nil:
		if members[out.Commands.Type] {
			n.diags.Addf(s.Pos, "%s has a method called %s, which is a name that asyncgen generates for it; "+
				"rename the method", out.Name, out.Commands.Type)
		}
		out.Direct = &templates.Direct{Type: helper("Direct")}
		for _, t := range s.Opaque {
			out.Direct.Embeds = append(out.Direct.Embeds, n.spell(t))
		}
		if len(s.Opaque) > 0 {
			out.Direct.Wrapper = helper("Fallback")
		}
		for _, method := range s.Plain {
			out.Direct.Methods = append(out.Direct.Methods, method.Name()+n.spell(method.Signature())[len("func"):])
		}
	}
	out.BusField = members.claim("bus")
}

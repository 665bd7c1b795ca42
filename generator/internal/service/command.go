package service

import (
	"fmt"
	"go/types"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/marks"
	"github.com/asyncgen/asyncgen/generator/internal/shape"
	"github.com/asyncgen/asyncgen/internal/suggest"
)

// Command is a marked method.
type Command struct {
	Mark *marks.Mark
	// Name is the name on the wire.
	Name      string
	Signature *types.Signature
	// Context is the first parameter, if that is a context.
	Context *types.Var
	Args    []Value
	// Results leaves out the final error.
	Results []Value
	Errors  []KnownError
	Keys    Keys
	Indexes []Index
}

// Value is an argument or a result.
type Value struct {
	// Name is the name in the source, or the one given to a value that has none.
	Name string
	Key  string
	Type types.Type
}

// Service names the type that declares the method, as the switch knows it.
func (c *Command) Service() string {
	return c.Mark.Package + "." + strings.TrimSuffix(c.Mark.Label(), "."+c.Mark.Method)
}

// Waits reports whether a call blocks until the worker's reply.
func (c *Command) Waits() bool { return c.Mark.Options.Wait || len(c.Results) > 0 }

// HasProto reports whether an argument or a result is a protobuf message.
func (c *Command) HasProto() bool {
	return slices.ContainsFunc(slices.Concat(c.Args, c.Results), func(v Value) bool { return shape.HasProto(v.Type) })
}

// commandBuilder fills in one command.
type commandBuilder struct {
	*builder
	*Command
	method  *types.Func
	refused bool
	// unchecked says that a listed error is left out, since its package is out of sight.
	unchecked bool
}

func (b *builder) addCommand(m marked) {
	b.used[m.mark] = true
	c := commandBuilder{builder: b, method: m.method, Command: &Command{
		Mark:      m.mark,
		Name:      m.mark.Name(),
		Signature: m.method.Signature(),
	}}
	if !b.visible(m.method) {
		c.refuse("the method is unexported, so package %s cannot call it through %s; export it",
			b.pkg.Types.Name(), b.Type.Name())
	}
	if c.Signature.TypeParams().Len() > 0 {
		c.refuse("the method has type parameters, so its arguments cannot be checked; " +
			"mark a method with concrete types that calls it")
		return
	}
	c.readArgs()
	c.readResults()
	c.readErrors()
	c.checkWorkflow()
	c.checkGather()
	c.readKeys()
	c.readIndexes()
	c.checkTypes()
	if !c.refused {
		b.Commands = append(b.Commands, c.Command)
	}
}

func (c *commandBuilder) refuse(format string, args ...any) {
	c.refused = true
	c.diags.Addf(c.Mark.Pos, "%s: %s", c.Mark.Label(), fmt.Sprintf(format, args...))
}

func isNamed(v *types.Var) bool {
	// The compiler writes ~p0 or #rv1 into export data for a value with no name.
	return v.Name() != "" && v.Name() != "_" && !strings.ContainsAny(v.Name(), "~#")
}

func (c *commandBuilder) readArgs() {
	params := slices.Collect(c.Signature.Params().Variables())
	if len(params) > 0 && shape.IsContext(params[0].Type()) {
		c.Context, params = params[0], params[1:]
	}
	if c.Mark.Options.Tx && c.Context == nil {
		c.refuse("tx hands the transaction to the method in its context, but it takes none; " +
			"add a first parameter of type context.Context")
	}
	if c.Mark.Options.IsTimer() && len(params) > 0 {
		c.refuse("a timer has no arguments to give; remove them, and have the method find its own work")
	}
	for i, p := range params {
		name := p.Name()
		if !isNamed(p) {
			name = "request"
			if len(params) > 1 {
				c.refuse("argument %d of %d has no name, and so no JSON key that survives a change; name it",
					i+1, len(params))
				continue
			}
		}
		c.Args = append(c.Args, Value{Name: name, Key: name, Type: p.Type()})
	}
	renamed := map[string]bool{}
	for _, k := range c.Mark.Options.Keys {
		switch i := slices.IndexFunc(c.Args, func(v Value) bool { return v.Name == k.Param }); {
		case i < 0 && slices.Contains(names(c.Args), k.Key):
			c.refuse("keys= names %s, which is no parameter; the parameter comes first, as in keys=%s:%[1]s",
				k.Param, k.Key)
		case i < 0:
			c.refuse("keys= names %s, which is no parameter; %s", k.Param, didYouMean(k.Param, names(c.Args)))
		case renamed[k.Param]:
			c.refuse("keys= names %s twice; give it one key", k.Param)
		default:
			c.Args[i].Key, renamed[k.Param] = k.Key, true
		}
	}
	c.checkKeys("parameters", c.Args, "rename one, or give it another key with keys=")
}

func (c *commandBuilder) readResults() {
	results := slices.Collect(c.Signature.Results().Variables())
	switch opts := c.Mark.Options; {
	case len(results) == 0 && !opts.BestEffort:
		c.refuse("the method returns no error, but sending can fail; " +
			"add a last result of type error, or say besteffort to have a failed send only logged")
	case len(results) == 0 && opts.Wait:
		c.refuse("wait needs an error to return, and besteffort says that there is none; " +
			"add the result and remove besteffort")
	case len(results) == 0 && len(opts.Errors) > 0:
		c.refuse("errors= lists errors, but the method returns none; remove the option")
	case len(results) == 0:
	case !types.Identical(results[len(results)-1].Type(), errorType):
		c.refuse("the last result is not of type error, but sending can fail; add one")
	case opts.BestEffort:
		c.refuse("besteffort is for a method that returns nothing, and this one returns a failed send as its error; " +
			"remove the option")
	default:
		results = results[:len(results)-1]
		for i, r := range results {
			name := r.Name()
			if !isNamed(r) {
				name = "result"
				if len(results) > 1 {
					name += strconv.Itoa(i + 1)
				}
			}
			c.Results = append(c.Results, Value{Name: name, Key: name, Type: r.Type()})
		}
		c.checkKeys("results", c.Results, "rename one")
	}
}

func (c *commandBuilder) checkKeys(kind string, values []Value, fix string) {
	for i, v := range values {
		j := slices.IndexFunc(values[:i], func(other Value) bool { return strings.EqualFold(other.Key, v.Key) })
		if j >= 0 {
			c.refuse("the %s %s and %s have one key to a JSON decoder, which ignores case; %s",
				kind, values[j].Name, v.Name, fix)
		}
	}
}

func (c *commandBuilder) checkTypes() {
	values := slices.Concat(c.Args, c.Results)
	for _, e := range c.Errors {
		if e.Type != nil {
			values = append(values, Value{Name: e.Object.Name(), Type: e.Type})
			if shape.HasProto(e.Type) {
				c.refuse("errors= names %s, which is a protobuf message; list an ordinary error type", e.Object.Name())
			}
		}
	}
	var allowed []string
	for _, entry := range c.Mark.Options.Allow {
		// An error type may be written as it is in errors=.
		name := strings.TrimPrefix(entry[strings.LastIndex(entry, ".")+1:], "*")
		if allowed = append(allowed, name); !slices.Contains(names(values), name) && !c.refused && !c.unchecked {
			c.refuse("allow= names %s, which is no parameter, result or listed error type; %s",
				entry, didYouMean(name, names(values)))
		}
	}
	for _, v := range values {
		if why := c.unnameable(v.Type); why != "" && why != invalid {
			c.refuse("the type of %s mentions %s, which package %s cannot name; export it, or add an exported alias",
				v.Name, why, c.pkg.Types.Name())
		}
		for _, p := range shape.Check(v.Name, v.Type) {
			switch {
			case p.Invalid != "" && c.pkg.UsesCgo && len(c.pkg.TypeErrors) == 0:
				c.refuse("%s has a C type, whose size and layout depend on the machine; pass a Go type", p.Invalid)
			case p.Invalid != "" && c.pkg.UsesCgo:
				c.refuse("%s has a C type, or one that does not compile; pass a Go type, or mend that first", p.Invalid)
			case !p.Lossy:
				c.refuse("%s; %s", p.Cause, p.Fix)
			case !slices.Contains(allowed, v.Name):
				c.refuse("%s; %s, or accept that with allow=%s", p.Cause, p.Fix, v.Name)
			}
			if p.Invalid != "" {
				*c.diags = append(*c.diags, c.pkg.TypeErrors...)
			}
		}
	}
}

func names(values []Value) []string {
	var names []string
	for _, v := range values {
		names = append(names, v.Name)
	}
	return names
}

func didYouMean(word string, names []string) string {
	if len(names) == 0 {
		return "remove it"
	}
	return "did you mean " + suggest.Nearest(word, names) + "?"
}

package naming

import (
	"go/token"
	"go/types"
	"slices"

	"github.com/asyncgen/asyncgen/generator/internal/service"
	"github.com/asyncgen/asyncgen/templates"
)

func (n *namer) command(file *templates.File, out *templates.Command, c *service.Command) {
	opts := c.Mark.Options
	out.Method, out.Waits = c.Mark.Method, c.Waits()
	out.Spec = templates.Spec{
		Name: c.Name, Was: opts.Was, Queue: opts.Queue, WasQueues: opts.WasQueues, Attempts: opts.Attempts,
		Backoff: opts.Backoff, Timeout: opts.Timeout,
		Tx: opts.Tx, Lenient: opts.Lenient, BestEffort: opts.BestEffort, Proto: c.HasProto(),
		Every: opts.Every, Cron: opts.Cron, Zone: opts.Zone, Instances: opts.Instances,
		Keep: opts.Keep, Workflow: opts.Workflow, Expires: opts.Expires,
	}
	if c.Name != c.Service()+"."+c.Mark.Method {
		out.Spec.Service = c.Service()
	}
	if opts.Timeout > 0 || opts.Every > 0 || opts.Keep > 0 || opts.Expires > 0 || len(opts.Backoff) > 0 {
		file.Time = n.use("time", "time")
	}
	if out.Spec.Proto {
		file.Proto = n.use(protoPath, "asyncproto")
	}
	for _, e := range c.Errors {
		known := templates.KnownError{Name: e.Name, Value: e.Object.Name()}
		if e.Type != nil {
			known = templates.KnownError{Name: e.Name, Type: n.spell(e.Type)}
		} else if pkg := n.qualifier(e.Object.Pkg()); pkg != "" {
			known.Value = pkg + "." + known.Value
		}
		out.Spec.Errors = append(out.Spec.Errors, known)
	}
	methods := []string{"AsyncSpec"}
	if keys := c.Keys; len(slices.Concat(keys.Order, keys.Limit, keys.Rate, keys.Duplicates, keys.Signal)) > 0 {
		methods = append(methods, "AsyncKeys")
	}
	if len(c.Indexes) > 0 {
		methods = append(methods, "AsyncIndexes")
	}
	out.Args, out.Results = n.fields(c.Args, methods), n.fields(c.Results, methods)
	n.flow(file, out, c)
	n.indexes(file, out, c)
	if c.Signature.Variadic() {
		out.Variadic = n.spell(c.Args[len(c.Args)-1].Type.(*types.Slice).Elem())
	}

	// Parameters keep their names, unless one would hide what the method's body needs.
	locals := newScope(file.Async, out.Message)
	if c.Context == nil {
		locals[file.Context] = true
	}
	for i, arg := range c.Args {
		out.Args[i].Param = locals.claim(arg.Name)
	}
	if c.Context != nil {
		name := c.Context.Name()
		if name == "_" || !token.IsIdentifier(name) {
			name = "ctx"
		}
		out.ContextParam = locals.claim(name)
	}
	out.Receiver, out.ResultVar, out.ErrVar = locals.claim("p"), locals.claim("result"), locals.claim("err")
}

func (n *namer) fields(values []service.Value, methods []string) []templates.Field {
	members := newScope(methods...)
	var fields []templates.Field
	for _, v := range values {
		fields = append(fields, templates.Field{
			Name: members.claim(fieldName(v.Name)),
			Key:  v.Key,
			Type: n.spell(v.Type),
		})
	}
	return fields
}

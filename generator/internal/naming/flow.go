package naming

import (
	"slices"

	"github.com/asyncgen/asyncgen/generator/internal/directive"
	"github.com/asyncgen/asyncgen/generator/internal/service"
	"github.com/asyncgen/asyncgen/templates"
)

// flow fills in a command's flow control, or the key of a signal, once its arguments have their fields.
func (n *namer) flow(file *templates.File, out *templates.Command, c *service.Command) {
	f := c.Mark.Options.Flow
	if f == (directive.Flow{}) && !c.IsSignal() {
		return
	}
	file.Flow = n.use(flowPath, "asyncflow")
	if f.Debounce > 0 || f.Gather > 0 {
		file.Time = n.use("time", "time")
	}
	var pointers []templates.Pointer
	key := func(path string, parts service.Key) templates.Key {
		k := templates.Key{Path: path, Type: parts.Type()}
		for _, part := range parts {
			field := out.Args[part.Arg].Name
			for _, selector := range part.Pointers {
				p := templates.Pointer{Selector: field + selector, Path: c.Args[part.Arg].Name + selector}
				if !slices.Contains(pointers, p) {
					pointers = append(pointers, p)
				}
			}
			k.Parts = append(k.Parts, keyPart(field, part))
		}
		return k
	}
	out.Spec.Flow = &templates.Flow{
		Group: f.Group, Order: f.Order, SkipDead: f.OnDead == "skip", Limit: f.Limit, Rate: f.Rate, Per: f.Per,
		Burst:  f.Burst,
		Unique: f.Unique, Debounce: f.Debounce, Priority: f.Priority, Gather: f.Gather, GatherWait: f.GatherWait,
		OrderKey: key(f.OrderKey, c.Keys.Order), LimitKey: key(f.LimitKey, c.Keys.Limit),
		RateKey: key(f.RateKey, c.Keys.Rate), DuplicatesKey: key(f.DuplicatesKey, c.Keys.Duplicates),
		SignalKey: key(c.Mark.Options.Signal, c.Keys.Signal),
	}
	out.Spec.Flow.Pointers, out.Spec.Flow.Receiver = pointers, newScope(file.Flow).claim("c")
}

// keyPart is part as the message has it, within the field of its argument.
func keyPart(field string, part service.KeyPart) templates.KeyPart {
	return templates.KeyPart{Kind: string(part.Kind), Selector: field + part.Selector, IsPointer: part.IsPointer}
}

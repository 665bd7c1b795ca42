package contract

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/service"
	"github.com/asyncgen/asyncgen/generator/internal/shape"
	"github.com/asyncgen/asyncgen/internal/suggest"
)

// Refusal is a change that would harm stored commands. Its text ends with its fix.
type Refusal struct {
	diag.Diagnostic
	// History says that the harm reaches commands that have ended, so an empty queue does not make the change safe.
	History bool
}

// Compare returns each change that would misread a queued message, or hide a stored one from Erase, of the
// command that has name in both documents. Those may be the documents of two packages.
func Compare(old, current *Document, name string) []Refusal {
	c := comparison{
		old: old.Components.Schemas, current: current.Components.Schemas,
		oldPackage: old.Package(), currentPackage: current.Package(), after: current.byName[name],
	}
	c.messages(old.byName[name])
	return c.refusals
}

// comparison compares one command with its earlier self.
type comparison struct {
	old, current               shape.Defs
	after                      *message
	oldPackage, currentPackage string
	refusals                   []Refusal
	// holders says what would be misread.
	holders string
	seen    map[[2]*shape.Schema]bool
}

func (c *comparison) refuse(fix, format string, args ...any) {
	c.refusals = append(c.refusals, c.refusal(fix, format, args...))
}

func (c *comparison) refusal(fix, format string, args ...any) Refusal {
	mark := c.after.command.Mark
	text := fmt.Sprintf("%s: %s; %s", mark.Label(), fmt.Sprintf(format, args...), fix)
	return Refusal{Diagnostic: diag.Diagnostic{Pos: mark.Pos, Text: text}}
}

func (c *comparison) lenient() bool { return c.after.command.Mark.Options.Lenient }

func (c *comparison) messages(before *message) {
	c.queues(before)
	c.sequences(before)
	c.indexes(before)
	c.workflows(before)
	c.holders, c.seen = "queued messages", map[[2]*shape.Schema]bool{}
	c.parameters(before.Payload, c.after.Payload)

	c.holders, c.seen = "replies under way", map[[2]*shape.Schema]bool{}
	switch {
	case before.Result == nil:
	case c.after.Result == nil:
		c.refuse("keep it", "the result was removed, so callers of the last release would get a zero")
	default:
		c.values("result", before.Result, c.after.Result)
	}
	for _, name := range slices.Sorted(maps.Keys(before.Errors)) {
		if after := c.after.Errors[name]; after != nil {
			c.values(name, before.Errors[name], after)
		}
	}
}

func (m *message) queues() []string {
	return append([]string{cmp.Or(m.Queue, mainChannel)}, m.WasQueues...)
}

func (c *comparison) queues(before *message) {
	was, now := before.queues(), c.after.queues()
	dropped := slices.DeleteFunc(slices.Clone(was), func(queue string) bool { return slices.Contains(now, queue) })
	if len(dropped) == 0 {
		return
	}
	fix := "keep workers on it with wasqueue=" + strings.Join(slices.Concat(c.after.WasQueues, dropped), ",")
	if dropped[0] == was[0] {
		c.refuse(fix, "the command moved from the queue %s to %s, which may strand the messages on the old one",
			was[0], now[0])
	} else {
		c.refuse(fix, "the earlier queue %s is gone from wasqueue=, which may strand the messages on it", dropped[0])
	}
}

func (c *comparison) parameters(before, after *shape.Schema) {
	removed, added := c.properties("", before, after)
	for _, key := range removed {
		switch {
		case len(added) > 0:
			heir := suggest.Nearest(key, added)
			added = slices.DeleteFunc(added, func(k string) bool { return k == heir })
			args := c.after.command.Args
			param := args[slices.IndexFunc(args, func(v service.Value) bool { return v.Key == heir })].Name
			c.refuse(fmt.Sprintf("if it was renamed add keys=%s:%s", param, key),
				"the parameter %s is gone and %s is new, so queued messages would lose its value", key, heir)
		case !c.lenient():
			c.refuse("add lenient to ignore it", "the parameter %s was removed, but queued messages still have it", key)
		}
	}
	for _, key := range added {
		if _, nullable := c.current.Resolve(after.Properties[key]); !nullable {
			c.refuse("make it a pointer, slice or map",
				"the parameter %s is new, so queued messages would run with a zero for it", key)
		}
	}
}

// properties compares those that both objects have, and returns the keys of the rest.
func (c *comparison) properties(prefix string, before, after *shape.Schema) (removed, added []string) {
	for _, key := range slices.Sorted(maps.Keys(before.Properties)) {
		if now := after.Properties[key]; now != nil {
			c.values(prefix+key, before.Properties[key], now)
		} else {
			removed = append(removed, key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after.Properties)) {
		if before.Properties[key] == nil {
			added = append(added, key)
		}
	}
	return removed, added
}

func (c *comparison) values(path string, before, after *shape.Schema) {
	before, wasNullable := c.old.Resolve(before)
	after, nullable := c.current.Resolve(after)
	const keep = "keep the old type and add a new field or command"
	if !fits(before, after) && !c.movedAlong(before, after) {
		c.refuse(keep, "the type of %s changed from %s to %s, which may not hold what %s have",
			path, typeName(before), typeName(after), c.holders)
		return
	}
	if wasNullable && !nullable {
		c.refuse(keep, "the type of %s can no longer be nil, so a nil in %s would be read as a zero", path, c.holders)
	}
	pair := [2]*shape.Schema{before, after}
	if c.seen[pair] || after.Format == rawJSON {
		return
	}
	c.seen[pair] = true
	switch {
	case before.Items != nil:
		c.values(path+"[]", before.Items, after.Items)
	case before.Values != nil:
		if after.PropertyNames != nil {
			c.values(path+"[key]", cmp.Or(
				before.PropertyNames,
				&shape.Schema{Type: shape.Types{"string"}},
			), after.PropertyNames)
		}
		c.values(path+"[]", before.Values, after.Values)
	default:
		c.fields(path, before, after)
	}
}

// movedAlong reports whether a type that writes its own JSON has only gone to another package with the command.
func (c *comparison) movedAlong(before, after *shape.Schema) bool {
	name, own := strings.CutPrefix(before.GoType, c.oldPackage+".")
	return own && after.GoType == c.currentPackage+"."+name && kind(before) == kind(after)
}

func (c *comparison) fields(path string, before, after *shape.Schema) {
	removed, added := c.properties(path+".", before, after)
	for _, key := range removed {
		switch {
		case len(added) > 0:
			// lenient would turn a rename into a silent loss, so it does not lift this.
			c.refuse(fmt.Sprintf("if it was renamed tag it json:%q", key),
				"the field %s.%s is gone and %s is new, so %s would lose its value",
				path, key, suggest.Nearest(key, added), c.holders)
		case !c.lenient():
			c.refuse("add lenient to ignore it", "the field %s.%s was removed, but %s still have it",
				path, key, c.holders)
		}
	}
}

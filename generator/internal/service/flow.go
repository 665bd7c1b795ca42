package service

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/shape"
)

// Keys are those of a command's flow control, and of signal=. One that its mark does not have is empty.
type Keys struct{ Order, Limit, Rate, Duplicates, Signal Key }

// Key is the parts of a key.
type Key []KeyPart

// Type names the types of the key's parts.
func (k Key) Type() string {
	var names []string
	for _, part := range k {
		names = append(names, part.Type)
	}
	return strings.Join(names, ",")
}

// SequenceScope names the commands that share their sequences with c.
func (c *Command) SequenceScope() string { return cmp.Or(c.Mark.Options.Flow.Group, c.Service()) }

func (c *commandBuilder) readKeys() {
	f, duplicates := &c.Mark.Options.Flow, "unique"
	if f.Debounce > 0 {
		duplicates = "debounce"
	}
	c.Keys = Keys{
		Order:      c.readKey("order", f.OrderKey),
		Limit:      c.readKey("limit", f.LimitKey),
		Rate:       c.readKey("rate", f.RateKey),
		Duplicates: c.readKey(duplicates, f.DuplicatesKey),
		Signal:     c.readKey("signal", c.Mark.Options.Signal),
	}
	if f.HasDuplicates() && c.Waits() {
		c.refuse("%s lets a newer command take this one's place, "+
			"which would leave a caller that waits without an answer; remove it, or remove wait and the results",
			duplicates)
	}
}

func (c *commandBuilder) readKey(option, text string) (key Key) {
	if text == "" {
		return nil
	}
	for path := range strings.SplitSeq(text, ",") {
		if part, ok := c.readPath(shape.ForKey, "the key of "+option+"=", path); ok {
			key = append(key, part)
		}
	}
	return key
}

// checkScopes refuses commands that share their sequences or a group, and disagree about that.
// Register checks those of different packages.
func (f *Finder) checkScopes(services []*Service) {
	sequences, groups, seen := map[string]*Command{}, map[string]*Command{}, map[string]bool{}
	for _, s := range services {
		for _, c := range s.Commands {
			if seen[c.Name] {
				continue
			}
			seen[c.Name] = true
			var problem string
			if scope := c.SequenceScope(); c.Mark.Options.Flow.Order {
				sequences[scope] = cmp.Or(sequences[scope], c)
				problem = sequenceConflict(sequences[scope], c)
			}
			if name := c.Mark.Options.Flow.Group; name != "" {
				groups[name] = cmp.Or(groups[name], c)
				problem = cmp.Or(problem, groupConflict(groups[name], c))
			}
			if problem != "" {
				f.diags.Addf(c.Mark.Pos, "%s: %s", c.Mark.Label(), problem)
			}
		}
	}
}

func sequenceConflict(first, c *Command) string {
	const fix = "give both the same, or put one of them in another group with group="
	switch mine, theirs := c.Mark.Options.Queue, first.Mark.Options.Queue; {
	case c.Keys.Order.Type() != first.Keys.Order.Type():
		return fmt.Sprintf("it shares its sequences with %s, which has %s, but its own order has %s; %s",
			first.Mark.Label(), typeOf(first.Keys.Order), typeOf(c.Keys.Order), fix)
	case mine != theirs:
		return fmt.Sprintf("it shares its sequences with %s, which is on the queue %s, but its own queue is %s; %s",
			first.Mark.Label(), cmp.Or(theirs, "main"), cmp.Or(mine, "main"), fix)
	}
	return ""
}

func groupConflict(first, c *Command) string {
	mine, theirs := &c.Mark.Options.Flow, &first.Mark.Options.Flow
	var option string
	switch {
	case mine.Limit != theirs.Limit:
		option = "limit="
	case mine.PerSecond() != theirs.PerSecond():
		option = "rate="
	case mine.Burst != theirs.Burst:
		option = "burst="
	case c.Keys.Limit.Type() != first.Keys.Limit.Type():
		return keyConflict(first, "limit=", first.Keys.Limit, c.Keys.Limit)
	case c.Keys.Rate.Type() != first.Keys.Rate.Type():
		return keyConflict(first, "rate=", first.Keys.Rate, c.Keys.Rate)
	default:
		return ""
	}
	return fmt.Sprintf("it shares the group %s with %s, but they differ in %s; "+
		"repeat the same numbers in each mark of a group", mine.Group, first.Mark.Label(), option)
}

func keyConflict(first *Command, option string, theirs, mine Key) string {
	return fmt.Sprintf("it shares the group %s with %s, whose %s has %s, but its own has %s; give both the same",
		first.Mark.Options.Flow.Group, first.Mark.Label(), option, typeOf(theirs), typeOf(mine))
}

func typeOf(k Key) string {
	if len(k) == 0 {
		return "no key"
	}
	return "a key of type " + k.Type()
}

package contract

import (
	"fmt"
	"maps"
	"slices"

	"github.com/asyncgen/asyncgen/generator/internal/directive"
	"github.com/asyncgen/asyncgen/generator/internal/service"
)

func describeIndexes(c *service.Command) map[string]string {
	pointers := map[string]string{}
	for _, index := range c.Indexes {
		pointers[index.Name] = c.JSONPointer(index.Part)
	}
	return pointers
}

func describeKeep(c *service.Command) string {
	switch keep := c.Mark.Options.Keep; keep {
	case 0:
		return ""
	case directive.KeepNothing:
		return "0s"
	default:
		return keep.String()
	}
}

// HasIndexes reports whether the command that has name has index=.
func (d *Document) HasIndexes(name string) bool { return len(d.byName[name].Indexes) > 0 }

// indexes refuses a change after which Erase would miss commands that are stored already.
func (c *comparison) indexes(before *message) {
	for _, name := range slices.Sorted(maps.Keys(before.Indexes)) {
		was := before.Indexes[name]
		now, kept := c.after.Indexes[name]
		renamed := c.newIndexOf(was, before)
		switch {
		case kept && now == was:
		case kept:
			c.refuseIndex("point it at the old value, and give the new one an index with another name",
				"the index %s changed from %s to %s, "+
					"so Erase would miss the commands that are stored under the old value",
				name, valueName(was), valueName(now))
		case renamed != nil:
			c.refuseIndex(fmt.Sprintf("give that entry its old name with index=%s:%s", name, renamed.Path),
				"the index %s was renamed to %s, so Erase would miss the commands that are stored under the old name",
				name, renamed.Name)
		default:
			c.refuseIndex("keep it in index=",
				"the index %s was removed, so Erase would miss the commands that are stored under it", name)
		}
	}
}

// newIndexOf returns an index of the value at pointer whose name before does not have, or nil.
func (c *comparison) newIndexOf(pointer string, before *message) *service.Index {
	for _, index := range c.after.command.Indexes {
		if _, old := before.Indexes[index.Name]; !old && c.after.Indexes[index.Name] == pointer {
			return &index
		}
	}
	return nil
}

func (c *comparison) refuseIndex(fix, format string, args ...any) {
	refusal := c.refusal(fix, format, args...)
	refusal.History = true
	c.refusals = append(c.refusals, refusal)
}

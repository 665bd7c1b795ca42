package service

import (
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/directive"
	"github.com/asyncgen/asyncgen/generator/internal/shape"
)

// Index is an entry of index=, with the value that it names.
type Index struct {
	directive.Index
	Part KeyPart
}

func (c *commandBuilder) readIndexes() {
	if c.Mark.Options.IsTimer() {
		// The mark is refused already, and that a path names no parameter would say nothing new.
		return
	}
	for _, entry := range c.Mark.Options.Indexes {
		if c.isReversed(entry) {
			c.refuse("an entry of index= names %s, which is no parameter; its name comes first, so write %s:%s",
				entry.Path, strings.ToLower(entry.Path), entry.Name)
			continue
		}
		if part, ok := c.readPath(shape.ForIndex, "an entry of index=", entry.Path); ok {
			c.Indexes = append(c.Indexes, Index{entry, part})
		}
	}
}

// isReversed reports an entry such as buyer:customer, where only buyer is a parameter.
func (c *commandBuilder) isReversed(entry directive.Index) bool {
	params := names(c.Args)
	return slices.Contains(params, entry.Name) && !slices.Contains(params, entry.Path) &&
		!strings.Contains(entry.Path, ".") && !strings.EqualFold(entry.Name, entry.Path)
}

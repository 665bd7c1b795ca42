package naming

import (
	"github.com/asyncgen/asyncgen/generator/internal/service"
	"github.com/asyncgen/asyncgen/templates"
)

// indexes fills in a command's indexes, once its arguments have their fields.
func (n *namer) indexes(file *templates.File, out *templates.Command, c *service.Command) {
	if len(c.Indexes) == 0 {
		return
	}
	file.Flow = n.use(flowPath, "asyncflow")
	locals := newScope(file.Flow)
	indexes := &templates.Indexes{Receiver: locals.claim("c"), PartsVar: locals.claim("parts")}
	for _, index := range c.Indexes {
		field := out.Args[index.Part.Arg].Name
		entry := templates.Index{
			Name:        index.Name,
			JSONPointer: c.JSONPointer(index.Part),
			Part:        keyPart(field, index.Part),
		}
		for _, selector := range index.Part.Pointers {
			entry.MayBeNil = append(entry.MayBeNil, field+selector)
		}
		indexes.Entries = append(indexes.Entries, entry)
	}
	out.Spec.Indexes = indexes
}

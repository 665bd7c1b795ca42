package service

import (
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/shape"
)

// KeyPart is an argument, or a value within one.
type KeyPart struct {
	// Arg is the argument's index.
	Arg int
	shape.KeyPart
}

// JSONPointer leads to part's value in the command's payload.
func (c *Command) JSONPointer(part KeyPart) string {
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	pointer := "/" + escape.Replace(c.Args[part.Arg].Key)
	for _, key := range part.JSON {
		pointer += "/" + escape.Replace(key)
	}
	return pointer
}

// readPath finds the value that a mark names, and returns false if the path starts at no parameter.
// subject is what a refusal calls the path.
func (c *commandBuilder) readPath(use shape.Use, subject, path string) (KeyPart, bool) {
	steps := strings.Split(path, ".")
	arg := slices.IndexFunc(c.Args, func(v Value) bool { return v.Name == steps[0] })
	if arg < 0 {
		c.refuse("%s names %s, which is no parameter; %s", subject, steps[0], c.nearestPath(use, path))
		return KeyPart{}, false
	}
	part, err := shape.FindKey(use, steps[0], c.Args[arg].Type, steps[1:])
	if err != nil && c.unnameable(c.Args[arg].Type) != invalid {
		c.refuse("%s: %v", subject, err)
	}
	return KeyPart{arg, part}, true
}

// nearestPath prefers a field of that very name, whose parameter was left out.
func (c *commandBuilder) nearestPath(use shape.Use, path string) string {
	for _, arg := range c.Args {
		for _, fields := range []string{path, strings.ToUpper(path[:1]) + path[1:]} {
			if _, err := shape.FindKey(use, arg.Name, arg.Type, strings.Split(fields, ".")); err == nil {
				return "did you mean " + arg.Name + "." + fields + "?"
			}
		}
	}
	first, _, _ := strings.Cut(path, ".")
	return didYouMean(first, names(c.Args))
}

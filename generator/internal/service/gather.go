package service

import "go/types"

func (c *commandBuilder) checkGather() {
	switch {
	case c.Mark.Options.Flow.Gather == 0:
	case len(c.Args) == 0 || !isSlice(c.Args[len(c.Args)-1].Type):
		c.refuse("gather= joins the elements of the last parameter, which must be a slice, and not one of bytes; " +
			"make it one, or make it variadic")
	case len(c.Results) > 0:
		c.refuse("gather= runs many calls as one, so no result could be given to each; return only an error")
	}
}

// isSlice is false for bytes, where one call's end could not be told from the next one's start.
func isSlice(t types.Type) bool {
	slice, ok := t.Underlying().(*types.Slice)
	return ok && !types.Identical(slice.Elem().Underlying(), types.Typ[types.Byte])
}

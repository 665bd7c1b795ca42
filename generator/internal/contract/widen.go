package contract

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/asyncgen/asyncgen/generator/internal/shape"
)

// rawJSON is the format of json.RawMessage, which holds any value as it is.
const rawJSON = "json"

// wider lists, for each number format, those that hold all of its values exactly.
var wider = map[string][]string{
	"int8":   {"int16", "int32", "int64", "bigint", "float", "double"},
	"int16":  {"int32", "int64", "bigint", "float", "double"},
	"int32":  {"int64", "bigint", "double"},
	"int64":  {"bigint"},
	"uint8":  {"uint16", "uint32", "uint64", "int16", "int32", "int64", "bigint", "float", "double"},
	"uint16": {"uint32", "uint64", "int32", "int64", "bigint", "float", "double"},
	"uint32": {"uint64", "int64", "bigint", "double"},
	"uint64": {"bigint"},
	"float":  {"double"},
}

// fits reports whether each value of before reads the same as after, leaving aside null and what they contain.
func fits(before, after *shape.Schema) bool {
	switch {
	case after.Format == rawJSON:
		return true
	case slices.Contains(wider[before.Format], after.Format):
		// Between a number and one in a string, only protojson would not mind.
		return (kind(before) == "string") == (kind(after) == "string")
	case before.Items != nil && after.Items != nil:
		return after.MaxItems == nil || before.MaxItems != nil && *before.MaxItems == *after.MaxItems
	}
	return typeName(before) == typeName(after)
}

func kind(s *shape.Schema) string {
	if len(s.Type) == 0 {
		return "any"
	}
	return s.Type[0]
}

// typeName is equal for two schemas of the same type, whatever they contain.
func typeName(s *shape.Schema) string {
	switch {
	case s.GoType != "":
		return fmt.Sprintf("%s (%s)", s.GoType, kind(s))
	case s.Values != nil:
		return "a map"
	case s.Properties != nil:
		return "a struct"
	case s.MaxItems != nil:
		return fmt.Sprintf("an array of %d", *s.MaxItems)
	case s.Items != nil:
		return "a slice"
	case s.ContentEncoding != "":
		return "bytes"
	case kind(s) == "string" && s.Format != "":
		return s.Format + " in a string"
	}
	return cmp.Or(s.Format, kind(s))
}

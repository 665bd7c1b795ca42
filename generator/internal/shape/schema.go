package shape

import (
	"encoding/json"
	"slices"
	"strings"
)

// RefPrefix starts the reference to a named schema in an AsyncAPI document.
const RefPrefix = "#/components/schemas/"

// Schema is the part of JSON Schema that describes Go values.
type Schema struct {
	Ref             string    `json:"$ref,omitempty"`
	AnyOf           []*Schema `json:"anyOf,omitempty"`
	Type            Types     `json:"type,omitempty"`
	Format          string    `json:"format,omitempty"`
	ContentEncoding string    `json:"contentEncoding,omitempty"`
	// GoType names a type that writes its own JSON, of which nothing more is known.
	GoType  string      `json:"x-go-type,omitempty"`
	Minimum json.Number `json:"minimum,omitempty"`
	Maximum json.Number `json:"maximum,omitempty"`

	Items    *Schema `json:"items,omitempty"`
	MinItems *int64  `json:"minItems,omitempty"`
	MaxItems *int64  `json:"maxItems,omitempty"`

	Properties map[string]*Schema `json:"properties,omitzero"`
	Required   []string           `json:"required,omitempty"`
	// PropertyNames and Values describe a map.
	PropertyNames *Schema `json:"propertyNames,omitempty"`
	Values        *Schema `json:"additionalProperties,omitempty"`
	Const         string  `json:"const,omitempty"`

	// Never is the schema that nothing satisfies, which JSON Schema writes as false.
	Never bool `json:"-"`
}

type plainSchema Schema

// MarshalJSON writes false for Never.
func (s *Schema) MarshalJSON() ([]byte, error) {
	if s.Never {
		return []byte("false"), nil
	}
	return json.Marshal((*plainSchema)(s))
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (s *Schema) UnmarshalJSON(data []byte) error {
	if s.Never = string(data) == "false"; s.Never {
		return nil
	}
	return json.Unmarshal(data, (*plainSchema)(s))
}

// Types is the JSON types that a value may have.
type Types []string

// MarshalJSON writes a single type as a string.
func (t Types) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return json.Marshal(t[0])
	}
	return json.Marshal([]string(t))
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (t *Types) UnmarshalJSON(data []byte) error {
	if strings.HasPrefix(string(data), `"`) {
		*t = Types{""}
		return json.Unmarshal(data, &(*t)[0])
	}
	return json.Unmarshal(data, (*[]string)(t))
}

// Defs has the named schemas that others refer to.
type Defs map[string]*Schema

// Resolve follows references and takes null away. It returns the schema that
// is left, and whether null was allowed.
func (d Defs) Resolve(s *Schema) (_ *Schema, nullable bool) {
	// The bound ends a cycle of references, which `type P *P` has.
	for range 2*len(d) + 2 {
		switch {
		case s == nil:
			return &Schema{}, true
		case s.Ref != "":
			s = d[strings.TrimPrefix(s.Ref, RefPrefix)]
		case len(s.AnyOf) > 0:
			s, nullable = s.AnyOf[0], true
		default:
			return s, nullable || slices.Contains(s.Type, "null") || len(s.Type) == 0 && s.GoType == ""
		}
	}
	return &Schema{}, true
}

func nullable(s *Schema) *Schema {
	switch {
	case len(s.AnyOf) > 0 || slices.Contains(s.Type, "null"):
		return s
	case len(s.Type) == 0:
		return &Schema{AnyOf: []*Schema{s, {Type: Types{"null"}}}}
	}
	either := *s
	either.Type = append(slices.Clone(s.Type), "null")
	return &either
}

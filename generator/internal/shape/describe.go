package shape

import (
	"encoding/json"
	"go/types"
	"regexp"
	"strconv"

	"golang.org/x/tools/go/types/typeutil"
)

// Describer makes the schemas of one package's commands. The types must have passed [Check].
type Describer struct {
	// Defs has a schema for each named composite type that was described.
	Defs Defs

	importer types.Importer
	names    typeutil.Map
}

// NewDescriber returns a describer that finds the cases of a protobuf oneof through importer.
func NewDescriber(importer types.Importer) *Describer {
	return &Describer{Defs: Defs{}, importer: importer}
}

// Describe returns the schema of t.
func (d *Describer) Describe(t types.Type) *Schema {
	t = types.Unalias(t)
	if isProtoPointer(t) {
		return nullable(d.protoValue(t))
	}
	if encode, _ := marshalers(t); encode != nil {
		return describeCustom(promote(t, encode).owner, encode)
	}
	switch {
	case is(t, "time", "Duration"):
		return &Schema{Type: Types{"integer"}, Format: "nanoseconds"}
	case isNumber(t):
		return &Schema{Type: Types{"number"}, GoType: label(t)}
	}
	if basic, ok := t.Underlying().(*types.Basic); ok {
		return describeBasic(basic)
	}
	if _, ok := t.(*types.Named); ok && !types.IsInterface(t) {
		return d.define(t, func() *Schema { return d.structure(t.Underlying()) })
	}
	return d.structure(t.Underlying())
}

var unsafeInKey = regexp.MustCompile(`[^\w.-]+`)

// Key returns name as the key of an AsyncAPI component, numbered if it is taken.
func Key(name string, taken func(string) bool) string {
	base := unsafeInKey.ReplaceAllString(name, "_")
	key := base
	for n := 2; taken(key); n++ {
		key = base + "-" + strconv.Itoa(n)
	}
	return key
}

// define returns a reference to t's schema, which build makes the first time.
func (d *Describer) define(t types.Type, build func() *Schema) *Schema {
	key, ok := d.names.At(t).(string)
	if !ok {
		key = Key(label(t), func(key string) bool { return d.Defs[key] != nil })
		d.names.Set(t, key)
		d.Defs[key] = new(Schema)
		*d.Defs[key] = *build()
	}
	return &Schema{Ref: RefPrefix + key}
}

func (d *Describer) structure(t types.Type) *Schema {
	switch t := t.(type) {
	case *types.Pointer:
		return nullable(d.Describe(t.Elem()))
	case *types.Slice:
		if isBytes(t) {
			return &Schema{Type: Types{"string", "null"}, ContentEncoding: "base64"}
		}
		return &Schema{Type: Types{"array", "null"}, Items: d.Describe(t.Elem())}
	case *types.Array:
		return &Schema{
			Type:     Types{"array"},
			Items:    d.Describe(t.Elem()),
			MinItems: new(t.Len()),
			MaxItems: new(t.Len()),
		}
	case *types.Map:
		return &Schema{
			Type:          Types{"object", "null"},
			PropertyNames: d.describeKey(t.Key()),
			Values:        d.Describe(t.Elem()),
		}
	case *types.Struct:
		s := &Schema{Type: Types{"object"}, Properties: map[string]*Schema{}}
		for _, f := range fieldsOf(t) {
			if f.fate == written {
				s.Properties[f.key] = d.describeField(f)
			}
		}
		return s
	}
	return &Schema{}
}

func (d *Describer) describeField(f field) *Schema {
	elem, pointer := dereference(f.Type())
	if !f.has("string") || !isQuotable(elem) {
		return d.Describe(f.Type())
	}
	s := inString(d.Describe(elem))
	if pointer {
		return nullable(s)
	}
	return s
}

func (d *Describer) describeKey(key types.Type) *Schema {
	if hasInfo(key, types.IsString) {
		return nil
	}
	if encode := lookup(key, "MarshalText"); encode != nil {
		return describeCustom(promote(key, encode).owner, encode)
	}
	return inString(d.Describe(key))
}

// inString describes a scalar that is written inside a JSON string.
func inString(s *Schema) *Schema {
	if s.Format == "" {
		return &Schema{Type: Types{"string"}, Format: "quoted-" + s.Type[0]}
	}
	return &Schema{Type: Types{"string"}, Format: s.Format}
}

func describeCustom(t types.Type, encode *method) *Schema {
	switch {
	case is(t, "time", "Time"):
		return &Schema{Type: Types{"string"}, Format: "date-time"}
	case is(t, "math/big", "Int"):
		return &Schema{Type: Types{"integer"}, Format: "bigint"}
	case isRawMessage(t):
		return &Schema{Format: "json"}
	case encode.isJSON():
		return &Schema{GoType: label(t)}
	}
	return &Schema{Type: Types{"string"}, GoType: label(t)}
}

func describeBasic(t *types.Basic) *Schema {
	integer := func(format, minimum, maximum string) *Schema {
		return &Schema{
			Type:    Types{"integer"},
			Format:  format,
			Minimum: json.Number(minimum),
			Maximum: json.Number(maximum),
		}
	}
	// int and uint count as 64 bits, so that output does not depend on the machine.
	switch t.Kind() {
	case types.Bool:
		return &Schema{Type: Types{"boolean"}}
	case types.Int8:
		return integer("int8", "-128", "127")
	case types.Int16:
		return integer("int16", "-32768", "32767")
	case types.Int32:
		return integer("int32", "-2147483648", "2147483647")
	case types.Int64, types.Int:
		return integer("int64", "", "")
	case types.Uint8:
		return integer("uint8", "0", "255")
	case types.Uint16:
		return integer("uint16", "0", "65535")
	case types.Uint32:
		return integer("uint32", "0", "4294967295")
	case types.Uint64, types.Uint, types.Uintptr:
		return integer("uint64", "0", "")
	case types.Float32:
		return &Schema{Type: Types{"number"}, Format: "float"}
	case types.Float64:
		return &Schema{Type: Types{"number"}, Format: "double"}
	}
	return &Schema{Type: Types{"string"}}
}

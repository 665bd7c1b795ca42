// Package shape knows what encoding/json does to each Go type. [Check] finds
// the parts of a type that would not come back as they were sent, and
// [Describer] gives the JSON Schema of the rest.
package shape

import (
	"fmt"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// Problem is a part of a value that JSON does not carry.
type Problem struct {
	// Cause begins with the path to the part.
	Cause, Fix string
	// Lossy says that the value arrives, but changed, which allow= may accept. Otherwise the call or the worker fails.
	Lossy bool
	// Invalid is the path to a part whose type is unknown, as it is if that does not compile.
	Invalid string
}

// place is where a value stands.
type place struct {
	path string
	// inMap says that the value has no address, so that JSON misses a marshaler on its pointer.
	inMap bool
	// nested says that a struct, array or pointer lies above, out of the protobuf codec's reach.
	nested bool
}

type checker struct {
	problems []Problem
	// seen has the places, without their paths, where each named type was checked.
	seen typeutil.Map
}

// Check returns the problems of a value of type t that is called name.
func Check(name string, t types.Type) []Problem {
	var c checker
	c.check(t, place{path: name})
	return c.problems
}

func (c *checker) refuse(fix, format string, args ...any) {
	c.problems = append(c.problems, Problem{Cause: fmt.Sprintf(format, args...), Fix: fix})
}

func (c *checker) lossy(fix, format string, args ...any) {
	c.problems = append(c.problems, Problem{Cause: fmt.Sprintf(format, args...), Fix: fix, Lossy: true})
}

func (c *checker) visited(t types.Type, at place) bool {
	if _, ok := t.(*types.Named); !ok || hasInfo(t, ^types.BasicInfo(0)) || types.IsInterface(t) {
		return false
	}
	at.path = ""
	places, _ := c.seen.At(t).([]place)
	if slices.Contains(places, at) {
		return true
	}
	c.seen.Set(t, append(places, at))
	return false
}

func (c *checker) check(t types.Type, at place) {
	t = types.Unalias(t)
	if named, ok := t.(*types.Named); ok && named.Obj().Pkg() != nil && !named.Obj().Pos().IsValid() {
		// Only the loader's stand-ins have no position.
		c.refuse("declare a type of your own", "%s is a %s, which is generated or not declared", at.path, label(t))
		return
	}
	if c.visited(t, at) || c.checkProto(t, at) || c.checkNotorious(t, at) || c.checkMarshalers(t, at) {
		return
	}
	switch u := t.Underlying().(type) {
	case *types.Basic:
		switch {
		case u.Kind() == types.Invalid:
			c.problems = append(c.problems, Problem{
				Cause:   at.path + " has a type that does not compile",
				Fix:     "mend that first",
				Invalid: at.path,
			})
		case u.Info()&types.IsComplex != 0:
			c.refuse("pass the real and imaginary parts", "%s is a %s, which JSON cannot write", at.path, label(t))
		case u.Kind() == types.UnsafePointer:
			c.refuse("pass the data itself", "%s is an unsafe.Pointer, which cannot be queued", at.path)
		}
	case *types.Chan:
		c.refuse("pass the values themselves, in a slice", "%s is a channel, which cannot be queued", at.path)
	case *types.Signature:
		c.refuse("pass the data that it needs, and give the worker the function",
			"%s is a func, which cannot be queued", at.path)
	case *types.Interface:
		c.checkInterface(t, u, at)
	case *types.Pointer:
		if _, ok := u.Elem().Underlying().(*types.Pointer); ok {
			c.lossy("use one pointer", "%s is a pointer to a pointer (%s), "+
				"and a nil inner one comes back as a nil outer one", at.path, label(t))
		}
		c.check(u.Elem(), place{path: at.path, nested: true})
	case *types.Slice:
		c.check(u.Elem(), place{path: at.path + "[]", nested: at.nested})
	case *types.Array:
		c.check(u.Elem(), place{path: at.path + "[]", inMap: at.inMap, nested: true})
	case *types.Map:
		c.checkKey(u.Key(), at.path)
		c.check(u.Elem(), place{path: at.path + "[]", inMap: true, nested: at.nested})
	case *types.Struct:
		c.checkFields(u, at)
	}
}

func (c *checker) checkInterface(t types.Type, iface *types.Interface, at place) {
	switch {
	case IsContext(t):
		c.refuse("make it the first parameter", "%s is a context.Context, which cannot be queued", at.path)
	case types.Identical(t, types.Universe.Lookup("error").Type()):
		c.refuse("pass its text, or a concrete type", "%s is an error, an interface that JSON cannot read back",
			at.path)
	case iface.Empty():
		c.lossy("use a concrete type or json.RawMessage",
			"%s is an empty interface (any), so its type is lost: "+
				"a struct comes back as a map, and a large int64 as a different float64", at.path)
	default:
		c.refuse("pass a concrete type, []byte or a storage key", "%s is the interface %s, which cannot be queued",
			at.path, label(t))
	}
}

// checkNotorious gives a better message than their fields would for some well-known types.
func (c *checker) checkNotorious(t types.Type, at place) bool {
	st, isStruct := t.Underlying().(*types.Struct)
	encode, decode := marshalers(t)
	switch {
	case is(t, "net/url", "URL"):
		c.lossy("pass it as a string", "%s is a url.URL, whose user and password JSON drops", at.path)
	case is(t, "math/big", "Float"):
		c.lossy("use a *big.Rat or a string", "%s is a big.Float, which comes back with 64 bits of precision", at.path)
		c.checkMarshalers(t, at)
	case isStruct && encode == nil && decode == nil && st.NumFields() > 0 && st.Field(0).Name() == "wall" &&
		st.Field(0).Pkg().Path() == "time":
		c.lossy("use time.Time, or give the type MarshalJSON and UnmarshalJSON",
			"%s is a %s, which has time.Time's unexported fields but not its marshalers, so it comes back as zero",
			at.path, label(t))
	default:
		return false
	}
	return true
}

func (c *checker) checkFields(st *types.Struct, at place) {
	var keyed []field
	for _, f := range fieldsOf(st) {
		path := at.path + f.path
		switch f.fate {
		case unexported:
			c.lossy("export it", "%s is unexported, so JSON drops it", path)
		case omitted:
			c.lossy("remove the tag", `%s is tagged json:"-", so JSON drops it`, path)
		case outranked:
			c.lossy("give each its own key", "%s has the same JSON key as %s%s, %q, so JSON drops it",
				path, at.path, f.rival, f.key)
		case repeated:
			c.lossy("give the field a name", "%s embeds a struct in itself, so JSON drops it", path)
		case unsettable:
			c.refuse("embed it by value, or export it",
				"%s is an embedded pointer to an unexported struct, which JSON cannot read back", path)
		case written:
			i := slices.IndexFunc(keyed, func(other field) bool { return strings.EqualFold(other.key, f.key) })
			if i >= 0 {
				c.lossy("give each its own key", "%s and %s%s have JSON keys that differ only in case, "+
					"which a decoder may confuse", path, at.path, keyed[i].path)
			}
			keyed = append(keyed, f)
			c.checkField(f, place{path: path, inMap: at.inMap && !f.viaPointer, nested: true})
		}
	}
}

func (c *checker) checkField(f field, at place) {
	elem, _ := dereference(f.Type())
	encode, decode := marshalers(elem)
	switch {
	case encode == nil && decode == nil:
	case f.has("string") && isQuotable(elem):
		c.refuse(`remove ",string" from the tag`,
			`%s has a marshaler of its own and the ",string" option, which JSON applies only when it reads`, at.path)
	case !f.Exported():
		c.refuse("export the type", "%s embeds an unexported type under a key, "+
			"and JSON cannot call that type's marshalers", at.path)
	}
	c.checkTag(f, at.path)
	if f.has("omitzero") {
		c.checkOmitZero(f.Type(), at.path)
	}
	c.check(f.Type(), at)
}

// checkOmitZero finds a type that decides for itself which of its values are left out.
// Each of those arrives as Go's zero value.
func (c *checker) checkOmitZero(t types.Type, path string) {
	elem, pointer := dereference(t)
	isZero := lookup(elem, "IsZero")
	if isZero == nil {
		return
	}
	if pointer {
		c.lossy("use omitempty", "%s has the omitzero option, so it comes back nil whenever the IsZero of %s says so",
			path, label(elem))
	} else if p := promote(elem, isZero); !is(p.owner, "time", "Time") || len(p.siblings) > 0 || p.nilable {
		c.lossy("remove the option", "%s has the omitzero option, "+
			"so it comes back empty whenever the IsZero of %s says so", path, label(elem))
	}
}

func isQuotable(t types.Type) bool {
	return hasInfo(t, types.IsBoolean|types.IsInteger|types.IsFloat|types.IsString)
}

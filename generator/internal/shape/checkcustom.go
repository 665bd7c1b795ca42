package shape

import (
	"go/types"
	"strings"
)

// This file checks the types that write or read their own JSON.

func (c *checker) checkKey(key types.Type, path string) {
	encode, decode := lookup(key, "MarshalText"), lookup(key, "UnmarshalText")
	at := place{path: path + "[key]", inMap: true, nested: true}
	switch {
	case key.Underlying() == types.Typ[types.Invalid]:
		c.check(key, at)
	case hasInfo(key, types.IsString):
		if decode != nil {
			c.lossy("use a plain string as the key", "%s has keys of type %s, "+
				"which JSON writes as plain strings but reads through UnmarshalText", path, label(key))
		}
	case c.checkAppender(key, at.path):
	case encode == nil && decode == nil && hasInfo(key, types.IsInteger):
	case encode == nil || decode == nil || !encode.onValue:
		c.refuse("use string or integer keys, or a type with MarshalText on its value and UnmarshalText",
			"%s has keys of type %s, which JSON cannot carry", path, label(key))
	case lookup(key, "UnmarshalJSON") != nil && !is(key, "time", "Time"):
		c.lossy("use a plain string as the key", "%s has keys of type %s, "+
			"which JSON writes through MarshalText but reads through UnmarshalJSON", path, label(key))
	default:
		c.checkPair(key, at, encode, decode)
	}
}

// checkMarshalers reports whether t writes itself, so that its fields do not matter.
func (c *checker) checkMarshalers(t types.Type, at place) bool {
	encode, decode := marshalers(t)
	switch {
	case c.checkEmbeddedNumber(t, at.path):
		return true
	case (encode == nil || !encode.isJSON()) && c.checkAppender(t, at.path):
		return true
	case encode != nil && decode != nil:
		c.checkPair(t, at, encode, decode)
	case encode != nil:
		c.refuse("add it", "%s is a %s, which has %s but no %s, so a worker could not read it",
			at.path, label(t), encode.name, encode.counterpart())
	case decode == nil:
	case !decode.isJSON() && !hasInfo(t, types.IsString):
		c.refuse("add it", "%s is a %s, which has UnmarshalText but no MarshalText, so a worker could not read it",
			at.path, label(t))
	default:
		c.lossy("add it", "%s is a %s, which has %s but no %s, so it is read in another way than it was written",
			at.path, label(t), decode.name, decode.counterpart())
	}
	return encode != nil
}

func (c *checker) checkPair(t types.Type, at place, encode, decode *method) {
	writer, reader := promote(t, encode), promote(t, decode)
	_, named := types.Unalias(t).(*types.Named)
	own := "give the field a name, or give the struct MarshalJSON and UnmarshalJSON of its own"
	if encode.name == "MarshalJSONTo" || decode.name == "UnmarshalJSONFrom" {
		// These go before the older methods, even where they are promoted.
		own = "give the field a name, or give the struct MarshalJSONTo and UnmarshalJSONFrom of its own"
	}
	switch {
	case reader.nilable:
		c.refuse(own, "%s gets %s from an embedded %s that is nil when a worker reads it",
			at.path, decode.name, label(reader.owner))
	case !named:
		c.refuse("give the field a name", "%s is an anonymous struct that embeds %s, whose %s JSON does not call",
			at.path, label(reader.owner), decode.name)
	case at.inMap && !encode.onValue:
		c.refuse("make the map hold pointers", "%s is a %s held by value in a map, "+
			"where JSON cannot call its pointer's %s", at.path, label(t), encode.name)
	case len(writer.siblings) > 0:
		c.lossy(own, "%s is dropped, because %s embeds %s, whose %s writes only itself",
			at.path+strings.Join(writer.siblings, " and "+at.path), label(t), label(writer.owner), encode.name)
	case len(reader.siblings) > 0:
		c.lossy(own, "%s is dropped, because %s embeds %s, whose %s reads only itself",
			at.path+strings.Join(reader.siblings, " and "+at.path), label(t), label(reader.owner), decode.name)
	case decode.onValue:
		c.lossy("give it a pointer receiver", "%s is a %s, whose %s has a value receiver, so what it reads is lost",
			at.path, label(t), decode.name)
	case encode.isJSON() != decode.isJSON():
		c.lossy("give it both methods of one kind", "%s is a %s, which is written through %s but read through %s",
			at.path, label(t), encode.name, decode.name)
	case len(encode.index) > 0:
		c.checkNotorious(writer.owner, at)
	}
}

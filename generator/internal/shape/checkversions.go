package shape

import (
	"go/types"
	"regexp"
	"slices"
)

// This file checks what Go 1.27, whose encoding/json is new, writes in another way than Go 1.26.
// A message may be queued by one and read by the other, so these are problems whichever Go runs the generator.

// versionedOption matches an option of a tag that only Go 1.27 heeds: a new one, or an old one with more text after it.
var versionedOption = regexp.MustCompile(`^(embed\b|format\b|(string|omitempty|omitzero)\W)`)

func (c *checker) checkTag(f field, path string) {
	if f.invalidName {
		c.lossy("keep the name to letters, digits and plain punctuation",
			"%s has a name in its json tag that Go 1.26 ignores and Go 1.27 uses", path)
	}
	if i := slices.IndexFunc(f.options, versionedOption.MatchString); i >= 0 {
		c.lossy("remove it", "%s has the option %q in its json tag, which Go 1.26 ignores and Go 1.27 does not",
			path, f.options[i])
	}
}

// checkAppender reports whether t has an AppendText that may write something else than its MarshalText.
// Go 1.27 prefers the first.
func (c *checker) checkAppender(t types.Type, path string) bool {
	appender, marshaler := lookup(t, "AppendText"), lookup(t, "MarshalText")
	switch {
	case appender == nil:
		return false
	case marshaler == nil:
		c.lossy("give it MarshalText and UnmarshalText too", "%s is a %s, whose AppendText only Go 1.27 calls",
			path, label(t))
	case !slices.Equal(appender.index, marshaler.index):
		c.lossy("give it both methods of its own",
			"%s is a %s, which Go 1.26 writes through the MarshalText of %s, and Go 1.27 through the AppendText of %s",
			path, label(t), label(promote(t, marshaler).owner), label(promote(t, appender).owner))
	default:
		return false
	}
	return true
}

// checkEmbeddedNumber refuses a struct that embeds json.Number, which has marshalers from Go 1.27 on.
func (c *checker) checkEmbeddedNumber(t types.Type, path string) bool {
	found, _, _ := types.LookupFieldOrMethod(t, true, nil, "Number")
	number, isField := found.(*types.Var)
	if !isField || !number.Embedded() {
		return false
	}
	if elem, _ := dereference(number.Type()); !isNumber(elem) {
		return false
	}
	c.refuse("give the field a name",
		"%s embeds json.Number, which from Go 1.27 on writes itself in the place of the whole struct", path)
	return true
}

func isNumber(t types.Type) bool { return is(t, "encoding/json", "Number") }

// isRawMessage also knows the type that json.RawMessage is an alias of, from Go 1.27 on.
func isRawMessage(t types.Type) bool {
	return is(t, "encoding/json", "RawMessage") || is(t, jsontextPath, "Value")
}

const jsontextPath = "encoding/json/jsontext"

package naming

import (
	"go/token"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// initialisms are written in capitals where they begin a field's name. The list
// must never change: that would rename fields that users' code spells out.
var initialisms = []string{"api", "html", "http", "id", "ip", "json", "sku", "sql", "uri", "url", "uuid", "xml"}

// fieldName returns the exported form of a parameter's name.
func fieldName(name string) string {
	name = strings.TrimLeft(name, "_")
	end := strings.IndexFunc(name, func(r rune) bool { return !unicode.IsLower(r) })
	if end < 0 {
		end = len(name)
	}
	switch word := name[:end]; {
	case word == "ids" || word == "urls":
		name = strings.ToUpper(word[:end-1]) + name[end-1:]
	case slices.Contains(initialisms, word):
		name = strings.ToUpper(word) + name[end:]
	}
	if name = upperFirst(name); !token.IsExported(name) {
		// Some scripts have no capitals.
		return "X" + name
	}
	return name
}

func upperFirst(s string) string { return mapFirst(s, unicode.ToUpper) }
func lowerFirst(s string) string { return mapFirst(s, unicode.ToLower) }

func mapFirst(s string, to func(rune) rune) string {
	if s == "" {
		return s
	}
	r, size := utf8.DecodeRuneInString(s)
	return string(to(r)) + s[size:]
}

// prefixed returns verb+name, exported only if name is.
func prefixed(verb, name string) string {
	if token.IsExported(name) {
		return verb + name
	}
	return lowerFirst(verb) + upperFirst(name)
}

// scope is a set of names in use.
type scope map[string]bool

func newScope(names ...string) scope {
	s := scope{}
	for _, name := range names {
		s[name] = true
	}
	return s
}

// claim takes name, with a number after it if it is in use.
func (s scope) claim(name string) string {
	free := name
	for n := 2; s[free]; n++ {
		free = name + strconv.Itoa(n)
	}
	s[free] = true
	return free
}

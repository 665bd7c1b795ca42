package command

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Index is as asyncflow.Index describes it.
type Index struct{ Name, Pointer string }

// Indexes are those of one mark.
type Indexes []Index

// IndexesOf returns those of a command that another process has announced.
func IndexesOf(l wire.Listing) (list Indexes) {
	pointers, _ := url.ParseQuery(l.Indexes)
	for _, name := range slices.Sorted(maps.Keys(pointers)) {
		list = append(list, Index{Name: name, Pointer: pointers.Get(name)})
	}
	return list
}

func (list Indexes) listed() string {
	pointers := url.Values{}
	for _, index := range list {
		pointers.Set(index.Name, index.Pointer)
	}
	return pointers.Encode()
}

// Find returns the place of the index that has a name, or -1.
func (list Indexes) Find(name string) int {
	return slices.IndexFunc(list, func(index Index) bool { return index.Name == name })
}

// AreIn reports whether a message's metadata has each of the indexes.
func (list Indexes) AreIn(md message.Metadata) bool {
	return !slices.ContainsFunc(list, func(index Index) bool {
		_, has := md[wire.IndexPrefix+index.Name]
		return !has
	})
}

// Write gives a message's metadata a value for each of the indexes, in place of any others.
func (list Indexes) Write(md message.Metadata, values []string) {
	maps.DeleteFunc(md, func(key, _ string) bool { return strings.HasPrefix(key, wire.IndexPrefix) })
	for i, index := range list {
		md[wire.IndexPrefix+index.Name] = wire.KeyText(values[i])
	}
}

// IndexValues returns the value of each of a route's indexes in some arguments.
func (r *Route) IndexValues(arguments []byte) (values []string) {
	if guard.Isolate(func() (err error) {
		values, err = r.ReadIndexes(arguments)
		return err
	}) != nil {
		// Arguments that no method will ever get must still be found, to be erased.
		return r.Indexes.InJSON(arguments)
	}
	return values
}

// InJSON returns the value of each index in some arguments, for those who lack the command's Go type.
func (list Indexes) InJSON(arguments []byte) []string {
	values := make([]string, len(list))
	for i, index := range list {
		values[i] = textAt(codec.Embeddable(arguments), index.Pointer)
	}
	return values
}

// textAt returns the string, number or truth value that a JSON pointer leads to, or nothing.
func textAt(value json.RawMessage, pointer string) string {
	for _, step := range strings.Split(pointer, "/")[1:] {
		var members map[string]json.RawMessage
		if json.Unmarshal(value, &members) != nil {
			return ""
		}
		key := strings.NewReplacer("~1", "/", "~0", "~").Replace(step)
		value = members[key]
		for other, member := range members {
			// A Go worker takes a key in any case, and a field of a protobuf message with its underscores too.
			if value == nil &&
				(strings.EqualFold(other, key) || strings.EqualFold(strings.ReplaceAll(other, "_", ""), key)) {
				value = member
			}
		}
	}
	var text string
	if json.Unmarshal(value, &text) == nil || bytes.ContainsAny(value, "{[") {
		return text
	}
	return string(value)
}

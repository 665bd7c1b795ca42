package wire

import (
	"net/url"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/bounds"
)

const (
	// IndexPrefix and the name of an index have the [KeyText] of the command's value, which is empty if it has none.
	IndexPrefix = "async-index-"
	// Unread is the first entry of a command from another sender, until a worker has written its row.
	Unread = "?"
	// maxEntry is the room that a store has for an entry. Those that marks give are all shorter.
	maxEntry = 768
)

// IndexEntry returns a value of an index as a store has it. text is the value's [KeyText].
func IndexEntry(name, text string) string { return url.QueryEscape(name) + "=" + url.QueryEscape(text) }

// IndexEntries returns those by which a store finds a message, in order. The last may be empty.
func IndexEntries(md message.Metadata) (entries [bounds.MaxIndexes]string) {
	found := make([]string, 0, len(entries))
	for key, text := range md {
		name, isIndex := strings.CutPrefix(key, IndexPrefix)
		if !isIndex || text == "" {
			continue
		}
		if entry := IndexEntry(name, text); len(entry) <= maxEntry {
			found = append(found, entry)
		}
	}
	if len(found) == 0 && md[Command] != "" && md[Sent] == "" {
		found = append(found, Unread)
	}
	slices.Sort(found)
	copy(entries[:], found)
	return entries
}

// HasIndexEntry reports whether a store finds a message by an entry, which is not empty.
func HasIndexEntry(md message.Metadata, entry string) bool {
	if IsCallerEntry(entry) {
		return entry == CallerEntry(md[Caller])
	}
	entries := IndexEntries(md)
	return slices.Contains(entries[:], entry)
}

// IsIndexed reports whether an erasure can find a message: by an index, or by its [Caller].
func IsIndexed(md message.Metadata) bool {
	for key := range md {
		if strings.HasPrefix(key, IndexPrefix) || key == Caller {
			return true
		}
	}
	return false
}

// IndexesIn has a message's values by the names of their indexes, or is nil.
func IndexesIn(md message.Metadata) (values map[string]string) {
	for key, text := range md {
		name, isIndex := strings.CutPrefix(key, IndexPrefix)
		if !isIndex || text == "" {
			continue
		}
		if values == nil {
			values = map[string]string{}
		}
		values[name] = text
	}
	return values
}

// Erased returns all that is left of an erased command's metadata: what a worker needs to tell
// its batch, its workflow and a caller that waits, and to keep its dedupe key.
func Erased(md message.Metadata) message.Metadata {
	left := message.Metadata{}
	Carry(md, left, Command, Sent, Batch, ReplyTo, Store, Deadline, DedupeRecord, DedupeUntil, Answers, HasProgress)
	return left
}

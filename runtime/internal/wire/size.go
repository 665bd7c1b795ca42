package wire

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
)

// A dead letter's metadata, error and stack together must fit in 64 KiB, which is
// NATS's limit and half of RabbitMQ's.
const (
	// MaxSentMetadata bounds a call's metadata, and leaves room for what consumers add.
	MaxSentMetadata = 16 << 10
	// MaxMetadata bounds the metadata of a message that a consumer runs.
	MaxMetadata = 32 << 10
	// MaxID bounds a received message's ID.
	MaxID = 255
	// MaxError bounds the error text in a dead letter or a log line.
	MaxError = 8 << 10
	// MaxLastError bounds the error text that a command carries to its next try.
	MaxLastError = 2 << 10
	maxStack     = 16 << 10

	entryOverhead = 8
)

// Size is the room that md takes on the wire, at most.
func Size(md message.Metadata) int {
	size := 0
	for key, value := range md {
		size += len(key) + len(value) + entryOverhead
	}
	return size
}

// Cut returns s as valid UTF-8 of at most limit bytes.
func Cut(s string, limit int) string {
	const ellipsis = "…"
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len(ellipsis)], "") + ellipsis
}

// shrink makes an oversized message storable, by dropping its largest metadata first.
func shrink(msg *message.Message) {
	if len(msg.UUID) > MaxID {
		msg.UUID = Cut(msg.UUID, MaxID)
	}
	md := msg.Metadata
	excess := Size(md) - MaxMetadata
	if excess <= 0 {
		return
	}
	name := Cut(md[Command], MaxID)
	weight := func(key string) int { return len(key) + len(md[key]) + entryOverhead }
	largestFirst := func(a, b string) int { return cmp.Or(weight(b)-weight(a), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(md), largestFirst) {
		if excess <= -2*MaxID {
			break
		}
		excess -= weight(key)
		delete(md, key)
	}
	md[Command] = name
}

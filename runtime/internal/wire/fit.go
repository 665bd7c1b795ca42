package wire

import (
	"maps"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Headroom is the room for all that consumers add to a command's metadata, with the start of an error.
const Headroom = 640

// SentSize is the [Size] of md without what consumers have added. If that
// leaves [Headroom], each retry and dead letter of the command passes [Fit].
func SentSize(md message.Metadata) int {
	size := Size(md)
	for _, key := range [...]string{
		Attempt, Snoozes, Due, Redeliveries, Redelivered, Replays, HeldSince, UndecryptedSince, Looked, LastError,
		Failures, DeadReason, DeadAt, DeadAttempts, DeadError, DeadStack,
	} {
		if value, ok := md[key]; ok {
			size -= len(key) + len(value) + entryOverhead
		}
	}
	return size
}

// Fit returns md, or a copy whose error texts and stack are cut so that its [Size] is at most room.
// The copy first loses its failed tries. Fit reports false if that is not enough.
// It drops nothing else, since a method may depend on it.
func Fit(md message.Metadata, room int) (message.Metadata, bool) {
	spare := room - Size(md)
	if spare >= 0 {
		return md, true
	}
	if _, has := md[Failures]; has {
		md = maps.Clone(md)
		delete(md, Failures)
		return Fit(md, room)
	}
	texts := slices.DeleteFunc([]string{DeadError, DeadStack, LastError}, func(key string) bool {
		return md[key] == ""
	})
	for _, key := range texts {
		spare += len(md[key])
	}
	if spare < len(texts)*len("…") {
		return md, false
	}
	// They share the room, and a short one leaves the rest of its share to the others.
	slices.SortStableFunc(texts, func(a, b string) int { return len(md[a]) - len(md[b]) })
	md = maps.Clone(md)
	for i, key := range texts {
		md[key] = Cut(md[key], spare/(len(texts)-i))
		spare -= len(md[key])
	}
	return md, true
}

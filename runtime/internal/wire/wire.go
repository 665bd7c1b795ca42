// Package wire defines everything that is stored on a backend: the metadata
// of a command, its dead-letter form, the reply form, the records and the topic names.
// docs/wire-format.md has the part of it that producers in other languages need.
// Later releases may add keys, but a key never changes its meaning.
package wire

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// The formats of a message.
const (
	// Plain is the format of a message whose payload is the JSON of its arguments.
	Plain = 1
	// Encrypted has a ciphertext in place of that JSON. The package encryption has the forms.
	Encrypted = 2
	// Version is the newest format that this release reads.
	Version = Encrypted
)

// Metadata of a command. Only Command is required. Times are RFC 3339, and counts are decimal.
const (
	Command       = "async-command"
	FormatVersion = "async-version"
	// Sent is when the call was made. The command starts neither before Due nor after Deadline.
	Sent     = "async-sent"
	Due      = "async-due"
	Deadline = "async-deadline"
	ReplyTo  = "async-reply-to"
	// Attempt is the number of the next try. A message has it once a consumer has put it back.
	Attempt = "async-attempt"
	// Snoozes counts the tries among those that snoozed, and so spent no attempt.
	Snoozes = "async-snoozes"
	// Redeliveries counts the crashes since its last try ended, and Replays how often it was replayed.
	Redeliveries = "async-redeliveries"
	Replays      = "async-replays"
	// HeldSince is when a worker first could not read it.
	HeldSince = "async-held-since"
	// UndecryptedSince is when a worker first could not decrypt it.
	UndecryptedSince = "async-undecrypted-since"
	// Parent is the ID of the command whose method has sent it.
	Parent = "async-parent"
	// Looked is when a consumer last put back a message that was not due, on a backend with no delay.
	Looked = "async-looked"
	// Store is the ID of the store that a consumer needs, for the outcome or the reply.
	Store = "async-store"
	// Tracked says that the command has a ticket.
	Tracked = "async-tracked"
	// LastError is the text of the last failed try, where there is a store to show it.
	LastError = "async-last-error"
	// Tick is the time that a timer's command was scheduled for, and TickIndex its number within that tick.
	Tick      = "async-tick"
	TickIndex = "async-tick-index"
	TickCount = "async-tick-count"
	// Batch is the ID of the batch that it is a member of, and AfterBatch that of the one whose end has queued it.
	Batch      = "async-batch"
	AfterBatch = "async-after-batch"
	// Scheduled is the name of the schedule whose tick it is.
	Scheduled = "async-schedule"
	// RelayFailures is how often the broker has refused a message of an outbox.
	RelayFailures = "async-relay-failures"
	// DedupeRecord names the record of its dedupe key, and DedupeUntil is when that may expire.
	DedupeRecord = "async-dedupe"
	DedupeUntil  = "async-dedupe-until"
	// Redelivered is set by a subscriber, never stored: an earlier consumer took this message and vanished.
	Redelivered = "async-redelivered"
	// ValuePrefix starts the key of each context value.
	ValuePrefix = "async-ctx-"
)

// Header is the metadata that a consumer acts on.
type Header struct {
	Command   string
	Version   int
	Sent      time.Time
	Due       time.Time
	Deadline  time.Time
	HeldSince time.Time
	Looked    time.Time
	ReplyTo   string
	// Attempt is the number of the next try, less the Snoozes.
	Attempt, Snoozes  int
	Redeliveries      int
	Replays           int
	Store             string
	Tracked           bool
	Tick              time.Time
	TickIndex         int
	TickCount         int
	Batch, AfterBatch string
	Schedule          string
}

// Read parses md. With an error it still returns every field that was readable.
func Read(md message.Metadata) (Header, error) {
	r := reader{md: md}
	h := Header{
		Command:      md[Command],
		Version:      r.count(FormatVersion),
		Sent:         r.time(Sent),
		Due:          r.time(Due),
		Deadline:     r.time(Deadline),
		HeldSince:    r.time(HeldSince),
		Looked:       r.time(Looked),
		Attempt:      max(1, r.count(Attempt)),
		Redeliveries: r.count(Redeliveries),
		Replays:      r.count(Replays),
		Store:        md[Store],
		Tracked:      md[Tracked] != "",
		Tick:         r.time(Tick),
		TickIndex:    r.count(TickIndex),
		TickCount:    r.count(TickCount),
		Batch:        r.name(Batch),
		AfterBatch:   r.name(AfterBatch),
		Schedule:     r.name(Scheduled),
	}
	// A stored message may have more snoozes than tries.
	h.Snoozes = min(r.count(Snoozes), h.Attempt-1)
	h.Attempt -= h.Snoozes
	if to := md[ReplyTo]; isReplyAddress(to) {
		h.ReplyTo = to
	} else if to != "" {
		r.err = errors.New("metadata " + ReplyTo + " is not a reply address")
	}
	if h.Command == "" {
		r.err = errors.New("the message has no " + Command + " metadata")
	}
	return h, r.err
}

// DueTime is the time before which a message must not run, or zero.
func DueTime(md message.Metadata) time.Time { return Time(md, Due) }

// Time reads the time under key, or zero.
func Time(md message.Metadata, key string) time.Time {
	r := reader{md: md}
	return r.time(key)
}

// Count reads the count under key, or zero.
func Count(md message.Metadata, key string) int {
	r := reader{md: md}
	return r.count(key)
}

// IsEncrypted reports whether a message has that format.
func IsEncrypted(md message.Metadata) bool { return Count(md, FormatVersion) == Encrypted }

// IsUsers reports whether a key of the metadata is that of a context value, or a foreign one.
func IsUsers(key string) bool {
	return !strings.HasPrefix(key, "async-") || strings.HasPrefix(key, ValuePrefix)
}

// Inherited returns the part of md that is the caller's and not the bus's: context values, the values of indexes, and
// foreign keys such as a trace's.
func Inherited(md message.Metadata) message.Metadata {
	kept := maps.Clone(md)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return !IsUsers(key) && !strings.HasPrefix(key, IndexPrefix) && key != Caller
	})
	return kept
}

// Carry copies those of some keys that one message's metadata has to another's.
func Carry(from, to message.Metadata, keys ...string) {
	for _, key := range keys {
		if value, ok := from[key]; ok {
			to[key] = value
		}
	}
}

// Values returns the context values of md, by name.
func Values(md message.Metadata) map[string]string {
	values := map[string]string{}
	for key, value := range md {
		if name, ok := strings.CutPrefix(key, ValuePrefix); ok {
			values[name] = value
		}
	}
	return values
}

// Stamp writes the metadata that each new command has.
func Stamp(md message.Metadata, name string, now time.Time) {
	md[Command] = name
	if md[FormatVersion] == "" {
		SetCount(md, FormatVersion, Plain)
	}
	SetTime(md, Sent, now)
}

// Successor returns a copy of a received message, to be put back in its place.
func Successor(msg *message.Message) *message.Message {
	next := msg.Copy()
	SetCount(next.Metadata, Attempt, max(1, Count(msg.Metadata, Attempt)))
	return next
}

// SetTime stores t under key.
func SetTime(md message.Metadata, key string, t time.Time) { md[key] = FormatTime(t) }

// FormatTime returns t as the metadata has it.
func FormatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// SetCount stores n under key.
func SetCount(md message.Metadata, key string, n int) {
	md[key] = strconv.Itoa(n)
}

type reader struct {
	md  message.Metadata
	err error
}

func (r *reader) count(key string) int {
	text := r.md[key]
	if text == "" {
		return 0
	}
	// Thirty bits leave room to add one on every platform.
	n, err := strconv.ParseUint(text, 10, 30)
	if err != nil {
		r.err = fmt.Errorf("metadata %s is not a count", key)
		return 0
	}
	return int(n)
}

func (r *reader) name(key string) string {
	if len(r.md[key]) > MaxID {
		r.err = fmt.Errorf("metadata %s has more than %d bytes", key, MaxID)
		return ""
	}
	return r.md[key]
}

func (r *reader) time(key string) time.Time {
	text := r.md[key]
	if text == "" {
		return time.Time{}
	}
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		r.err = fmt.Errorf("metadata %s is not an RFC 3339 time", key)
	}
	return t
}

package wire

import (
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Metadata of a command under flow control.
const (
	// Priority is the name of the [Level] that its call has asked for.
	Priority = "async-priority"
	// KeyPrefix and a kind of key name the [KeyText] of that key.
	KeyPrefix = "async-key-"
	// Holds marks a dead letter that stops its sequence.
	Holds = "async-holds"
)

// Level is a priority. The lower goes first.
type Level int

// The levels, and their number.
const (
	High Level = iota
	Normal
	Low
	Levels
)

func (l Level) String() string { return levelNames()[l] }

func levelNames() []string { return []string{"high", "normal", "low"} }

// LevelIn returns the level that a call has asked for, or else the mark's.
func LevelIn(md message.Metadata, marked Level) Level {
	if at := slices.Index(levelNames(), md[Priority]); at >= 0 {
		return Level(at)
	}
	return marked
}

// The kinds of key.
const (
	Order  = "order"
	Limit  = "limit"
	Rate   = "rate"
	Unique = "unique"
)

const digestLength = 22

// ShortDigest identifies a list of texts.
func ShortDigest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		n := len(part)
		hash.Write(append([]byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)}, part...))
	}
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil))[:digestLength]
}

// FlowKey returns a key as a store has it. digest is the [ShortDigest] of its scope and its text.
func FlowKey(kind, service, digest string) string { return kind + "/" + ShortDigest(service, digest) }

// KindOf returns the kind of a key, or of a line.
func KindOf(key string) string {
	kind, _, _ := strings.Cut(key, "/")
	return kind
}

// HoldersOf names the line of the commands that run within a limit. Its waiters' line has the name of the key itself.
func HoldersOf(limit string) string { return "running" + strings.TrimPrefix(limit, Limit) }

// maxKeyText is the longest key that the metadata has in full.
const maxKeyText = 200

// KeyText returns a key as the metadata has it.
func KeyText(key string) string {
	if len(key) <= maxKeyText {
		return key
	}
	return "sha256:" + Digest([]byte(key))
}

// HasKey reports whether one of a command's keys has a [KeyText].
func HasKey(md message.Metadata, text string) bool {
	return slices.Contains(slices.Collect(maps.Values(KeysIn(md))), text)
}

// KeyKinds lists the kinds of key.
func KeyKinds() []string { return []string{Order, Limit, Rate, Unique, Signal} }

// KeysIn has a command's keys by the options of its mark, or is nil.
func KeysIn(md message.Metadata) (keys map[string]string) {
	for _, kind := range KeyKinds() {
		if key, ok := md[KeyPrefix+kind]; ok {
			if keys == nil {
				keys = map[string]string{}
			}
			keys[kind] = key
		}
	}
	return keys
}

// Gather is the kind of the key that the calls share which may run together. It has no text in the metadata.
const Gather = "gather"

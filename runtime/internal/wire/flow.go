package wire

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Metadata of a command under flow control.
const (
	// Flow has its [Gates]. Only a message that has it waits in its queue's flow topics.
	Flow = "async-flow"
	// Priority is the name of the [Level] that its call has asked for.
	Priority = "async-priority"
	// KeyPrefix and the kind of a gate name the [KeyText] of that key.
	KeyPrefix = "async-key-"
	// Debounce is the wait that its sender has added, until a worker has put its own in that place.
	Debounce = "async-debounce"
	// Nested marks a call that only its caller may run. It is [Waiting] or [Offered].
	Nested = "async-nested"
	// Row is the number of its row. A delivery has it, and so the message that tells of its end.
	Row = "async-row"
	// Holds marks a dead letter that stops its sequence, and Superseded a command that a newer twin has cancelled.
	Holds      = "async-holds"
	Superseded = "async-superseded"
)

// The values of [Nested].
const (
	Waiting = "waiting"
	Offered = "offered"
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

// Gate names what commands share: a sequence, a limit or a rate for one key, or being twins.
// It is a kind, a slash and a digest.
type Gate string

// The kinds of gate.
const (
	Order  = "order"
	Limit  = "limit"
	Rate   = "rate"
	Unique = "unique"
	// Both is the gate of the commands that have the same limit and the same rate. No message names it.
	Both = "both"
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

// NewGate returns the gate of a kind that parts identify.
func NewGate(kind string, parts ...string) Gate { return Gate(kind + "/" + ShortDigest(parts...)) }

// ParseGate reports whether text is a gate. Only such a text may be part of a topic or a key.
func ParseGate(text string) (Gate, bool) {
	kind, digest, _ := strings.Cut(text, "/")
	return Gate(text), len(digest) == digestLength && isPlain(digest) && !strings.Contains(digest, "/") &&
		slices.Contains([]string{Order, Limit, Rate, Unique, Both}, kind)
}

// Kind returns the gate's.
func (g Gate) Kind() string {
	kind, _, _ := strings.Cut(string(g), "/")
	return kind
}

// Gates are those that a command passes. One that it lacks is empty.
type Gates struct {
	// Mark identifies the scopes and keys of the mark by which they were made.
	Mark                             string
	Order, Unique, Both, Limit, Rate Gate
}

// All lists them.
func (g Gates) All() []Gate {
	return slices.DeleteFunc([]Gate{g.Order, g.Unique, g.Both, g.Limit, g.Rate}, func(g Gate) bool { return g == "" })
}

func (g Gates) String() string {
	text := g.Mark
	for _, gate := range g.All() {
		if gate != g.Both {
			text += " " + string(gate)
		}
	}
	return text
}

// GatesIn reads those of a message, and leaves out what it cannot read.
func GatesIn(md message.Metadata) (g Gates) {
	var rest string
	g.Mark, rest, _ = strings.Cut(md[Flow], " ")
	for text := range strings.SplitSeq(rest, " ") {
		switch gate, ok := ParseGate(text); {
		case !ok:
		case gate.Kind() == Order:
			g.Order = gate
		case gate.Kind() == Unique:
			g.Unique = gate
		case gate.Kind() == Limit:
			g.Limit = gate
		case gate.Kind() == Rate:
			g.Rate = gate
		case gate.Kind() == Both:
			g.Both = gate
		}
	}
	if g.Limit != "" && g.Rate != "" {
		g.Both = NewGate(Both, string(g.Limit), string(g.Rate))
	}
	return g
}

// maxKeyText is the longest key that the metadata has in full.
const maxKeyText = 200

// KeyText returns a key as the metadata has it.
func KeyText(key string) string {
	if len(key) <= maxKeyText {
		return key
	}
	return "sha256:" + Digest([]byte(key))
}

// Wake returns the message that has a worker look at the gates of a command, whose row has changed or gone.
func Wake(of message.Metadata) *message.Message {
	msg := message.NewMessage("", nil)
	msg.Metadata[Flow], msg.Metadata[Row] = of[Flow], of[Row]
	return msg
}

// GatePrefix starts the key of each [GateState] of a service. Its gate follows.
func GatePrefix(queue string) string { return key(queue, "flow", "") }

// GateState is the record of a gate.
// It exists only while a command holds the gate or waits for it, or its rate is not yet at rest.
// Its times are microseconds since 1970, by the store's clock.
type GateState struct {
	Holders []Holder `json:"holders,omitempty"`
	// Lines has those in which commands may be waiting, and Passed how often in a row each level was passed over.
	Lines  []Line      `json:"lines,omitempty"`
	Passed [Levels]int `json:"passed,omitzero"`
	// WakeAt is the due time of the last [Wake] that was stored for it.
	WakeAt int64 `json:"wake_at,omitempty"`
	// Limit is a limit's number, for workers that do not have the command.
	Limit int `json:"limit,omitempty"`
	// Spent is the time at which a rate has its whole burst again, if one start takes Interval.
	Spent    int64   `json:"spent,omitempty"`
	Interval float64 `json:"interval,omitempty"`
	// Newest is the row of the twin that supersedes the others, and First when the first of those that wait was sent.
	Newest int64 `json:"newest,omitempty"`
	First  int64 `json:"first,omitempty"`
}

// Holder is a command that a gate has let through.
type Holder struct {
	Row int64 `json:"row"`
	Line
	// Running says that it has started, where that matters: to a limit and to twins.
	// Until then, Since is the time from which it could have had one.
	Running bool  `json:"running,omitempty"`
	Since   int64 `json:"since,omitempty"`
}

// Line is the commands of one queue and level that wait for a gate.
type Line struct {
	// Queue is the queue's topic. It is empty in a Holder whose gate has no use for it.
	Queue string `json:"queue,omitempty"`
	Level Level  `json:"level,omitempty"`
}

// KeysIn has a command's keys by the options of its mark, or is nil.
func KeysIn(md message.Metadata) (keys map[string]string) {
	for _, kind := range []string{Order, Limit, Rate, Unique} {
		if key, ok := md[KeyPrefix+kind]; ok {
			if keys == nil {
				keys = map[string]string{}
			}
			keys[kind] = key
		}
	}
	return keys
}

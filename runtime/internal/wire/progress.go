package wire

import "encoding/json"

// Metadata of a command that has set its progress.
const (
	// HasProgress says that a try has done so.
	HasProgress = "async-has-progress"
	// LastProgress has the [Progress] of a command in the history.
	LastProgress = "async-progress"
)

// ProgressKey names the [Progress] of a command that has not ended.
func ProgressKey(queue, id string) string { return key(queue, "progress", Cut(id, MaxID)) }

// Progress is what a method has last said of itself.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
	// Cursor is the cursor in base 64, unless Encrypted has that as it has a [Reply].
	Cursor    json.RawMessage `json:"cursor,omitempty"`
	Encrypted string          `json:"encrypted,omitempty"`
	// Of is the [PayloadDigest] of its command, since another sender may give one ID to several.
	Of string `json:"of"`
}

// PayloadDigest tells apart the commands that have one ID.
func PayloadDigest(payload []byte) string { return Digest(payload)[:8] }

// ProgressIn returns the progress in a record's value, if that is of the command which has a payload, or else nil.
func ProgressIn(value, payload []byte) *Progress {
	p := new(Progress)
	if len(value) == 0 || json.Unmarshal(value, p) != nil || p.Of != PayloadDigest(payload) {
		return nil
	}
	return p
}

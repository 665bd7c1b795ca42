package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"math"
	"net/url"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
)

// key escapes its parts, since a foreign message's ID may be any bytes.
func key(queue, kind, name string) string {
	return url.PathEscape(queue) + "/" + kind + "/" + url.PathEscape(name)
}

// OutcomeKey names a tracked command's [Outcome].
func OutcomeKey(queue, id string) string { return key(queue, "outcome", id) }

// DoneKey names the record which says that a tx command is done. Its value is
// empty, or the [Outcome] if anyone may ask for that.
func DoneKey(queue, id string) string { return key(queue, "done", id) }

// DeletedKey names the empty record which says that a command was cancelled or its dead letter deleted, so that
// any dedupe key of its is free.
func DeletedKey(queue, id string) string { return key(queue, "deleted", id) }

// DedupeKey names a [Dedupe]. It has a digest of the user's key, which may be long or secret.
func DedupeKey(queue, command, userKey string) string {
	return key(queue, "dedupe", command) + "/" + Digest([]byte(userKey))
}

// Marshal encodes one of this package's forms. Each raw part of them came from an encoder, so it cannot fail.
func Marshal[T Reply | Outcome | Dedupe | Worker | Control | Timer | Progress | GateState | BatchState | Schedule |
	Lease | Activity](form *T) []byte {
	data, _ := codec.JSON{}.Marshal(form)
	return data
}

// Digest identifies data.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Dedupe is the first call that used a key.
type Dedupe struct {
	ID string `json:"id"`
	// Arguments is the digest of the payload.
	Arguments string `json:"arguments"`
	// Tracked says that it has an [Outcome], and Waits that its caller waited.
	Tracked bool `json:"tracked,omitempty"`
	Waits   bool `json:"waits,omitempty"`
}

// The states of an [Outcome].
const (
	Queued         = "queued"
	Running        = "running"
	Retrying       = "retrying"
	Succeeded      = "succeeded"
	Rejected       = "rejected"
	Dead           = "dead"
	CancelledState = "cancelled"
)

// OutcomeSuffix follows a command's name in the name of its callback. No mark can give such a name.
const OutcomeSuffix = "#outcome"

// Outcome is how far a command has come. It is the value of its record, and the payload of its callback.
type Outcome struct {
	ID        string          `json:"id"`
	Command   string          `json:"command"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	State     string          `json:"state"`
	// Attempts counts the tries that have started since the last replay, less those that Snoozes counts.
	Attempts int       `json:"attempts,omitempty"`
	Snoozes  int       `json:"snoozes,omitempty"`
	Sent     time.Time `json:"sent,omitzero"`
	Due      time.Time `json:"due,omitzero"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	// Dropped says that a dead command was never tried, since its caller's deadline had passed.
	Dropped bool `json:"dropped,omitempty"`
	// InRow says that the store has the command's message too, for as long as it is unfinished.
	InRow bool `json:"in_row,omitempty"`
	// Unsettled says that the command is cancelled, and that a worker has yet to settle that.
	// With the state Running, it may still come to a result.
	Unsettled bool `json:"unsettled,omitempty"`
	Reply
}

// Final reports whether only a replay can change the state.
func (o *Outcome) Final() bool { return IsFinal(o.State) }

// IsFinal reports whether only a replay can change a state.
func IsFinal(state string) bool {
	return state == Succeeded || state == Rejected || state == Dead || state == CancelledState
}

// UnmarshalJSON also reads a cancelled outcome that was stored with the state Dead.
func (o *Outcome) UnmarshalJSON(data []byte) error {
	type plain Outcome
	err := json.Unmarshal(data, (*plain)(o))
	if o.State == Dead && o.Error != nil && o.Error.Cancelled {
		o.State = CancelledState
	}
	return err
}

// Rank is the version of the outcome's record. It grows with each step of a
// command's life, so a copy of the message that lags behind cannot turn the record back.
// Of two copies that ran at once, one that came to a result outranks one that died.
// An end that is Unsettled ranks as a death, so it keeps a worker from writing anything but a result or its settlement.
func (o *Outcome) Rank(replays int) int64 {
	step := int64(1)
	switch tries := int64(o.Attempts + o.Snoozes); {
	case o.Unsettled || o.State == Dead:
		step = math.MaxUint32 - 1
	case o.State == Running:
		step = 2 * tries
	case o.State == Retrying:
		step = 2*tries + 1
	case o.Final():
		step = math.MaxUint32
	}
	return int64(replays)<<32 | step
}

// ReplaysIn returns the count of replays that a rank has.
func ReplaysIn(rank int64) int { return int(rank >> 32) }

package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
)

// key escapes its parts, since a foreign message's ID may be any bytes.
func key(queue, kind, name string) string {
	return url.PathEscape(queue) + "/" + kind + "/" + url.PathEscape(name)
}

// DoneKey names the record which says that a tx command is done. Its value is
// empty, or the [Outcome] if anyone may ask for that.
func DoneKey(queue, id string) string { return key(queue, "done", id) }

// DedupeKey names a [Dedupe]. It has a digest of the user's key, which may be long or secret.
func DedupeKey(queue, command, userKey string) string {
	return key(queue, "dedupe", command) + "/" + Digest([]byte(userKey))
}

// IsDedupeKey reports whether a text, which any sender may have chosen, can be a [DedupeKey].
func IsDedupeKey(key string) bool {
	return strings.Contains(key, "/dedupe/") && len(key) <= 2000 && isPlain(key)
}

// Marshal encodes one of this package's forms. Each raw part of them came from an encoder, so it cannot fail.
func Marshal[T Reply | Failure | FailedTries | Outcome | Dedupe | DigestKey | Worker | Control | BatchState |
	Schedule | Lease | Activity | Step | Answer | Progress](form *T) []byte {
	data, _ := codec.JSON{}.Marshal(form)
	return data
}

// Digest identifies data.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// DigestKeyKey names a service's [DigestKey].
func DigestKeyKey(queue string) string { return key(queue, "cipher", "digest-key") }

// DigestKey is the random key with which a service that has a cipher makes digests of arguments.
type DigestKey struct {
	// Wrapped has its latest encryptions, the newest first. Each process adds one, so a rotation of keys reaches it.
	Wrapped [][]byte `json:"wrapped"`
}

// Dedupe is the first call that used a key.
type Dedupe struct {
	ID string `json:"id"`
	// Arguments is the digest of the payload.
	Arguments string `json:"arguments"`
	// Tracked says that it has an [Outcome], and Waits that its caller waited.
	Tracked bool `json:"tracked,omitempty"`
	Waits   bool `json:"waits,omitempty"`
	// Until is set where the record outlasts its retention for as long as the command has a row.
	Until time.Time `json:"until,omitzero"`
}

// The states of an [Outcome].
const (
	Queued         = "queued"
	Running        = "running"
	Retrying       = "retrying"
	Waiting        = "waiting"
	Succeeded      = "succeeded"
	Rejected       = "rejected"
	Dead           = "dead"
	CancelledState = "cancelled"
	Expired        = "expired"
)

// OutcomeSuffix follows a command's name in the name of its callback. No mark can give such a name.
const OutcomeSuffix = "#outcome"

// IsCallback reports whether a name is that of a callback.
func IsCallback(command string) bool { return strings.HasSuffix(command, OutcomeSuffix) }

// Outcome is how far a command has come. It is what a ticket shows, and the payload of its callback.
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
	// Untold says, in a done mark, that the callback is queued only when the command's row is settled.
	Untold bool `json:"untold,omitempty"`
	// Progress is the latest that its method has set, or nil.
	Progress *Progress `json:"progress,omitempty"`
	Reply
}

// Final reports whether only a replay can change the state.
func (o *Outcome) Final() bool { return IsFinal(o.State) }

// IsFinal reports whether only a replay can change a state.
func IsFinal(state string) bool {
	return state == Succeeded || state == Rejected || state == Dead || state == CancelledState || state == Expired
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

// FormKey names the empty record which says that a form of the admin page has been sent.
func FormKey(queue, form string) string { return key(queue, "form", ShortDigest(form)) }

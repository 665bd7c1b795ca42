package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"
)

// Copy marks a message that a worker has put back because another delivery of the same try was running.
const Copy = "async-copy"

// LeaseKey names the [Lease] of one try. It is the same for each delivery of a message, and for the message
// once it has been put back without a run. A retry, a snooze, a counted crash and a replay each have another.
func LeaseKey(queue, topic, id string, h *Header, payload []byte) string {
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %q %q %d %d %d %d\n%s",
		topic, id, h.Command, h.Sent.UnixNano(), h.Replays, h.Attempt+h.Snoozes, h.Redeliveries, payload)
	return key(queue, "lease", hex.EncodeToString(digest.Sum(nil)[:16]))
}

// Lease is the record of a try whose message a Watermill pair has delivered.
// It is empty once the message has been given back.
type Lease struct {
	// Until is set while a worker has it.
	Until time.Time `json:"until,omitzero"`
	// Ended says that what came of the try is stored, and Failed that it may lead to a dead letter.
	Ended  bool `json:"ended,omitempty"`
	Failed bool `json:"failed,omitempty"`
}

package wire

import (
	"strconv"
	"time"
)

// BatchKey names a [BatchState]. With no ID it is the prefix of all.
func BatchKey(queue, id string) string { return key(queue, "batch", id) }

// OpenBatchKey names the empty record that a batch has until it finishes. With no ID it is the prefix of all.
func OpenBatchKey(queue, id string) string { return key(queue, "open-batch", id) }

// TallyName names the tally of the ends of a batch's members.
func TallyName(queue, id string) string { return key(queue, "tally", id) }

// PackKey names a record with some of a batch's members, while they are staged.
// Only the process that wrote it reads it.
func PackKey(queue, id string, n int) string { return key(queue, "pack", id) + "/" + strconv.Itoa(n) }

// Replayed counts, in a batch's tally, the dead members that have begun again.
// Its other counts are named for the final states.
const Replayed = "replayed"

// BatchState is the record of a batch. It commits together with the members.
type BatchState struct {
	Total   int       `json:"total"`
	Created time.Time `json:"created"`
	// Then is kept until it is queued, in the commit that sets Finished. Follower is its ID from then on.
	Then     *Template `json:"then,omitempty"`
	Finished time.Time `json:"finished,omitzero"`
	Follower string    `json:"follower,omitempty"`
	// Lost counts the members whose rows have gone with no end in the tally.
	Lost int `json:"lost,omitempty"`
}

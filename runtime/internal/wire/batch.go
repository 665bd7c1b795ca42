package wire

import (
	"strconv"
	"time"
)

// BatchKey names a [BatchState], and the tally of its members' ends.
func BatchKey(queue, id string) string { return key(queue, "batch", id) }

// PackKey names a record with some of a batch's members, while they are staged.
// Only the process that wrote it reads it.
func PackKey(queue, id string, n int) string { return key(queue, "pack", id) + "/" + strconv.Itoa(n) }

// Replayed counts, in a batch's tally, the dead members that have begun again.
// Its other counts are named for the final states.
const Replayed = "replayed"

// BatchState is the record of a batch. It commits together with the members.
type BatchState struct {
	Total int `json:"total"`
	// Queues has those of the members, by [MainQueue] or their names, and Witness is the ID of the last member.
	Queues  []string  `json:"queues,omitempty"`
	Witness string    `json:"witness,omitempty"`
	Created time.Time `json:"created"`
	// Then is kept until it is queued, in the commit that sets Finished. The record lasts until Expires from then on.
	Then     *Template `json:"then,omitempty"`
	Finished time.Time `json:"finished,omitzero"`
	Expires  time.Time `json:"expires,omitzero"`
	// Lost counts the members whose rows have gone with no end in the tally.
	Lost int `json:"lost,omitempty"`
}

package wire

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Failures has a command's [FailedTries] as JSON.
const Failures = "async-failures"

const (
	// maxFailures is how many failed tries a command remembers: half of them its first, and half its latest.
	maxFailures = 20
	// failuresRoom bounds their JSON. With all else that consumers add, a call's metadata stays under [MaxMetadata].
	failuresRoom = 10 << 10
	// shortestError is the least that is worth keeping of an error.
	shortestError = 32
)

// FailedTry has the fields of async.Failure.
type FailedTry struct {
	At      time.Time `json:"at"`
	Attempt int       `json:"attempt"`
	Error   string    `json:"error"`
	Worker  string    `json:"worker"`
}

// FailedTries are in the order of their times.
type FailedTries []FailedTry

// FailuresIn returns those of a message. What another sender has put there may be unreadable, and is left out.
func FailuresIn(md message.Metadata) (tries FailedTries) {
	if md[Failures] == "" || json.Unmarshal([]byte(md[Failures]), &tries) != nil {
		return nil
	}
	return tries
}

// AddFailure adds a try to the metadata. It cuts the longest errors as far as it must to make room.
func AddFailure(md message.Metadata, try FailedTry) {
	tries := append(FailuresIn(md), try)
	if excess := len(tries) - maxFailures; excess > 0 {
		tries = slices.Delete(tries, maxFailures/2, maxFailures/2+excess)
	}
	delete(md, Failures)
	// A dead letter's error and stack have room of their own.
	used := Size(md) - len(md[DeadError]) - len(md[DeadStack])
	room := min(failuresRoom, MaxMetadata-2*MaxLastError-used)
	for longest := MaxLastError; longest >= shortestError; longest = longest * 3 / 4 {
		for i := range tries {
			tries[i].Error = Cut(tries[i].Error, longest)
		}
		if data := Marshal(&tries); len(data) <= room {
			md[Failures] = string(data)
			return
		}
	}
}

package wire

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Metadata of a workflow.
const (
	// Steps is the number of steps that it had at its last settlement. A workflow has this key from its send on.
	Steps = "async-steps"
	// Cancelling says that a worker has taken note of its cancellation, so that it runs on to compensate.
	Cancelling = "async-cancelling"
	// Accepts says that it was replayed after it had diverged.
	Accepts = "async-accepts"
	// WaitsFor completes the sentence "It waits for".
	WaitsFor = "async-waits-for"
)

// Metadata of a command that a workflow has sent.
const (
	// Answers names the step that gets the command's outcome. The package workflow has its form.
	Answers = "async-answers"
	// Awaited says that the workflow has called it, so that a failure goes there in place of a dead letter.
	Awaited = "async-awaited"
	// Turns has the keys of the sequences that are held by the workflows which wait for it, with spaces between them.
	Turns = "async-turns"
	// Caller is the workflow's ID, if an erasure can reach that workflow.
	Caller = "async-caller"
)

// Arrived is the time from which a signal could be taken. A worker sets it, since it may then change the due time.
const Arrived = "async-arrived"

// IsDelayedSignal reports whether a signal has yet to fall due.
func IsDelayedSignal(md message.Metadata, now time.Time) bool {
	return md[Arrived] == "" && DueTime(md).After(now)
}

// callerPrefix starts no entry of an index, since those are escaped.
const callerPrefix = "@"

// CallerEntry is the entry by which a store finds the commands that have a [Caller].
func CallerEntry(id string) string {
	if id == "" {
		return ""
	}
	return callerPrefix + url.QueryEscape(Cut(id, MaxID))
}

// IsCallerEntry tells a [CallerEntry] from an [IndexEntry].
func IsCallerEntry(entry string) bool { return strings.HasPrefix(entry, callerPrefix) }

// ErasingPrefix starts the key of each list of the workflows that are being erased for an entry.
func ErasingPrefix(queue, entry string) string {
	return key(queue, "erasing", ShortDigest(entry)) + "/"
}

// Signal is the kind of a signal's key, in its metadata and as its wait key.
const Signal = "signal"

// TimeKey is the wait key of a workflow that only its due time wakes.
const TimeKey = "time"

// SignalKey is the wait key of the signals that have a digest.
func SignalKey(digest string) string { return Signal + "/" + digest }

// AwaitKey is the wait key of the workflows that wait for such a signal.
func AwaitKey(digest string) string { return "await/" + digest }

// CallKey is the wait key of a workflow that waits for the answer to one of its steps.
func CallKey(step int) string { return "call/" + strconv.Itoa(step) }

// IsSignalKey reports a [SignalKey].
func IsSignalKey(key string) bool { return KindOf(key) == Signal }

// IsCallKey reports a [CallKey].
func IsCallKey(key string) bool { return KindOf(key) == "call" }

// The kinds of [Step].
const (
	StepFunc   = "step"
	StepSend   = "send"
	StepSubmit = "submit"
	StepCall   = "call"
	StepAll    = "sendall"
	StepBatch  = "batch"
	// StepTicket waits for a command that the workflow has not submitted itself.
	StepTicket = "ticket"
	StepSleep  = "sleep"
	StepAwait  = "await"
	// StepCancel is the cancellation of the workflow.
	StepCancel = "cancel"
)

// Step is the head of the entry that records what a workflow has asked for. The entry's body is a [Reply], whose Result
// has the arguments of a command or the key of a signal. That of a [StepFunc], or of a [StepBatch] whose function has
// failed, has the function's outcome.
type Step struct {
	Kind string `json:"kind"`
	// Names has its name and any earlier ones, and Nth is how many steps of that name came before it.
	// A [StepCancel] has those of the step that it has met, whose kind is in Met.
	Names []string `json:"names"`
	Nth   int      `json:"nth,omitempty"`
	Met   string   `json:"met,omitempty"`
	// Commands has the names of a command whose step has another, or those of the many commands of one step.
	Commands []string `json:"commands,omitempty"`
	// ID is a tracking number, or the ID of a batch.
	ID      string    `json:"id,omitempty"`
	Started time.Time `json:"started"`
	// Until is the end of a sleep, or the deadline for a signal.
	Until time.Time `json:"until,omitzero"`
	// Order is the key of its command's sequence.
	Order string `json:"order,omitempty"`
	// Polled says that its command does not answer it, so that the workflow has to read the ticket.
	Polled bool `json:"polled,omitempty"`
	// Added says that it was recorded before the workflow had come to the last of its earlier steps that has an effect.
	Added bool `json:"added,omitempty"`
	// Follows has the numbers of the failed calls of which the workflow was told since its last such step.
	Follows []int `json:"follows,omitempty"`
	// Answer is set for a step that was over when it was recorded.
	Answer *Answer `json:"answer,omitempty"`
}

// Answer is the head of the entry that records how a step has ended. The entry's body is a [Reply].
type Answer struct {
	// State is final, or empty while a failed call is made again. Polled is then as in a [Step].
	State  string    `json:"state,omitempty"`
	Polled bool      `json:"polled,omitempty"`
	Ended  time.Time `json:"ended,omitzero"`
	// ID is the tracking number of a signal.
	ID string `json:"id,omitempty"`
	// Replays is the count that the workflow had when it made the call.
	Replays int `json:"replays,omitempty"`
	// Refusal is why the store has not taken the command: for its size if TooLarge, and otherwise for its dedupe key.
	Refusal  string `json:"refusal,omitempty"`
	TooLarge bool   `json:"too_large,omitempty"`
	// Permanent says that a function's error had that mark. Such an error may be TooLarge too.
	Permanent bool `json:"permanent,omitempty"`
	// Erased says that the command was erased before it ended.
	Erased bool `json:"erased,omitempty"`
}

package wire

import "encoding/json"

// Reply is the payload of the answer to a call that waits. The message's ID is the call's.
type Reply struct {
	Result json.RawMessage `json:"result,omitempty"`
	Error  *Failure        `json:"error,omitempty"`
	// Encrypted, if it is set, has the Result and the error's Known in their place.
	Encrypted string `json:"encrypted,omitempty"`
}

// Failure is an error that a method returned.
type Failure struct {
	Text string `json:"text"`
	// Known has each error of the command's errors= list that matched: null
	// for a sentinel, and the value for a type.
	Known map[string]json.RawMessage `json:"known,omitempty"`
	// Cancelled says that the command was cancelled.
	Cancelled bool `json:"cancelled,omitempty"`
	// Expired says that it was given up, since its time had passed.
	Expired bool `json:"expired,omitempty"`
	// Dropped says that it was never tried, since its caller's deadline had passed.
	Dropped bool `json:"dropped,omitempty"`
}

// Cancellation is the failure of a cancelled command.
func Cancellation() *Failure { return &Failure{Text: "the command was cancelled", Cancelled: true} }

// Unreturnable is the reply of a command that has run, and whose result cannot travel.
func Unreturnable(command, why string) Reply {
	return Reply{Error: &Failure{Text: "async: " + command + " ran, but its result cannot be returned: " + why}}
}

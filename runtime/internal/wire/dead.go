package wire

import (
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Metadata that a dead letter has besides the command's own.
const (
	DeadReason   = "async-dead-reason"
	DeadAt       = "async-dead-at"
	DeadAttempts = "async-dead-attempts"
	DeadError    = "async-dead-error"
	DeadStack    = "async-dead-stack"
)

// The reasons for a dead letter, as async.DeadReason describes them.
const (
	Exhausted = "exhausted"
	Permanent = "permanent"
	Unknown   = "unknown"
	Malformed = "malformed"
	Crashed   = "crashed"
	Refused   = "refused"
	Diverged  = "diverged"
)

// Death says why a command was given up.
type Death struct {
	Reason   string
	At       time.Time
	Attempts int
	Error    string
	Stack    string
}

// DeadLetter returns the dead letter of msg, with the same ID and payload.
func DeadLetter(msg *message.Message, d Death) *message.Message {
	dead := msg.Copy()
	shrink(dead)
	md := dead.Metadata
	delete(md, Due)
	delete(md, LastError)
	md[DeadReason] = d.Reason
	SetTime(md, DeadAt, d.At)
	SetCount(md, DeadAttempts, d.Attempts)
	md[DeadError] = Cut(d.Error, MaxError)
	if d.Stack != "" {
		md[DeadStack] = Cut(d.Stack, maxStack)
	}
	return dead
}

// ReadDeath is the inverse of DeadLetter. It gives zero for a message that a broker dead-lettered itself.
func ReadDeath(md message.Metadata) Death {
	r := reader{md: md}
	return Death{
		Reason:   md[DeadReason],
		At:       r.time(DeadAt),
		Attempts: r.count(DeadAttempts),
		Error:    md[DeadError],
		Stack:    md[DeadStack],
	}
}

// ErrorWithoutArguments leaves out the decoder's own words, in brackets, which may quote an argument.
func (d Death) ErrorWithoutArguments() string {
	if d.Reason != Unknown && d.Reason != Malformed {
		return d.Error
	}
	text, _, _ := strings.Cut(d.Error, " (")
	return text
}

// ShownDeath is [ReadDeath], with a reason for a message that a broker dead-lettered itself.
func ShownDeath(md message.Metadata) Death {
	death := ReadDeath(md)
	if death.Reason == "" {
		death.Reason, death.Error = Crashed, "the broker gave up delivering it"
	}
	return death
}

// Replay returns the command of a dead letter, with its attempts cleared and its replay counted.
func Replay(dead *message.Message) *message.Message {
	msg := dead.Copy()
	md := msg.Metadata
	if md[DeadReason] == Diverged {
		md[Accepts] = "true"
	}
	for _, key := range []string{
		DeadReason, DeadAt, DeadAttempts, DeadError, DeadStack,
		Due, Deadline, ReplyTo, Snoozes, Redeliveries, Redelivered, HeldSince, UndecryptedSince, Looked, LastError,
		Holds, KeyPrefix + Unique, Answers, Awaited, Arrived,
	} {
		delete(md, key)
	}
	SetCount(md, Replays, Count(md, Replays)+1)
	SetCount(md, Attempt, 1)
	return msg
}

package wire

import (
	"cmp"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Metadata of a command that expires.
const (
	// ExpiresAfter is the milliseconds from its falling due until then.
	ExpiresAfter = "async-expires-after"
	// ExpiresAt is that time itself. A worker sets it, since a retry changes the due time.
	ExpiresAt = "async-expires-at"
)

// SetExpiresAfter rounds d up.
func SetExpiresAfter(md message.Metadata, d time.Duration) {
	md[ExpiresAfter] = strconv.FormatInt((d + time.Millisecond - 1).Milliseconds(), 10)
}

// ExpiryOf returns the time from which a command must not start. That is zero if it has none, if that counts from a
// time that its metadata lacks, or if it is a workflow that has a step.
func ExpiryOf(md message.Metadata) time.Time {
	switch {
	case md[ExpiresAfter] == "" && md[ExpiresAt] == "" || Count(md, Steps) > 0:
		return time.Time{}
	case md[ExpiresAt] != "":
		return Time(md, ExpiresAt)
	}
	return ExpiryFrom(md, cmp.Or(DueTime(md), Time(md, Sent)))
}

// ExpiryFrom adds [ExpiresAfter] to the time at which a command has fallen due. It is zero if either is missing.
func ExpiryFrom(md message.Metadata, due time.Time) time.Time {
	after, err := time.ParseDuration(md[ExpiresAfter] + "ms")
	if err != nil || after <= 0 || due.IsZero() {
		return time.Time{}
	}
	return due.Add(after)
}

// Expiry returns the error of a command that has expired.
func Expiry() *Failure { return &Failure{Text: "the command has expired", Expired: true} }

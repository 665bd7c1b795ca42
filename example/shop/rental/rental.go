// Package rental has a command of protobuf messages, for the Example of asyncproto.
package rental

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

//go:generate go tool asyncgen

// Desk lends things for an hour.
type Desk struct{}

// Extend returns the length of a loan that is extended once.
//
//async:command
func (Desk) Extend(_ context.Context, by *durationpb.Duration) (*durationpb.Duration, error) {
	return durationpb.New(time.Hour + by.AsDuration()), nil
}

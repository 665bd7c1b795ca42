package svc

import (
	"context"
	"fmt"
	"io"
)

type Orders interface {
	//async:command
	Place(ctx context.Context, id string) error

	// Find stays a plain call; it has no //async:command mark.
	// async:command is for writes.
	//
	//	//async:command attempts=3
	Find(ctx context.Context, id string) (string, error)
	Watch(events chan (<-chan int), done func(...any) bool, w interface{ io.Writer }) (out chan<- complex128)
	Last() OrdersPlaceCommand
	bus() int
	fmt.Stringer
}

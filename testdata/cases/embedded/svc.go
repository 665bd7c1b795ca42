package svc

import (
	"context"

	"app/embedded/base"
)

type User struct{ Name string }

// unmarked comes first, with another name for the parameter.
type unmarked interface {
	Post(ctx context.Context, other string) error
}

type Closer interface {
	//async:command
	Shut(ctx context.Context, reason string) error
}

type Left interface{ Closer }

type Office interface {
	unmarked
	base.Sender
	base.Repo[User]
	Left
	Closer
}

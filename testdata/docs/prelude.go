// Package shop declares what the Go in the docs takes as given, after a page's first example.
package shop

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/async"
)

var (
	ctx     context.Context
	err     error
	bus     *async.Bus
	backend async.Backend
	mailer  Mailer

	databaseURL, id, to, customer string

	tenant struct {
		From func(context.Context) (string, bool)
		With func(context.Context, string) context.Context
	}

	errForbidden = errors.New("forbidden")
)

func connect(interface{ Helper() }) (message.Publisher, message.Subscriber) { return nil, nil }

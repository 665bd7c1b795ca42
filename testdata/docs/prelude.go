// Package shop declares what the Go in the docs takes as given.
package shop

import (
	"context"
	"errors"
	"net/http"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

var (
	ctx     context.Context
	err     error
	bus     *async.Bus
	backend async.Backend
	store   *postgres.Backend
	mux     *http.ServeMux
	pub     message.Publisher
	sub     message.Subscriber

	addresses                          []string
	url, databaseURL, id, to, customer string
	mailer, smtpMailer, fakeMailer     Mailer

	tenant struct {
		From func(context.Context) (string, bool)
		With func(context.Context, string) context.Context
	}

	ErrFlightFull = errors.New("the flight is full")
	ErrOverdrawn  = errors.New("overdrawn")
	errForbidden  = errors.New("forbidden")
)

type Seat string

type SeatError struct{ Seat Seat }

func (*SeatError) Error() string { return "taken" }

func newSignUps(Mailer) struct{} { return struct{}{} }

func signUp(context.Context, Mailer, string) {}

func connect(interface{ Helper() }) (message.Publisher, message.Subscriber) { return pub, sub }

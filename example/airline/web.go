package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	netmail "net/mail"

	"github.com/asyncgen/asyncgen/example/airline/booking"
	"github.com/asyncgen/asyncgen/example/airline/notices"
	"github.com/asyncgen/asyncgen/example/airline/reservations"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// progress is what a customer is told of a reservation.
type progress struct {
	ID    string      `json:"id"`
	State async.State `json:"state"`
	// Order is set in the first answer, and Seat once the reservation is confirmed.
	Order string `json:"order,omitempty"`
	Seat  int    `json:"seat,omitempty"`
	// Problem is "flight_full", "no_flight", "not_confirmed" or "failed".
	Problem string `json:"problem,omitempty"`
}

var errAddress = errors.New("give a mail address as email")

func (a *airline) routes(secret string) (http.Handler, error) {
	page, err := admin.New(a.bus, admin.Config{Authorize: admin.Credentials("admin", secret)})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/admin/", page)
	mux.Handle("GET /ready", admin.Health(a.bus))
	mux.Handle("POST /flights/{flight}/reservations", answer(http.StatusAccepted, a.reserve))
	mux.Handle("GET /reservations/{id}", answer(http.StatusOK, a.reservation))
	mux.Handle("DELETE /reservations/{id}", answer(http.StatusAccepted, a.cancel))
	mux.Handle("GET /flights/{flight}/seats", answer(http.StatusOK, func(r *http.Request) ([]bool, error) {
		return a.desk.Seats(r.Context(), r.PathValue("flight"))
	}))
	mux.Handle("POST /orders/{order}/confirmation", answer(http.StatusAccepted, a.confirm))
	mux.Handle("GET /orders/{order}", answer(http.StatusOK, func(r *http.Request) (string, error) {
		return a.desk.State(r.Context(), r.PathValue("order"))
	}))
	return http.MaxBytesHandler(new(http.CrossOriginProtection).Handler(mux), 16<<10), nil
}

// reserve answers at once, with a tracking number.
func (a *airline) reserve(r *http.Request) (progress, error) {
	address, err := netmail.ParseAddress(r.FormValue("email"))
	if err != nil {
		return progress{}, errAddress
	}
	cmd := reservations.AgentReserveCommand{Order: rand.Text(), Flight: r.PathValue("flight"), Email: address.Address}
	ticket, err := async.Submit(r.Context(), a.bus, cmd)
	if err != nil {
		return progress{}, err
	}
	return progress{ID: ticket.ID(), State: async.StateQueued, Order: cmd.Order}, nil
}

func (a *airline) reservation(r *http.Request) (progress, error) {
	ticket, err := async.Track[reservations.AgentReserveCommand](r.Context(), a.bus, r.PathValue("id"))
	if err != nil {
		return progress{}, err
	}
	status, err := ticket.Status(r.Context())
	p := progress{ID: status.ID, State: status.State, Seat: status.Result}
	switch {
	case errors.Is(status.Err, booking.ErrFlightFull):
		p.Problem = "flight_full"
	case errors.Is(status.Err, booking.ErrNoFlight):
		p.Problem = "no_flight"
	case errors.Is(status.Err, reservations.ErrNotConfirmed):
		p.Problem = "not_confirmed"
	case status.State == async.StateDead:
		p.Problem = "failed"
	}
	return p, err
}

// confirm sends the signal, which waits for the workflow if that has not come so far yet.
func (a *airline) confirm(r *http.Request) (string, error) {
	order := r.PathValue("order")
	if err := a.customer.Confirm(r.Context(), order); err != nil {
		return "", err
	}
	_, err := async.Withdraw(r.Context(), a.bus, notices.OfficeRemindCommand{Order: order})
	return "confirmed", err
}

func (a *airline) cancel(r *http.Request) (string, error) {
	ticket, err := async.Track[reservations.AgentReserveCommand](r.Context(), a.bus, r.PathValue("id"))
	if err != nil {
		return "", err
	}
	return "cancelled", ticket.Cancel(r.Context())
}

func answer[T any](status int, serve func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch body, err := serve(r); {
		case errors.Is(err, errAddress):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, async.ErrFinished):
			http.Error(w, "the reservation has ended", http.StatusConflict)
		case errors.Is(err, async.ErrNotFound) || errors.Is(err, booking.ErrNoFlight) ||
			errors.Is(err, booking.ErrNoOrder):
			http.NotFound(w, r)
		case err != nil:
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body)
		}
	}
}

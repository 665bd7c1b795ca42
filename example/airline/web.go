package main

import (
	"encoding/json"
	"errors"
	"net/http"
	netmail "net/mail"

	"github.com/asyncgen/asyncgen/example/airline/booking"
	"github.com/asyncgen/asyncgen/example/airline/notices"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// progress is what a customer is told of a reservation.
type progress struct {
	ID    string      `json:"id"`
	State async.State `json:"state"`
	booking.Reservation
	// Problem is "flight_full", "no_flight" or "failed".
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
	mux.Handle("GET /flights/{flight}/seats", answer(http.StatusOK, func(r *http.Request) ([]bool, error) {
		return a.desk.Seats(r.Context(), r.PathValue("flight"))
	}))
	mux.Handle("POST /orders/{order}/payment", answer(http.StatusOK, a.payment))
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
	ticket, err := async.Submit(r.Context(), a.bus, booking.DeskReserveCommand{
		Flight: r.PathValue("flight"),
		Email:  address.Address,
	})
	if err != nil {
		return progress{}, err
	}
	return progress{ID: ticket.ID(), State: async.StateQueued}, nil
}

func (a *airline) reservation(r *http.Request) (progress, error) {
	ticket, err := async.Track[booking.DeskReserveCommand](r.Context(), a.bus, r.PathValue("id"))
	if err != nil {
		return progress{}, err
	}
	status, err := ticket.Status(r.Context())
	p := progress{ID: status.ID, State: status.State, Reservation: status.Result}
	switch {
	case errors.Is(status.Err, booking.ErrFlightFull):
		p.Problem = "flight_full"
	case errors.Is(status.Err, booking.ErrNoFlight):
		p.Problem = "no_flight"
	case status.State == async.StateDead:
		p.Problem = "failed"
	}
	return p, err
}

func (a *airline) payment(r *http.Request) (string, error) {
	order := r.PathValue("order")
	if err := a.desk.Pay(r.Context(), order); err != nil {
		return "", err
	}
	_, err := async.Withdraw(r.Context(), a.bus, notices.OfficeRemindCommand{Order: order})
	return "paid", err
}

func answer[T any](status int, serve func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch body, err := serve(r); {
		case errors.Is(err, errAddress):
			http.Error(w, err.Error(), http.StatusBadRequest)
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

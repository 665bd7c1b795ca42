package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
)

func TestMain(m *testing.M) {
	backendtest.MainWith(m, func(ctx context.Context, args []string) error { return run(ctx, args, os.Stdout) })
}

func TestTheDemo(t *testing.T) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { tellsItsStory(t) })
	t.Run("MySQL", func(t *testing.T) { tellsItsStory(t, "-backend", testserver.OracleMySQL(t).Database(t)) })
}

func tellsItsStory(t *testing.T, flags ...string) {
	r := backendtest.NewRig(t, nil)
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	r.Must(err)
	r.Must(run(t.Context(), flags, out))
	r.Must(out.Close())
	story, err := os.ReadFile(out.Name())
	r.Must(err)
	for _, want := range []string{
		"customer 1: succeeded, seat 1", "customer 3: rejected, flight_full", " is full\"", "taken: [true false]",
		"customer 2: cancelled", "refunded the charge", "call booking.Desk.Release: succeeded",
		"the gateway timed out", "Invoice for seat 1", ": closed", "is a dead letter", "own error: the mailbox is full",
		"is stored: <nil>", "with 0 reminders left", "leaves 40 minutes late", "has 200 miles",
		"waits for the dead letter", "small-trips has its statement", "The spring offer reached 14 of 15",
		"statement/small-trips: 0 7 * * * in Asia/Tokyo, next at 22:00 UTC",
	} {
		if !strings.Contains(string(story), want) {
			t.Errorf("no %q in:\n%s", want, story)
		}
	}
}

func TestItRestartsWithWhatAnOperatorHasLeft(t *testing.T) {
	t.Parallel()
	url := "sqlite:" + filepath.Join(t.TempDir(), "airline.db")
	r := backendtest.NewRig(t, backendtest.At(url, func(ctx context.Context, url string) (async.Backend, error) {
		return backends.Open(ctx, url)
	}))
	r.Queue = "airline"
	tellsItsStory(t, "-backend", url)
	bus := r.Bus(async.Config{})
	r.Must(errors.Join(
		bus.SetMode(t.Context(), "*", async.Inline),
		bus.PauseQueue(t.Context(), "*"),
		bus.StopTimer(t.Context(), "*"),
	))

	ctx, stop := context.WithCancel(t.Context())
	printed, stdout := io.Pipe()
	ended := make(chan error, 1)
	go func() { ended <- errors.Join(run(ctx, []string{"-backend", url, "-serve"}, stdout), stdout.Close()) }()
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		if strings.Contains(lines.Text(), "The admin page is") {
			stop()
		}
	}
	r.Must(<-ended)
	if ctx.Err() == nil || !r.Overview(bus).Queues[0].Paused {
		t.Error("it has not served, or has ended the pause")
	}
	stop()
	tellsItsStory(t, "-backend", url)
}

func TestSeparateProcesses(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]func(*testing.T) []string{
		"PostgreSQL": func(t *testing.T) []string {
			return []string{"-backend", testserver.SharedPostgreSQL(t).Database(t)}
		},
		"MariaDB": func(t *testing.T) []string { return []string{"-backend", testserver.SharedMariaDB(t).Database(t)} },
		"RabbitMQ": func(t *testing.T) []string {
			return []string{
				"-backend", testserver.SharedRabbitMQ(t), "-store",
				"sqlite:" + filepath.Join(t.TempDir(), "airline.db"),
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, flags, port := backendtest.NewRig(t, nil), flags(t), testserver.FreePort(t)
			ctx, site := t.Context(), "http://127.0.0.1:"+port
			web := backendtest.SpawnWorker(t, append(flags, "-role", "web", "-port", port)...)
			var p progress
			r.Eventually("the web process accepts a reservation", func() bool {
				var err error
				p, err = call[progress](ctx, http.MethodPost, site+"/flights/AG100/reservations?email=a@example.com")
				return err == nil
			})
			worker := backendtest.SpawnWorker(t, append(flags, "-role", "worker")...)
			r.Eventually("the seat is held", func() bool {
				state, _ := call[string](ctx, http.MethodGet, site+"/orders/"+p.Order)
				return state == "held"
			})
			r.Must(worker.Interrupt())
			_, err := call[string](ctx, http.MethodPost, site+"/orders/"+p.Order+"/confirmation")
			r.Must(err)
			worker = backendtest.SpawnWorker(t, append(flags, "-role", "worker")...)
			r.Eventually("the order is closed", func() bool {
				state, err := call[string](ctx, http.MethodGet, site+"/orders/"+p.Order)
				r.Must(err)
				return closed(state)
			})
			r.Must(web.Interrupt())
			r.Must(worker.Interrupt())
		})
	}
}

// Command airline is a small service on asyncgen: it reserves seats in a workflow,
// bills paid orders, keeps miles, serves travel agencies, and mails its
// customers. With no flags it plays a short demo on SQLite.
//
//	go run ./example/airline -serve
//	go run ./example/airline -role web -backend postgres://localhost/airline
//	go run ./example/airline -backend mysql://user@localhost/airline
//	go run ./example/airline -role worker -backend amqp://localhost -store sqlite:airline.db
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"
	_ "time/tzdata" // for the agencies' schedules

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

type options struct {
	role, backend, store, port string
	serve                      bool
}

func run(ctx context.Context, args []string, stdout io.Writer) error {
	var o options
	flags := flag.NewFlagSet("airline", flag.ExitOnError)
	flags.StringVar(&o.role, "role", "demo", "demo, web or worker")
	flags.StringVar(&o.backend, "backend", "",
		"the backend's `URL` (default sqlite:airline.db, or for the demo a temporary file)")
	flags.StringVar(&o.store, "store", "",
		"the database's `URL` (default the backend, or beside RabbitMQ the same file)")
	flags.BoolVar(&o.serve, "serve", false, "keep serving after the demo, with the admin page")
	flags.StringVar(&o.port, "port", "", "the port on loopback (default 8080 for web, or else a free one)")
	if _ = flags.Parse(args); flags.NArg() > 0 || !slices.Contains([]string{"demo", "web", "worker"}, o.role) {
		return errors.New("give flags only, and as the role demo, web or worker")
	}
	file := "airline.db"
	if o.role == "demo" {
		dir, err := os.MkdirTemp("", "airline")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		file = filepath.Join(dir, file)
	}

	backend, err := backends.Open(ctx, cmp.Or(o.backend, "sqlite:"+file))
	if err != nil {
		return err
	}
	defer func() { _ = backend.Close() }()
	store, ok := backend.(async.Store)
	if !ok || o.store != "" {
		if store, err = backends.OpenStore(ctx, cmp.Or(o.store, "sqlite:"+file)); err != nil {
			return err
		}
		defer func() { _ = store.Close() }()
	}
	out := log.New(stdout, "", 0)
	events, failures := log.New(stdout, "     | ", 0), slog.Default()
	if o.role == "demo" {
		failures = slog.New(narrator{slog.NewTextHandler(stdout, nil), events})
	}
	a, err := wire(ctx, backend, store, events, failures)
	if err != nil {
		return err
	}
	if o.role == "worker" {
		return a.bus.Run(ctx)
	}
	return errors.Join(a.serve(ctx, o, out), a.bus.Close())
}

func (a *airline) serve(ctx context.Context, o options, out *log.Logger) error {
	secret := cmp.Or(os.Getenv("ADMIN_SECRET"), rand.Text())
	routes, err := a.routes(secret)
	if err != nil {
		return err
	}
	if o.role == "web" {
		o.port = cmp.Or(o.port, "8080")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+cmp.Or(o.port, "0"))
	if err != nil {
		return err
	}
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	site := fmt.Sprint("http://", listener.Addr())
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	defer func() { _ = server.Close() }()

	if o.role == "demo" {
		if err := a.bus.Start(ctx); err != nil {
			return err
		}
		if err := a.playDemo(ctx, site, out, o.serve); err != nil {
			return err
		}
		if !o.serve {
			out.Print("\nDone. To stay and see the admin page: go run ./example/airline -serve")
			return nil
		}
	}
	if os.Getenv("ADMIN_SECRET") != "" {
		secret = "in ADMIN_SECRET"
	}
	out.Printf("\nThe admin page is %s/admin/ (user admin, password %s). To reserve a seat:", site, secret)
	out.Printf("  curl -d email=you@example.com %s/flights/AG100/reservations", site)
	out.Printf("To confirm it: curl -X POST %s/orders/ORDER/confirmation", site)
	out.Print("Press Ctrl-C to end.")
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

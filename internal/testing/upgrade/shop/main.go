// Shop is a service that builds with every release. It uses only what the first had.
//
//	shop MODE URL JOURNAL [ARGUMENT]
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/postgres"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

// The commands that fill leaves, by their numbers.
const (
	waiting = iota + 1
	retrying
	delayed
	dead
	ticketed
	finished
	deduplicated
)

type shop struct {
	bus     *async.Bus
	journal *log.Logger
}

func main() {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1], os.Args[2], os.Args[3], os.Args[len(os.Args)-1])
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, mode, url, journal, argument string) error {
	const lease = 2 * time.Second
	out, err := os.OpenFile(journal, os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	backend, err := backends.Open(ctx, url, backends.WithSQLite(sqlite.WithLease(lease)), backends.WithPostgres(postgres.WithLease(lease)))
	if err != nil {
		return err
	}
	bus, err := async.New(backend, async.Config{Queue: "shop"})
	if err != nil {
		return err
	}
	s := shop{bus, log.New(out, "", 0)}
	err = map[string]func(context.Context, string) error{"fill": s.fill, "work": s.work, "send": s.send, "track": s.track}[mode](ctx, argument)
	return errors.Join(err, bus.Close(), backend.Close())
}

// fill leaves a command in each state. The retry and the delay last for the argument.
func (s shop) fill(ctx context.Context, argument string) error {
	wait, err := time.ParseDuration(argument)
	if err != nil {
		return err
	}
	if err := errors.Join(testjobs.RegisterJobs(s.bus, testjobs.Func(func(_ context.Context, n int) error {
		return map[int]error{retrying: async.RetryAfter(errors.New("busy"), wait), dead: async.Permanent(errors.New("broken"))}[n]
	})), s.bus.Start(ctx)); err != nil {
		return err
	}
	for n, want := range map[int]async.State{retrying: async.StateRetrying, dead: async.StateDead, finished: async.StateSucceeded} {
		ticket, err := s.submit(ctx, n)
		for status := (async.Status[struct{}]{}); err == nil && status.State != want; time.Sleep(10 * time.Millisecond) {
			status, err = ticket.Status(ctx)
		}
		if err != nil {
			return err
		}
	}
	// No worker is to take the rest.
	if err := s.bus.PauseQueue(ctx, "*"); err != nil {
		return err
	}
	_, err = s.submit(ctx, ticketed)
	return errors.Join(err,
		async.Send(ctx, s.bus, testjobs.JobsDoCommand{N: waiting}),
		async.Send(ctx, s.bus, testjobs.JobsDoCommand{N: delayed}, async.After(wait)),
		async.Send(ctx, s.bus, testjobs.JobsDoCommand{N: deduplicated}, async.Dedupe("key")))
}

func (s shop) submit(ctx context.Context, n int) (*async.Ticket[struct{}], error) {
	ticket, err := async.Submit(ctx, s.bus, testjobs.JobsDoCommand{N: n})
	if err == nil {
		s.journal.Println("ticket", n, ticket.ID())
	}
	return ticket, err
}

// work ends any pause, and runs commands. Of those from send, some fail at first.
func (s shop) work(ctx context.Context, _ string) error {
	method := testjobs.Func(func(ctx context.Context, n int) error {
		time.Sleep(2 * time.Millisecond)
		if info, _ := async.InfoFrom(ctx); n > deduplicated && n%7 == 0 && info.Attempt == 1 {
			return async.RetryAfter(errors.New("busy"), 100*time.Millisecond)
		}
		s.journal.Println("ran", n)
		return nil
	})
	if err := errors.Join(testjobs.RegisterJobs(s.bus, method), testjobs.RegisterAtomic(s.bus, method), s.bus.ResumeQueue(ctx, "*")); err != nil {
		return err
	}
	return s.bus.Run(ctx)
}

// send sends commands of each kind, numbered from the argument, and tells how many microseconds each call took.
func (s shop) send(ctx context.Context, argument string) error {
	n, err := strconv.Atoi(argument)
	for calls := context.WithoutCancel(ctx); err == nil && ctx.Err() == nil; n++ {
		began := time.Now()
		switch cmd := (testjobs.JobsDoCommand{N: n}); n % 5 {
		case 0:
			_, err = s.submit(calls, n)
		case 1:
			err = async.Send(calls, s.bus, cmd, async.After(200*time.Millisecond))
		case 2:
			err = async.Send(calls, s.bus, cmd, async.Dedupe(strconv.Itoa(n)))
		case 3:
			err = async.Send(calls, s.bus, testjobs.AtomicDoCommand{N: n})
		default:
			err = async.Send(calls, s.bus, cmd)
		}
		if err == nil {
			s.journal.Println("sent", n, time.Since(began).Microseconds())
		}
		time.Sleep(5 * time.Millisecond)
	}
	return err
}

// track tells the state of the tracking number that is the argument.
func (s shop) track(ctx context.Context, id string) error {
	ticket, err := async.Track[testjobs.JobsDoCommand](ctx, s.bus, id)
	if err != nil {
		return err
	}
	status, err := ticket.Status(ctx)
	s.journal.Println("state", 0, status.State)
	return err
}

package backendtest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func progressOutlastsATry(r *Rig) {
	ctx, l := r.Context(), new(trail)
	stuck, release := make(chan struct{}), make(chan struct{})
	task := func(ctx context.Context, _ string, n int) error {
		info, _ := async.InfoFrom(ctx)
		l.add(info.Command, info.Progress)
		done := info.Progress.Done + 1
		r.Must(async.SetProgress(ctx, async.Progress{Done: done, Total: 3, Cursor: fmt.Sprint("row ", done)}))
		switch {
		case info.Attempt == 1:
			return errors.New("not yet")
		case n == 1 && done == 2:
			close(stuck)
			<-ctx.Done()
			return ctx.Err()
		case n == 1:
			<-release
		}
		return nil
	}
	s := r.ShopWorker(async.Config{DrainTimeout: 10 * time.Millisecond}, nil, task)
	// A transaction that rolls back takes its progress with it.
	r.Must(errors.Join(s.Refund(ctx, "a", 0), s.Notify(ctx, "a", 0)))
	ticket, err := async.Submit(ctx, s.Bus, testjobs.TasksChargeCommand{N: 1})
	r.Must(err)
	awaitDone := func(n int64) {
		r.Eventually("it has come so far", func() bool {
			status, err := ticket.Status(ctx)
			r.Must(err)
			return status.Progress == async.Progress{Done: n, Total: 3, Cursor: fmt.Sprint("row ", n)}
		})
	}
	Receive(r, stuck)
	awaitDone(2)
	r.Eventually("the others have ended", func() bool { return len(r.Backlog(s.Bus, query{})) == 1 })
	_ = s.Bus.Close()

	s = r.ShopWorker(async.Config{}, nil, task)
	ticket, err = async.Track[testjobs.TasksChargeCommand](ctx, s.Bus, ticket.ID())
	r.Must(err)
	awaitDone(3)
	if entries := r.Backlog(s.Bus, query{ID: ticket.ID()}); len(entries) != 1 || entries[0].Progress.Done != 3 {
		r.Errorf("the backlog has %+v", entries)
	}
	close(release)
	r.awaitState(ticket, async.StateSucceeded)
	awaitDone(3)
	r.expectTrail(s, l, "refund {0 0 }", "refund {0 0 }", "notify {0 0 }", "notify {1 3 row 1}",
		"charge {0 0 }", "charge {1 3 row 1}", "charge {2 3 row 2}")
}

package backendtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type query = async.BacklogQuery

// Backlog returns the first page of a query.
func (r *Rig) Backlog(bus *async.Bus, q async.BacklogQuery) []async.BacklogEntry {
	r.Helper()
	page, err := bus.Backlog().List(r.Context(), q)
	r.Must(err)
	if page.Partial != r.brokered() {
		r.Errorf("the page has Partial %t", page.Partial)
	}
	return page.Entries
}

// brokered reports a store that is not the backend.
func (r *Rig) brokered() bool { return r.OpenStore != nil }

// counted returns a check of an operation that gives a count.
func (r *Rig) counted(want int) func(int, error) {
	return func(n int, err error) {
		r.Helper()
		r.Must(err)
		if n != want {
			r.Errorf("got %d commands, want %d", n, want)
		}
	}
}

func theBacklogShowsWhatWaits(r *Rig) {
	ctx, operator, release := r.Context(), r.Bus(async.Config{}), make(chan struct{})
	backlog, due := operator.Backlog(), time.Now().Add(time.Hour).UTC()
	r.Must(async.Send(ctx, operator, testjobs.JobsHeavyCommand{N: 1}, async.At(due)))
	e := r.Backlog(operator, query{Queue: "heavy"})[0]
	if e.Command != "heavy" || e.Queue != "heavy" || string(e.Payload) != `{"n":1}` || e.State != async.StateQueued ||
		e.Attempts != 0 || !e.DueAt.Equal(due) || e.SentAt.IsZero() || !strings.Contains(e.WaitsFor, "due time") ||
		!strings.Contains(e.WaitsFor, "no process") {
		r.Errorf("the delayed one is %+v", e)
	}

	record, tries := Record(func(ctx context.Context, n int) error {
		if info, _ := async.InfoFrom(ctx); n == 2 && info.Attempt == 1 {
			return async.RetryAfter(errors.New("amqp://u:secret@h is down"), time.Hour)
		}
		<-release
		return nil
	})
	r.Worker(async.Config{}, record)
	defer close(release)
	r.Must(async.Send(ctx, operator, testjobs.JobsDoCommand{N: 2}))
	id := Receive(r, tries).ID
	r.Eventually("it waits for its retry", func() bool {
		return len(r.Backlog(operator, query{State: async.StateRetrying})) == 1
	})
	r.Must(operator.PauseQueue(ctx, "heavy"))
	if e := r.Backlog(operator, query{ID: id})[0]; e.Attempts != 1 || e.LastError != "amqp://u:xxxxx@h is down" ||
		time.Until(e.DueAt) < 50*time.Minute || e.WaitsFor != "the time of its next try" {
		r.Errorf("the one that failed is %+v", e)
	}
	if e := r.Backlog(operator, query{Command: "heavy"})[0]; !strings.Contains(e.WaitsFor, "paused") ||
		strings.Contains(e.WaitsFor, "no process") {
		r.Errorf("under a pause it waits for %s", e.WaitsFor)
	}
	for q, want := range map[query]int{
		{}:                              2,
		{Queue: "*"}:                    2,
		{Queue: r.Queue}:                1,
		{Command: "do"}:                 1,
		{Command: "do", Queue: "heavy"}: 0,
		{State: async.StateQueued}:      1,
		{ID: "none"}:                    0,
	} {
		r.Eventually(fmt.Sprintf("%+v counts %d", q, want), func() bool {
			n, err := backlog.Count(ctx, q)
			r.Must(err)
			return n == want
		})
	}

	r.counted(1)(backlog.RunAt(ctx, query{ID: id}, time.Time{}))
	if try := Receive(r, tries); try.ID != id || try.Attempt != 2 {
		r.Errorf("ran %+v", try)
	}
	running := r.Backlog(operator, query{State: async.StateRunning})
	if !r.brokered() && (len(running) != 1 || running[0].ID != id || running[0].Attempts != 2) {
		r.Errorf("running: %+v", running)
	}
	r.counted(0)(backlog.RunAt(ctx, query{ID: id}, due))

	ticket, err := async.Submit(ctx, operator, testjobs.JobsThriceCommand{N: 3}, async.After(time.Minute))
	r.Must(err)
	r.counted(1)(backlog.RunAt(ctx, query{Command: "thrice"}, due))
	cmd, status, err := async.TrackCommand[testjobs.JobsThriceCommand](ctx, operator, ticket.ID())
	if err != nil || cmd.N != 3 || !status.DueAt.Equal(due) {
		r.Errorf("the ticket has %+v, %+v, %v", cmd, status, err)
	}
}

func theBacklogIsPaged(r *Rig) {
	ctx, bus := async.With(r.Context(), async.After(time.Hour)), r.Bus(async.Config{})
	var want, got []string
	for n := range 10 {
		if want = append(want, fmt.Sprintf(`{"n":%d}`, n)); n < 6 {
			r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{N: n}, async.After(time.Duration(n+1)*time.Hour)))
		} else {
			r.Must(async.Send(ctx, bus, testjobs.JobsHeavyCommand{N: n}, async.After(time.Duration(n+1)*time.Hour)))
		}
	}
	for q, pages := (query{Limit: 2}), 1; ; pages++ {
		page, err := bus.Backlog().List(ctx, q)
		r.Must(err)
		for _, e := range page.Entries {
			got = append(got, string(e.Payload))
		}
		if q.Cursor = page.Next; page.Next == "" || pages > 5 {
			break
		}
		_, err = bus.Backlog().List(ctx, query{Cursor: page.Next + "AAAA"})
		if err == nil || !strings.Contains(err.Error(), "cursor") {
			r.Errorf("a bad cursor gave %v", err)
		}
	}
	if !slices.Equal(got, want) {
		r.Errorf("the pages have %v", got)
	}
}

func snoozesSpendNoAttempt(r *Rig) {
	ctx, runs := r.Context(), 0
	record, tries := Record(func(context.Context, int) error {
		runs++
		if runs == 1 {
			return errors.New("not yet")
		}
		if runs <= 5 {
			return fmt.Errorf("waiting: %w", async.Snooze(50*time.Millisecond))
		}
		return nil
	})
	bus := r.AtomicWorker(async.Config{Workers: 1}, record)
	ticket, err := async.Submit(ctx, bus, testjobs.AtomicDoCommand{N: 1})
	r.Must(err)
	if status := r.final(ticket); status.State != async.StateSucceeded || status.Attempts != 2 {
		r.Errorf("it ended as %+v", status)
	}
	var last Try
	for i, want := range []int{1, 2, 2, 2, 2, 2} {
		try := Receive(r, tries)
		if try.Attempt != want || i > 1 && try.At.Sub(last.At) < 50*time.Millisecond {
			r.Errorf("run %d is attempt %d, after %v", i, try.Attempt, try.At.Sub(last.At))
		}
		last = try
	}
}

func workersAreListed(r *Rig) {
	ctx, operator, release := r.Context(), r.Bus(async.Config{}), make(chan struct{})
	record, tries := Record(func(context.Context, int) error {
		<-release
		return nil
	})
	bus := r.Worker(async.Config{Consume: []string{"heavy"}}, record)
	r.Must(async.Send(ctx, operator, testjobs.JobsHeavyCommand{}))
	try := Receive(r, tries)
	list, err := operator.Workers(ctx)
	close(release)
	r.Must(err)
	if len(list) != 1 || len(list[0].Running) != 1 {
		r.Fatalf("the workers are %+v", list)
	}
	w, running := list[0], list[0].Running[0]
	if w.PID != os.Getpid() || w.Host == "" || w.Build == "" || !slices.Equal(w.Queues, []string{"heavy"}) ||
		w.Busy != 1 ||
		running.ID != try.ID || running.Command != "heavy" || running.Attempt != 1 ||
		running.StartedAt.Before(w.StartedAt) || w.LastSeen.Before(running.StartedAt) {
		r.Errorf("the worker is %+v", w)
	}
	r.Must(bus.Close())
	if list, err := operator.Workers(ctx); len(list) > 0 || err != nil {
		r.Errorf("after Close: %+v, %v", list, err)
	}
}

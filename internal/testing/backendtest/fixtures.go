package backendtest

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// ReadFixture checks a database that holds the version 1 fixture: on the queue
// "shop", one command of each kind, and the records that go with them.
func ReadFixture(t *testing.T, open Opener) {
	r := NewRig(t, open)
	r.Queue = "shop"
	ctx, bus := t.Context(), r.Bus(async.Config{})
	letter, err := bus.DeadLetters().Get(ctx, "dead")
	r.Must(err)
	if letter.Command != "do" || string(letter.Payload) != `{"n":5}` || letter.Reason != async.DeadPermanent ||
		letter.Error != "out of paper" || letter.Attempts != 1 || letter.Metadata["trace"] != "a b&c" ||
		letter.DiedAt.Year() != 2026 {
		t.Errorf("the dead letter is %+v", letter)
	}
	finished, err := async.Track[testjobs.JobsAskCommand](ctx, bus, "rejected")
	r.Must(err)
	got, err := finished.Wait(ctx)
	limit, _ := errors.AsType[*testjobs.LimitError](err)
	if got != 12 || limit == nil || limit.Limit != 6 || err.Error() != "card: over the limit of 6" {
		t.Errorf("the outcome is %d, %v", got, err)
	}
	queued, err := async.Submit(ctx, bus, testjobs.JobsAskCommand{N: 4}, async.Dedupe("order-4"))
	r.Must(err)
	if queued.ID() != "tracked" {
		t.Errorf("the dedupe key leads to %s", queued.ID())
	}

	record, tries := Record(nil)
	r.AtomicWorker(async.Config{}, record)
	if got, err := queued.Wait(ctx); got != 8 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	r.Must(async.Send(ctx, bus, testjobs.JobsDoCommand{N: -1}, async.After(2*time.Second)))
	// The others are delayed until 2100, done already, or dead.
	for want := map[int]int{1: 1, 2: 3, 3: 1, 4: 1, -1: 1}; len(want) > 0; {
		try := Receive(t, tries)
		if want[try.N] != try.Attempt {
			t.Fatalf("ran %+v, with %v to come", try, want)
		}
		delete(want, try.N)
	}
}

// ReadSecondFixture checks a database that holds the second release's fixture. Its jobs have these numbers:
//
//	1, 2, 3   a dead letter, and the sequence that it holds
//	4, 5      snoozed; submitted and retrying
//	7, 8      the last member of a batch, and what follows that
//	11        waits for a rate
//	12, 13    a sequence that no worker has seen
//	14, 15    duplicates
//	16, 17    debounced; of high priority
//	18        cancelled, and not yet settled
//	19, 20    a schedule that has missed a tick, and one that is stopped
func ReadSecondFixture(t *testing.T, open Opener) {
	r := NewRig(t, open)
	r.Queue = "shop"
	ctx, tenants, cancelled := t.Context(), make(chan string, 10), make(chan int, 10)
	bus := r.Bus(async.Config{Workers: 1, ContextValues: []async.ContextValue{{
		Name: "tenant",
		Get:  func(context.Context) (string, bool) { return "", false },
		Set:  func(ctx context.Context, value string) context.Context { tenants <- value; return ctx },
	}}})
	retrying, batch := r.readSecondBacklog(bus)

	record, tries := Record(nil)
	r.Must(errors.Join(testjobs.RegisterJobs(bus, record),
		testjobs.RegisterFlow(bus, testjobs.Keyed(func(ctx context.Context, _ string, n int) error {
			return record(ctx, n)
		})),
		async.OnOutcome(bus, func(_ context.Context, cmd testjobs.JobsDoCommand, s async.Status[struct{}]) error {
			if s.State == async.StateCancelled {
				cancelled <- cmd.N
			}
			return nil
		}), bus.Start(ctx)))
	var ran []int
	for want := map[int]int{4: 1, 5: 2, 7: 1, 8: 1, 11: 1, 12: 1, 13: 1, 15: 1, 16: 1, 17: 1, 19: 1}; len(want) > 0; {
		try := Receive(t, tries)
		if want[try.N] != try.Attempt {
			t.Fatalf("ran %+v, with %v to come", try, want)
		}
		delete(want, try.N)
		ran = append(ran, try.N)
	}
	if slices.Index(ran, 12) > slices.Index(ran, 13) || slices.Index(ran, 7) > slices.Index(ran, 8) ||
		Receive(t, tenants) != "acme" || Receive(t, cancelled) != 18 {
		t.Errorf("they ran as %v, or the tenant or the cancellation is wrong", ran)
	}
	_, err := retrying.Wait(ctx)
	progress, progressErr := bus.BatchProgress(ctx, batch)
	r.Must(errors.Join(err, progressErr))
	if progress != (async.BatchProgress{Total: 2, Succeeded: 2}) {
		t.Errorf("the batch has come to %+v", progress)
	}
	_, err = bus.DeadLetters().ReplayCommand(ctx, "ordered")
	r.Must(err)
	for n := 1; n <= 3; n++ {
		if try := Receive(t, tries); try.N != n {
			t.Fatalf("ran %+v, where %d was next", try, n)
		}
	}
}

// readSecondBacklog checks what the fixture shows before a worker starts.
func (r *Rig) readSecondBacklog(bus *async.Bus) (retrying *async.Ticket[struct{}], batch string) {
	ctx := r.Context()
	page, err := bus.Backlog().List(ctx, async.BacklogQuery{Command: "do"})
	r.Must(err)
	for _, entry := range page.Entries {
		if entry.LastError == "busy" {
			retrying, err = async.Track[testjobs.JobsDoCommand](ctx, bus, entry.ID)
			r.Must(err)
		}
		batch += entry.Batch
	}
	held, err := bus.Backlog().Count(ctx, async.BacklogQuery{Command: "ordered", Key: "held"})
	schedules, schedulesErr := bus.Schedules(ctx, "")
	r.Must(errors.Join(err, schedulesErr))
	s := schedules.Schedules
	if retrying == nil || held != 2 || len(s) != 2 || s[0].When.Zone != "Asia/Tokyo" || s[0].Stopped || !s[1].Stopped {
		r.Fatalf("%d are held; the backlog is %+v, and the schedules %+v", held, page, schedules)
	}
	status, err := retrying.Status(ctx)
	if err != nil || !status.StartedAt.After(status.SentAt) {
		r.Errorf("the ticket has lost the start of its try: %+v, %v", status, err)
	}
	return retrying, batch
}

package asynctest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

func TestItStepsThroughGathering(t *testing.T) {
	ctx, q := t.Context(), asynctest.New(t, async.Config{})
	var runs [][]int
	bulk := testjobs.NewBulkProducer(q.Bus)
	expect := func(want string, errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil || fmt.Sprint(runs) != want {
			t.Fatalf("it has run %v, and not %s: %v", runs, want, err)
		}
	}
	expect("[]", testjobs.RegisterBulk(q.Bus, testjobs.Gathered(func(_ context.Context, _ string, docs ...int) error {
		runs = append(runs, docs)
		return nil
	})), q.Advance(ctx, 0))
	expect("[]", bulk.Patient(ctx, "a", 1), bulk.Patient(ctx, "a", 2), q.Advance(ctx, 59*time.Minute))
	expect("[[1 2]]", q.Advance(ctx, time.Minute))
	expect("[[1 2] [3 4 5 6]]", bulk.Patient(ctx, "a", 3), bulk.Patient(ctx, "a", 4, 5, 6), bulk.Patient(ctx, "a", 7),
		q.Advance(ctx, 0))
	expect("[[1 2] [3 4 5 6] [7]]", q.Drain(ctx))
}

func TestItStepsThroughExpiry(t *testing.T) {
	ctx, q := t.Context(), asynctest.New(t, async.Config{})
	ticket, err := async.Submit(ctx, q.Bus, testjobs.CodesCodeCommand{})
	err = errors.Join(err, testjobs.RegisterCodes(q.Bus, testjobs.Func(func(context.Context, int) error {
		t.Error("it has run")
		return nil
	})), q.Bus.PauseQueue(ctx, "*"))
	for _, want := range []async.State{async.StateQueued, async.StateExpired} {
		err = errors.Join(err, q.Advance(ctx, 3*time.Minute))
		if status, statusErr := ticket.Status(ctx); errors.Join(err, statusErr) != nil || status.State != want {
			t.Fatalf("it is %s, and not %s: %v, %v", status.State, want, err, statusErr)
		}
	}
}

package asynctest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

func newShop(t *testing.T, plan backendtest.Plan) (*asynctest.Queue, *backendtest.Shop) {
	q := asynctest.New(t, async.Config{})
	shop := backendtest.NewShop(q.Bus)
	if err := shop.Register(plan, func(context.Context, string, int) error { return nil }); err != nil {
		t.Fatal(err)
	}
	return q, shop
}

func TestAWorkflowOfThreeDaysNeedsNoSleep(t *testing.T) {
	ctx, passes := t.Context(), 0
	q, shop := newShop(t, func(ctx context.Context, s *backendtest.Shop, key string, n int) error {
		passes++
		charge, err := s.Charge(ctx, key, n)
		if err != nil {
			return err
		}
		if _, err := backendtest.AwaitPacked(ctx, key, 72*time.Hour); err != nil {
			return s.Refund(ctx, key, charge)
		}
		return s.Notify(ctx, key, n)
	})
	began := q.Now()
	if err := errors.Join(async.Send(ctx, q.Bus, testjobs.PlansOrderedCommand{Key: "late", N: 1}),
		async.Send(ctx, q.Bus, testjobs.PlansOrderedCommand{Key: "packed", N: 2}),
		q.Advance(ctx, 71*time.Hour), shop.Packed(ctx, "packed", "box"), q.Drain(ctx)); err != nil {
		t.Fatal(err)
	}
	refunds, notices := asynctest.Sent[testjobs.TasksRefundCommand](q), asynctest.Sent[testjobs.TasksNotifyCommand](q)
	if len(refunds) != 1 || refunds[0].Command.Key != "late" || len(notices) != 1 ||
		notices[0].Command.Key != "packed" {
		t.Errorf("it has sent %+v and %+v", refunds, notices)
	}
	if took := q.Now().Sub(began); took.Round(time.Second) != 72*time.Hour || passes < 2*4 {
		t.Errorf("they took %v, and %d passes", took, passes)
	}
}

func TestAWorkflowThatIsNotRepeatableFails(t *testing.T) {
	for want, plan := range map[string]func(ctx context.Context, s *backendtest.Shop, pass int) error{
		"another value of the argument n": func(ctx context.Context, s *backendtest.Shop, pass int) error {
			return s.Notify(ctx, "a", pass)
		},
		`came to the step "nap 2" in place of "nap 1"`: func(ctx context.Context, _ *backendtest.Shop, pass int) error {
			return async.Sleep(ctx, fmt.Sprint("nap ", pass), time.Hour)
		},
		`returned before the step "notify"`: func(ctx context.Context, s *backendtest.Shop, pass int) error {
			if pass > 1 {
				return nil
			}
			return s.Notify(ctx, "a", 0)
		},
	} {
		passes := 0
		q, _ := newShop(t, func(ctx context.Context, s *backendtest.Shop, _ string, _ int) error {
			passes++
			return plan(ctx, s, passes)
		})
		err := errors.Join(async.Send(t.Context(), q.Bus, testjobs.PlansOrderedCommand{}), q.Drain(t.Context()))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

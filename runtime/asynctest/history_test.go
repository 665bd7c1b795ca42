package asynctest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

func TestTheHistoryGoesByTheQueuesClock(t *testing.T) {
	ctx, q := t.Context(), asynctest.New(t, backendtest.WithKeys("a"))
	r := backendtest.NewRig(t, nil)
	r.Must(testjobs.RegisterCustomers(q.Bus, testjobs.Personal(func(ctx context.Context, _, _ string, _ int) error {
		if info, _ := async.InfoFrom(ctx); info.Attempt == 1 {
			return errors.New("not yet")
		}
		return nil
	})))
	began := q.Now()
	mail := testjobs.CustomersMailCommand{Customer: "ann", Note: "hello"}
	r.Must(errors.Join(async.Send(ctx, q.Bus, mail, async.After(time.Hour)), q.Drain(ctx)))

	ofAnn := async.HistoryQuery{Index: "customer", Key: "ann"}
	e := r.History(q.Bus, ofAnn, 1)[0]
	if len(e.Failures) != 1 || e.Failures[0].At.Sub(began).Round(time.Second) != time.Hour ||
		q.Now().Before(e.EndedAt) {
		t.Errorf("the entry is %+v, from %v until %v", e, began, q.Now())
	}
	_, err := q.Bus.History().Resend(ctx, e.ID)
	r.Must(err)
	if sent := asynctest.Sent[testjobs.CustomersMailCommand](q); len(sent) != 2 || sent[1].Command != mail {
		t.Errorf("%+v were sent", sent)
	}
	if n, err := q.Bus.Erase(ctx, "customer", "ann"); n != 2 || err != nil {
		t.Errorf("erased %d, %v", n, err)
	}
	r.Must(errors.Join(async.Send(ctx, q.Bus, mail), q.Advance(ctx, time.Hour)))
	r.History(q.Bus, ofAnn, 1)
	r.Must(q.Advance(ctx, 24*time.Hour))
	r.History(q.Bus, ofAnn, 0)
}

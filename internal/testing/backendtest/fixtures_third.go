package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// ReadThirdFixture checks a database that holds the third release's fixture. Its commands have these numbers:
//
//	1, 2     in the history: one that has failed once, and one with a ticket, a result and a dedupe key
//	3, 4     a dead letter with an index, and the sequence that it holds
//	5        retrying, with its progress
//	6, 7, 8  a batch: a member that has ended, one that is delayed, and what follows
//	9        a schedule
//	10, 11   workflows that have ended, and that await a signal
//	12       an encrypted workflow that sleeps
//	13       a workflow that has not started, whose signal is there
//	14, 15   calls to be gathered
//	16, 17   encrypted, and with a large payload
//	18, 19   past its time, and cancelled but not settled
func ReadThirdFixture(t *testing.T, open Opener) {
	r := NewRig(t, open)
	r.Queue = "shop"
	ctx, done := t.Context(), &trail{}
	s := NewShop(r.Bus(WithKeys("a")))
	r.readThirdHistory(s)
	sleeping, batch := r.readThirdBacklog(s)

	r.Must(errors.Join(registerThird(s, done), s.Bus.Start(ctx), s.Packed(ctx, "awaits", "late")))
	_, runErr := s.Bus.Backlog().RunAt(ctx, query{Queue: "*"}, time.Now())
	_, replayErr := s.Bus.DeadLetters().ReplayCommand(ctx, "book")
	_, cancelErr := s.Bus.Backlog().Cancel(ctx, query{ID: sleeping})
	r.Must(errors.Join(runErr, replayErr, cancelErr, s.Bus.FireTimer(ctx, "yearly")))
	r.expectTrail(s, done, "book 3", "book 4", "do 5 from row 3", "do 7", "do 8", "do 9",
		"notify 11", "refund 12", "quote", "charge 13", "notify 13", "few [14 15]", "do 16", "text 17")
	if lines := done.all(); slices.Index(lines, "book 3") > slices.Index(lines, "book 4") {
		t.Errorf("the sequence ran as %q", lines)
	}
	r.ExpectProgress(s.Bus, batch, async.BatchProgress{Total: 2, Succeeded: 2})
	r.History(s.Bus, async.HistoryQuery{Command: "code", State: async.StateExpired}, 1)
	r.History(s.Bus, async.HistoryQuery{Command: "do", State: async.StateCancelled}, 1)
	if n, err := s.Bus.Erase(ctx, "customer", "c1"); n != 2 || err != nil {
		t.Errorf("erased %d, %v", n, err)
	}
}

// registerThird registers the methods that the fixture was made with. Each notes its try.
func registerThird(s *Shop, done *trail) error {
	task := done.task(nil)
	return errors.Join(
		s.Register(thirdPlan(done), task),
		testjobs.RegisterCustomers(s.Bus, testjobs.Personal(func(ctx context.Context, _, _ string, n int) error {
			return task(ctx, "", n)
		})),
		testjobs.RegisterBulk(s.Bus, testjobs.Gathered(func(_ context.Context, _ string, docs ...int) error {
			done.add("few", docs)
			return nil
		})),
		testjobs.RegisterCodes(s.Bus, testjobs.Func(func(ctx context.Context, n int) error {
			return task(ctx, "", n)
		})),
		testjobs.RegisterJobs(s.Bus, testjobs.Func(func(ctx context.Context, n int) error {
			if info, _ := async.InfoFrom(ctx); info.Progress.Cursor != "" {
				done.add(info.Command, n, "from", info.Progress.Cursor)
				return nil
			}
			return task(ctx, "", n)
		})),
	)
}

func thirdPlan(done *trail) Plan {
	const long = 20 * 24 * time.Hour
	return func(ctx context.Context, s *Shop, key string, n int) error {
		if err := done.step(ctx, "quote"); err != nil {
			return err
		}
		charged, err := s.Charge(ctx, key, n)
		if err != nil {
			return err
		}
		if key == "sleeps" {
			err = async.Sleep(ctx, "rest", long)
		} else {
			_, err = AwaitPacked(ctx, key, long)
		}
		if err != nil {
			return errors.Join(err, s.Refund(context.WithoutCancel(ctx), key, charged/2))
		}
		return s.Notify(ctx, key, charged/2)
	}
}

// readThirdHistory checks what has ended in the fixture.
func (r *Rig) readThirdHistory(s *Shop) {
	ctx := r.Context()
	ended := r.History(s.Bus, async.HistoryQuery{Index: "customer", Key: "c1"}, 2)
	bill, mail := ended[0], ended[1]
	if mail.Attempts != 2 || len(mail.Failures) != 1 || mail.Failures[0].Error != "busy" ||
		!strings.Contains(string(mail.Payload), `"n":1`) || bill.Queue != "heavy" || bill.Indexes["invoice"] != "2" {
		r.Errorf("the history has %+v", ended)
	}
	ticket, err := async.Submit(ctx, s.Bus, testjobs.CustomersBillCommand{Customer: "c1", N: 2}, async.Dedupe("bill"))
	r.Must(err)
	if result, err := ticket.Wait(ctx); ticket.ID() != bill.ID || result != "c1  2" || err != nil {
		r.Errorf("the dedupe key leads to %s, with %q and %v", ticket.ID(), result, err)
	}
	workflow := r.History(s.Bus, async.HistoryQuery{Index: "key", Key: "ended"}, 1)[0]
	r.expectSteps(s, workflow.ID, "step quote succeeded true", "call charge succeeded 20",
		`await packed succeeded {"key":"ended","parcel":"first"}`, "send notify succeeded")
	r.History(s.Bus, async.HistoryQuery{Parent: workflow.ID}, 2)
}

// readThirdBacklog checks what waits in the fixture, and returns the IDs of its sleeping workflow and of its batch.
func (r *Rig) readThirdBacklog(s *Shop) (sleeping, batch string) {
	dead, err := s.Bus.DeadLetters().List(r.Context(), async.DeadQuery{Index: "customer", Key: "c2"})
	r.Must(err)
	if len(dead.Letters) != 1 || dead.Letters[0].Error != "out of paper" {
		r.Errorf("the dead letters are %+v", dead)
	}
	var states []string
	for _, entry := range r.Backlog(s.Bus, query{}) {
		if entry.State != async.StateQueued {
			states = append(states, fmt.Sprint(entry.State, " ", string(entry.Payload), " ", entry.Progress.Done))
		}
		if entry.Indexes["key"] == "sleeps" {
			sleeping = entry.ID
		}
		batch += entry.Batch
	}
	slices.Sort(states)
	if !slices.Equal(states, []string{
		`retrying {"n":5} 3`, `waiting {"key":"awaits","n":11} 0`, `waiting {"key":"sleeps","n":12} 0`,
	}) {
		r.Errorf("the backlog has %q", states)
	}
	return sleeping, batch
}

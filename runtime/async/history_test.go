package async_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func countHistory(r *rig, bus *async.Bus, command string) int {
	r.Helper()
	n, err := bus.History().Count(r.Context(), async.HistoryQuery{Command: command})
	r.Must(err)
	return n
}

func TestHowLongCommandsAreRemembered(t *testing.T) {
	const day = 24 * time.Hour
	// Each case has how long a mail, a bill with keep=90d, a greeting with keep=0, and then each with a ticket, last.
	for name, c := range map[string]struct {
		cfg  async.Config
		want [6]time.Duration
	}{
		"defaults": {async.Config{}, [6]time.Duration{day, 90 * day, 0, 7 * day, 90 * day, 7 * day}},
		"negative": {
			async.Config{HistoryRetention: -1}, [6]time.Duration{0, 90 * day, 0, 7 * day, 90 * day, 7 * day},
		},
		"short tickets": {
			async.Config{OutcomeRetention: time.Hour}, [6]time.Duration{day, 90 * day, 0, day, 90 * day, time.Hour},
		},
	} {
		for i, want := range c.want {
			t.Run(fmt.Sprint(name, i), func(t *testing.T) {
				inMemory(t, func(r *rig) {
					bus := r.CustomerWorker(c.cfg, nil)
					sends := []func(){
						func() { remember(r, bus, testjobs.CustomersMailCommand{}, i >= 3) },
						func() { remember(r, bus, testjobs.CustomersBillCommand{}, i >= 3) },
						func() { remember(r, bus, testjobs.CustomersGreetCommand{}, i >= 3) },
					}
					sends[i%3]()
					synctest.Wait()
					// A bus that works would have much to do in ninety days.
					r.Must(bus.Close())
					reader := r.Bus(async.Config{})
					time.Sleep(want - time.Second)
					if want > 0 && countHistory(r, reader, "") != 1 {
						r.Errorf("it is gone before %v", want)
					}
					time.Sleep(time.Second)
					if countHistory(r, reader, "") != 0 {
						r.Errorf("it is there after %v", want)
					}
				})
			})
		}
	}
}

func remember[R any](r *rig, bus *async.Bus, cmd async.Command[R], withTicket bool) {
	r.Helper()
	if !withTicket {
		r.Must(async.Send(r.Context(), bus, cmd))
		return
	}
	_, err := async.Submit(r.Context(), bus, cmd)
	r.Must(err)
}

func TestATicketEndsBeforeItsKeep(t *testing.T) {
	inMemory(t, func(r *rig) {
		bus := r.CustomerWorker(async.Config{OutcomeRetention: time.Minute}, nil)
		ticket, err := async.Submit(r.Context(), bus, testjobs.CustomersBillCommand{})
		r.Must(errors.Join(err, async.Send(r.Context(), bus, testjobs.CustomersBillCommand{})))
		time.Sleep(time.Minute + time.Second)
		for _, e := range r.History(bus, async.HistoryQuery{}, 2) {
			if _, err := async.Track[testjobs.CustomersBillCommand](
				r.Context(),
				bus,
				e.ID,
			); !errors.Is(
				err,
				async.ErrNotFound,
			) {
				r.Errorf("tracking %s, where %s was submitted: %v", e.ID, ticket.ID(), err)
			}
		}
	})
}

func TestTheLimitSparesTicketsAndKeep(t *testing.T) {
	inMemory(t, func(r *rig) {
		bus := r.CustomerWorker(async.Config{HistoryLimit: 3}, nil)
		for range 10 {
			remember(r, bus, testjobs.CustomersMailCommand{}, false)
			remember(r, bus, testjobs.CustomersBookCommand{}, true)
			remember(r, bus, testjobs.CustomersBillCommand{}, false)
		}
		time.Sleep(time.Second)
		got := []int{countHistory(r, bus, "mail"), countHistory(r, bus, "book"), countHistory(r, bus, "bill")}
		if !slices.Equal(got, []int{3, 10, 10}) {
			r.Errorf("the history has %v", got)
		}
	})
}

func TestBesideABrokerOnlySomeAreRemembered(t *testing.T) {
	besideAStore(t, func(r *rig) {
		bus := r.Bus(async.Config{})
		r.Must(errors.Join(backendtest.RegisterCustomers(bus), testjobs.RegisterJobs(bus, testjobs.Func(succeed)),
			bus.Start(r.Context())))
		remember(r, bus, testjobs.JobsDoCommand{}, false)
		remember(r, bus, testjobs.JobsThriceCommand{}, true)
		remember(r, bus, testjobs.CustomersBookCommand{}, false)
		time.Sleep(time.Second)
		got := []int{countHistory(r, bus, "do"), countHistory(r, bus, "thrice"), countHistory(r, bus, "book")}
		if !slices.Equal(got, []int{0, 1, 1}) {
			r.Errorf("the history has %v", got)
		}
	})
}

func TestTheFirstFailuresAndTheLatestAreKept(t *testing.T) {
	inMemory(t, func(r *rig) {
		bus := r.Worker(async.Config{}, func(context.Context, int) error {
			return errors.New(strings.Repeat("\"\x00é", 5000))
		})
		r.Must(async.Send(r.Context(), bus, testjobs.JobsDoCommand{}))
		r.AwaitDead(bus, 1)
		r.Must(bus.DeadLetters().Replay(r.Context(), onlyDeadLetter(r, bus).ID))
		time.Sleep(time.Minute)
		letter := onlyDeadLetter(r, bus)
		var attempts []int
		for _, f := range letter.Failures {
			attempts = append(attempts, f.Attempt)
			if !strings.HasPrefix(f.Error, "\"\x00é\"") {
				r.Errorf("a failure has %q", f.Error)
			}
		}
		want := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20}
		if !slices.Equal(attempts, want) || letter.Reason != async.DeadExhausted || letter.Replays != 1 ||
			letter.Failures[10].At.Sub(letter.Failures[9].At) < 150*time.Millisecond {
			r.Errorf("the dead letter is %s, with the tries %v", letter.Reason, attempts)
		}
	})
}

func TestWhatTheHistoryRefuses(t *testing.T) {
	inMemory(t, func(r *rig) {
		ctx, bus, now := r.Context(), r.CustomerWorker(async.Config{}, nil), time.Now()
		for q, want := range map[async.HistoryQuery]string{
			{Index: "Customer", Key: "1"}:              "did you mean customer?",
			{Index: "customer"}:                        "the key is empty",
			{Key: "1"}:                                 "needs a Command",
			{Command: "mail", Key: "1"}:                "give an Index",
			{Cursor: "bad"}:                            "the cursor is not",
			{Cursor: "MS54"}:                           "the cursor is not",
			{Since: now, Until: now.Add(-time.Second)}: "Until is before Since",
			{State: async.StateQueued}:                 "the backlog has such commands",
			{State: "done"}:                            "there is no state",
			{Queue: "heavi"}:                           "did you mean heavy?",
			{Limit: 1001}:                              "between 1 and 1000",
		} {
			_, err := bus.History().List(ctx, q)
			expectError(r, err, "async: list the history", want)
		}
		_, err := bus.History().Count(ctx, async.HistoryQuery{Limit: 1})
		expectError(r, err, "no Cursor or Limit")
		_, err = bus.Backlog().Cancel(ctx, async.BacklogQuery{Index: "customer"})
		expectError(r, err, "the key is empty")
		_, err = bus.DeadLetters().List(ctx, async.DeadQuery{Index: "client", Key: "1"})
		expectError(r, err, "no command has the index")
		_, err = bus.Erase(ctx, "", "1")
		expectError(r, err, "async: erase", "no command has the index")
		_, err = bus.Erase(ctx, "customer", "")
		expectError(r, err, "the key is empty")
		_, err = bus.To("elsewhere").Erase(ctx, "customer", "1")
		expectError(r, err, "is marked index=")
		_, err = bus.History().Resend(ctx, "")
		expectError(r, err, "the tracking number is empty")

		r.Publish(r.Open(r), "torn", `{"customer": "ann", "no`, "async-command", "mail")
		r.AwaitDead(bus, 1)
		_, err = bus.History().Resend(ctx, "torn")
		expectError(r, err, "its arguments were not kept")
	})
	onGoChannel(t, func(r *rig) {
		bus := r.Bus(async.Config{})
		_, listed := bus.History().List(r.Context(), async.HistoryQuery{})
		_, erased := bus.Erase(r.Context(), "customer", "1")
		for _, err := range []error{
			listed, erased, backendtest.RegisterCustomers(bus),
			async.Send(r.Context(), bus, testjobs.CustomersMailCommand{}),
		} {
			expectError(r, err, "needs a store")
		}
	})
}

func TestErasingRefusesATransaction(t *testing.T) {
	inMemory(t, func(r *rig) {
		var bus *async.Bus
		bus = r.CustomerWorker(async.Config{}, func(ctx context.Context, _, _ string, _ int) error {
			_, err := bus.Erase(ctx, "customer", "ann")
			return err
		})
		_, err := async.Call(r.Context(), bus, testjobs.CustomersPayCommand{})
		expectError(r, err, "cannot be part of the context's transaction")
	})
}

// unindexedPay is that command in a build whose mark has no index yet.
type unindexedPay testjobs.CustomersPayCommand

func (unindexedPay) AsyncSpec() async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: "pay", Tx: true}
}

func TestErasingWhatAnOlderBuildRuns(t *testing.T) {
	inMemory(t, func(r *rig) {
		ctx, old, eraser, release := r.Context(), r.Bus(async.Config{}), r.Bus(async.Config{}), make(chan struct{})
		r.Must(errors.Join(backendtest.RegisterCustomers(eraser),
			async.Register(old, "old", async.Handle(func(context.Context, unindexedPay) error {
				<-release
				return nil
			})),
			async.OnOutcome(old, func(context.Context, unindexedPay, async.Status[struct{}]) error {
				r.Error("the callback was told")
				return nil
			}), old.Start(ctx), async.Send(ctx, old, unindexedPay{Customer: "ann"})))
		synctest.Wait()
		n, err := eraser.Erase(ctx, "customer", "ann")
		close(release)
		time.Sleep(time.Second)
		if n != 1 || err != nil || countHistory(r, old, "") > 0 {
			r.Errorf("erased %d, %v, and the history has %d", n, err, countHistory(r, old, ""))
		}
	})
}

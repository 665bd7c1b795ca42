package async_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

// The message comes again, as after a crash between the commit and the ack.
func TestACommandThatCommittedIsNeverReportedDead(t *testing.T) {
	for name, metadata := range map[string][]string{
		"past its deadline": nil,
		"after ten crashes": {wire.Deadline, "", wire.Redelivered, "true", wire.Redeliveries, "9"},
		"held too long":     {wire.Deadline, "", wire.FormatVersion, "3", wire.HeldSince, "1999-01-01T00:00:00Z"},
	} {
		t.Run(name, func(t *testing.T) {
			besideAStore(t, func(r *rig) {
				seen, states := make(chan *message.Message, 10), make(chan async.State, 10)
				bus := r.Bus(async.Config{
					Middleware: []message.HandlerMiddleware{func(next message.HandlerFunc) message.HandlerFunc {
						return func(msg *message.Message) ([]*message.Message, error) {
							seen <- msg.Copy()
							return next(msg)
						}
					}},
				})
				r.Must(errors.Join(testjobs.RegisterAtomic(bus, testjobs.Func(succeed)),
					async.OnOutcome(
						bus, func(_ context.Context, _ testjobs.AtomicAskCommand, s async.Status[int]) error {
							states <- s.State
							return nil
						}), bus.Start(r.Context())))
				_, err := testjobs.NewAtomicProducer(bus).Ask(r.Context(), 1)
				r.Must(err)
				time.Sleep(time.Minute)
				again := <-seen
				for i := 0; i < len(metadata); i += 2 {
					again.Metadata[metadata[i]] = metadata[i+1]
				}
				r.Must(r.Open(r).Publish(r.Queue, again))
				time.Sleep(time.Minute)
				if state := <-states; state != async.StateSucceeded || len(states) > 0 || len(deadLetters(r, bus)) > 0 {
					r.Errorf("%s, %d more callbacks, and %+v", state, len(states), deadLetters(r, bus))
				}
			})
		})
	}
}

// doubtful is the memory backend, whose transactions commit through a function of the test's.
type doubtful struct {
	*memory.Backend
	store *doubtfulStore
}

type doubtfulStore struct {
	driver.Store
	commit func(context.Context, driver.Tx) error
}

func newDoubtful(r *rig, commit func(context.Context, driver.Tx) error) *rig {
	backend := r.Open(r).(*memory.Backend)
	return through(r, doubtful{backend, &doubtfulStore{backend.AsyncStore(), commit}})
}

func (b doubtful) AsyncDriver() driver.Driver {
	d := b.Backend.AsyncDriver()
	d.Store = b.store
	return d
}

func (s *doubtfulStore) Begin(ctx context.Context) (*driver.Tx, error) {
	tx, err := s.Store.Begin(ctx)
	if err == nil {
		inner, committing := *tx, false
		tx.Commit = func(ctx context.Context) error {
			committing = true
			return s.commit(ctx, inner)
		}
		tx.Rollback = func() {
			if !committing {
				inner.Rollback()
			}
		}
	}
	return tx, err
}

// once is a tx command with one attempt.
type once struct{}

func (once) AsyncSpec() async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: "once", Tx: true, Attempts: 1}
}

func TestTheCommitDecidesTheOutcome(t *testing.T) {
	hide := func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			_, _ = next(msg)
			return nil, nil
		}
	}
	for name, tt := range map[string]struct {
		commit     func(context.Context, driver.Tx) error
		middleware []message.HandlerMiddleware
		want       async.State
	}{
		"it lands after its timeout": {commit: func(ctx context.Context, tx driver.Tx) error {
			time.AfterFunc(5*time.Minute, func() { _ = tx.Commit(context.Background()) })
			<-ctx.Done()
			return ctx.Err()
		}, want: async.StateSucceeded},
		"middleware hides that it failed": {func(_ context.Context, tx driver.Tx) error {
			tx.Rollback()
			return errBroken
		}, []message.HandlerMiddleware{hide}, async.StateDead},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				bus := newDoubtful(r, tt.commit).Bus(async.Config{Middleware: tt.middleware})
				states := make(chan async.State, 10)
				r.Must(errors.Join(async.Register(bus, states,
					async.Handle(func(context.Context, once) error { return nil })),
					async.OnOutcome(bus, func(_ context.Context, _ once, s async.Status[struct{}]) error {
						states <- s.State
						return nil
					}), bus.Start(r.Context()), async.Send(r.Context(), bus, once{})))
				time.Sleep(time.Hour)
				state, letters := <-states, deadLetters(r, bus)
				if state != tt.want || len(states) > 0 || (len(letters) > 0) != (tt.want == async.StateDead) {
					r.Errorf("%s, %d more callbacks, and %+v", state, len(states), letters)
				}
			})
		})
	}
}

package backendtest

import (
	"context"
	"encoding/base64"
	"errors"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// secretive puts its key into each kind of step, and into its progress.
func secretive(ctx context.Context, s *Shop, key string, n int) error {
	_, err := async.Step(ctx, "look", func(context.Context) (string, error) { return "looked " + key, nil })
	_, chargeErr := s.Charge(ctx, "charged "+key, n)
	later := async.With(ctx, async.After(time.Hour))
	err = errors.Join(err, chargeErr, s.Notify(later, "told "+key, n),
		async.SetProgress(ctx, async.Progress{Cursor: "cursor " + key}))
	if n == 2 {
		_, innerErr := testjobs.NewPlansProducer(s.Bus).Run(ctx, "inner "+key, 1)
		return errors.Join(err, innerErr)
	}
	if n == 1 {
		_, awaitErr := AwaitPacked(ctx, "a", time.Hour)
		return errors.Join(err, awaitErr, s.Refund(context.WithoutCancel(ctx), key, n))
	}
	return err
}

func erasingAWorkflowReachesAllThatItHasCalled(r *Rig) {
	ctx, l := r.Context(), new(trail)
	s := r.ShopWorker(async.Config{}, secretive, l.task(nil))
	ended := r.Launch(s, "secret", 0)
	r.awaitState(ended, async.StateSucceeded)
	r.Launch(s, "secret", 2)
	r.AwaitWaiting(s.Bus, query{State: async.StateWaiting, Index: "key", Key: "inner secret"}, "the signal", 1)
	kept := r.Launch(s, "kept", 0)
	r.awaitState(kept, async.StateSucceeded)

	// Each of the three has a charge and a notice.
	r.counted(9)(s.Bus.Erase(ctx, "key", "secret"))
	if _, err := s.Bus.Steps(ctx, ended.ID()); !errors.Is(err, async.ErrNotFound) {
		r.Errorf("its steps gave %v", err)
	}
	r.counted(1)(s.Bus.Backlog().Cancel(ctx, query{Command: "notify"}))
	r.expectTrail(s, l, "charge 0", "charge 2", "charge 1", "charge 0")
	r.expectSteps(s, kept.ID(), `step look succeeded "looked kept"`, "call charge succeeded 0", "send notify succeeded")
	r.ExpectErased("secret")
	r.ExpectErased("/erasing/")
}

func anErasedCallAnswersSo(r *Rig) {
	ctx := r.Context()
	s := NewShop(r.Bus(async.Config{}))
	told := make(chan [3]error, 10)
	r.Must(errors.Join(s.Register(func(ctx context.Context, s *Shop, key string, _ int) error {
		customers := testjobs.NewCustomersProducer(s.Bus)
		_, first := customers.Bill(ctx, "ann", "secret", 0)
		_, signal := AwaitPacked(ctx, key, time.Hour)
		_, second := customers.Bill(ctx, "ann", "secret", 1)
		_, last := AwaitPacked(ctx, key, time.Hour)
		told <- [3]error{first, signal, second}
		return last
	}, new(trail).task(nil)), testjobs.RegisterCustomers(s.Bus, testjobs.Personal(
		func(ctx context.Context, _, _ string, n int) error {
			if n == 1 {
				<-ctx.Done()
			}
			return nil
		})), s.Bus.Start(ctx)))
	ticket := r.Launch(s, "a", 0)
	r.Must(s.Packed(ctx, "a", "secret parcel"))
	r.awaitSteps(s, ticket, 3)

	r.counted(1)(s.Bus.Erase(ctx, "parcel", "secret parcel"))
	r.counted(2)(s.Bus.Erase(ctx, "customer", "ann"))
	r.Must(s.Packed(ctx, "a", "box"))
	// It has acted on the signal.
	r.expectText(r.awaitState(ticket, async.StateDead).Err, "is erased")
	r.Must(s.Bus.DeadLetters().Replay(ctx, ticket.ID()))
	for _, err := range Receive(r, told) {
		if !errors.Is(err, async.ErrErased) {
			r.Errorf("it was told %v", err)
		}
	}
	r.awaitState(ticket, async.StateSucceeded)
	r.ExpectErased("secret")
}

func stepsAreEncrypted(r *Rig) {
	cipher, err := async.NewCipher(make([]byte, 32))
	r.Must(err)
	s := r.ShopWorker(async.Config{Cipher: cipher}, secretive, new(trail).task(nil))
	ticket := r.Launch(s, "a", 1)
	r.awaitSteps(s, ticket, 4)
	expectNothingPlain := func() {
		cursor := base64.StdEncoding.EncodeToString([]byte("cursor a"))
		for _, plain := range []string{"looked a", "charged a", "told a", `"parcel"`, cursor[:8]} {
			r.ExpectErased(plain)
		}
	}
	expectNothingPlain()
	r.Must(async.Send(r.Context(), s.Bus, testjobs.EventsPackedCommand{Key: "a", Parcel: "box"}))
	if status := r.awaitState(ticket, async.StateSucceeded); status.Progress.Cursor != "cursor a" {
		r.Errorf("its progress is %+v", status.Progress)
	}
	expectNothingPlain()
	steps, err := r.Bus(async.Config{}).Steps(r.Context(), ticket.ID())
	if err != nil || len(steps) != 5 || !steps[0].Encrypted || steps[0].Result != nil {
		r.Errorf("with no cipher, its steps are %+v, %v", steps, err)
	}
}

package backendtest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// Secret is in the arguments, results and listed errors that a cipher must hide.
const Secret = "swordfish"

// WithKeys returns a configuration whose cipher has a key for each of some letters.
func WithKeys(letters string) async.Config {
	var keys [][]byte
	for _, letter := range []byte(letters) {
		keys = append(keys, bytes.Repeat([]byte{letter}, 32))
	}
	cipher, err := async.NewCipher(keys...)
	if err != nil {
		panic(err)
	}
	return async.Config{Cipher: cipher}
}

func theBackendGetsNothingPlain(r *Rig) {
	ctx, texts := r.Context(), make(chan []byte, 1)
	r.Must(async.Send(ctx, r.Bus(WithKeys("a")), testjobs.JobsTextCommand{N: 1, Text: Secret}))
	backend, msg := r.intercept()
	if bytes.Contains(msg.Payload, []byte(Secret)) || msg.Metadata["async-version"] != "2" ||
		strings.Contains(fmt.Sprint(msg.Metadata), Secret) {
		r.Errorf("the backend has %s, with %v", msg.Payload, msg.Metadata)
	}
	r.Must(backend.Publish(r.Queue, msg))

	cfg := WithKeys("a")
	cfg.Middleware = []message.HandlerMiddleware{func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			texts <- msg.Payload
			return next(msg)
		}
	}}
	record, tries := Record(nil)
	r.Worker(cfg, record)
	if text := Receive(r, texts); Receive(r, tries).N != 1 || string(text) != `{"n":1,"text":"swordfish"}` {
		r.Errorf("the middleware got %s", text)
	}
}

func theStoreGetsNothingPlain(r *Rig) {
	ctx, told := r.Context(), make(chan string, 10)
	bus := r.customerBus(WithKeys("a"), endByNumber)
	r.Must(
		errors.Join(
			testjobs.RegisterFlow(bus, testjobs.Keyed(func(context.Context, string, int) error { return nil })),
			async.OnOutcome(
				bus,
				func(_ context.Context, cmd testjobs.CustomersPayCommand, s async.Status[string]) error {
					told <- cmd.Note + ": " + s.Result
					return nil
				},
			),
			bus.Start(ctx),
		),
	)
	sender := r.Bus(WithKeys("a"))
	customers, later := testjobs.NewCustomersProducer(sender), async.With(ctx, async.After(time.Hour))
	mail := testjobs.CustomersMailCommand{Customer: "ann", Note: Secret}

	if got, err := customers.Bill(ctx, "ann", Secret, 1); got != "ann swordfish 1" || err != nil {
		r.Errorf("the call has returned %q, %v", got, err)
	}
	_, err := customers.Bill(ctx, "ann", Secret, isRejected)
	if listed, _ := errors.AsType[*testjobs.NoteError](err); listed == nil || listed.Note != Secret {
		r.Errorf("the call has failed with %#v", err)
	}
	ticket, err := async.Submit(ctx, sender, testjobs.CustomersPayCommand{Customer: "ann", Note: Secret, N: 2})
	r.Must(err)
	if got, err := ticket.Wait(ctx); got != "ann swordfish 2" || err != nil || Receive(r, told) != Secret+": "+got {
		r.Errorf("the ticket has %q, %v", got, err)
	}
	r.Must(errors.Join(customers.Mail(ctx, "ann", Secret, alwaysFails),
		async.Send(later, sender, mail, async.Dedupe("key")), async.Send(later, sender, mail, async.Dedupe("key")),
		async.Send(later, sender, testjobs.FlowSameCommand{Key: Secret}),
		async.Send(later, bus, testjobs.FlowSameCommand{Key: Secret}),
		sender.Schedule(ctx, "daily", async.TimerConfig{Cron: "@daily"}, mail)))
	_, err = sender.Batch(ctx, mail, func(context.Context) error { return nil })
	r.Must(err)
	if err := async.Send(
		ctx,
		bus,
		testjobs.CustomersMailCommand{},
		async.Dedupe("key"),
	); !errors.Is(
		err,
		async.ErrKeyReused,
	) {
		r.Errorf("a key with other arguments: %v", err)
	}
	r.History(sender, async.HistoryQuery{Index: "customer", Key: "ann"}, 6)
	r.Eventually("one duplicate has replaced the other", func() bool {
		return len(r.Backlog(sender, async.BacklogQuery{Command: "same"})) == 1
	})

	if r.Dump != nil {
		digest := sha256.Sum256([]byte(`{"customer":"ann","note":"swordfish","n":0}`))
		r.ExpectErased(Secret)
		r.ExpectErased(hex.EncodeToString(digest[:]))
	}
	r.expectShown(sender, true)
	r.expectShown(r.Bus(async.Config{}), false)
	r.expectShown(r.Bus(WithKeys("b")), false)
	r.counted(1)(async.Withdraw(ctx, sender, testjobs.FlowSameCommand{Key: Secret}))
	_, err = async.Track[testjobs.CustomersPayCommand](ctx, r.Bus(async.Config{}), ticket.ID())
	if err == nil || !strings.Contains(err.Error(), "it is encrypted") {
		r.Errorf("tracking without the cipher: %v", err)
	}
}

// expectShown checks that each list has the secret, or else says that its arguments are encrypted.
func (r *Rig) expectShown(bus *async.Bus, isReadable bool) {
	r.Helper()
	ctx := r.Context()
	dead, err := bus.DeadLetters().List(ctx, async.DeadQuery{})
	schedules, schedulesErr := bus.Schedules(ctx, "")
	r.Must(errors.Join(err, schedulesErr))
	waiting := r.Backlog(bus, async.BacklogQuery{Command: "mail"})[0]
	paid := r.History(bus, async.HistoryQuery{Command: "pay"}, 1)[0]
	type shown struct {
		payload     []byte
		isEncrypted bool
	}
	for list, s := range map[string]shown{
		"the backlog":      {waiting.Payload, waiting.Encrypted},
		"the history":      {paid.Payload, paid.Encrypted},
		"a result":         {paid.Result, paid.Encrypted},
		"the dead letters": {dead.Letters[0].Payload, dead.Letters[0].Encrypted},
		"the schedules":    {schedules.Schedules[0].Payload, schedules.Schedules[0].Encrypted},
	} {
		if s.isEncrypted == isReadable || bytes.Contains(s.payload, []byte(Secret)) != isReadable ||
			!isReadable && s.payload != nil {
			r.Errorf("%s has %s, and says of encryption: %t", list, s.payload, s.isEncrypted)
		}
	}
}

func keysAreRotated(r *Rig) {
	ctx := r.Context()
	send := func(letters string, n int) error {
		cmd := testjobs.CustomersMailCommand{Customer: "ann", Note: Secret, N: n}
		return async.Send(ctx, r.Bus(WithKeys(letters)), cmd, async.Dedupe(fmt.Sprint(n)))
	}
	r.Must(errors.Join(send("a", 1), send("ab", 2), send("ba", 3)))
	if err := send("c", 4); err == nil || errors.Is(err, async.ErrMayRun) {
		r.Errorf("a process with another key has compared arguments: %v", err)
	}

	// A worker that has only the new key runs what it can, and the rest waits.
	ofAnn := async.HistoryQuery{Index: "customer", Key: "ann"}
	cfg := WithKeys("b")
	cfg.HoldTimeout = time.Millisecond
	early := r.CustomerWorker(cfg, nil)
	r.History(early, ofAnn, 1)
	onlooker := r.Bus(async.Config{})
	r.Eventually("the console tells of it", func() bool {
		waiting := r.Backlog(onlooker, async.BacklogQuery{State: async.StateQueued})
		return strings.Contains(strings.Join(r.Overview(onlooker).Problems, "\n"), "cannot decrypt") &&
			len(waiting) == 2 && waiting[0].WaitsFor == "a worker that can decrypt it"
	})
	r.Must(early.Close())

	both := r.CustomerWorker(WithKeys("ba"), nil)
	first := r.History(both, ofAnn, 3)
	first = slices.DeleteFunc(
		first,
		func(e async.HistoryEntry) bool { return numbersOf([]async.HistoryEntry{e})[0] != 1 },
	)
	r.Must(both.Close())
	// The new command has the new key, and a repeat is known without the old one.
	_, err := r.Bus(WithKeys("ba")).History().Resend(ctx, first[0].ID)
	r.Must(errors.Join(err, send("b", 1)))
	last := r.CustomerWorker(WithKeys("b"), nil)
	r.History(last, ofAnn, 4)
	r.expectNoRows(last)
	r.AwaitDead(last, 0)
}

func aCipherIsTurnedOn(r *Rig) {
	ctx, plain, keyed := r.Context(), r.Bus(async.Config{}), r.Bus(WithKeys("a"))
	bill := testjobs.CustomersBillCommand{Customer: "ann", Note: "plain"}
	ticket, err := async.Submit(ctx, plain, bill, async.Dedupe("key"))
	r.Must(errors.Join(err, async.Send(ctx, plain, testjobs.FlowSameCommand{Key: "plain"}, async.After(time.Hour))))

	repeat, err := async.Submit(ctx, keyed, bill, async.Dedupe("key"))
	if err != nil || repeat.ID() != ticket.ID() {
		r.Fatalf("the repeat has %v, %v", repeat, err)
	}
	if err := async.Send(
		ctx,
		keyed,
		testjobs.CustomersBillCommand{},
		async.Dedupe("key"),
	); !errors.Is(
		err,
		async.ErrKeyReused,
	) {
		r.Errorf("a key with other arguments: %v", err)
	}
	r.counted(1)(async.Withdraw(ctx, keyed, testjobs.FlowSameCommand{Key: "plain"}))

	// Whoever has sent a plain command can read its outcome.
	r.CustomerWorker(WithKeys("a"), nil)
	if got, err := ticket.Wait(ctx); got != "ann plain 0" || err != nil {
		r.Errorf("the ticket has %q, %v", got, err)
	}
	if got, err := async.Call(ctx, plain, bill); got != "ann plain 0" || err != nil {
		r.Errorf("the call has returned %q, %v", got, err)
	}
}

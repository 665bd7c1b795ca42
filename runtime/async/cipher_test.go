package async_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
)

func TestNewCipher(t *testing.T) {
	key := bytes.Repeat([]byte{1}, 32)
	_, err := async.NewCipher()
	expectError(t, err, "at least one key")
	_, err = async.NewCipher(key, []byte(hex.EncodeToString(key)))
	expectError(t, err, "key 2 of 2 has 64 bytes, and needs 32")

	cipher, _ := async.NewCipher(key)
	first, _ := cipher.Encrypt([]byte("text"), []byte("use"))
	second, _ := cipher.Encrypt([]byte("text"), []byte("use"))
	if plain, err := cipher.Decrypt(first, []byte("use")); string(plain) != "text" || bytes.Equal(first, second) {
		t.Errorf("%x and %x give %q, %v", first, second, plain, err)
	}
	second[len(second)/2]++
	for name, parts := range map[string][2][]byte{
		"another use": {first, nil}, "a changed byte": {second, []byte("use")}, "nothing": {nil, []byte("use")},
	} {
		if _, err := cipher.Decrypt(parts[0], parts[1]); err == nil {
			t.Errorf("it has decrypted %s", name)
		}
	}
}

// remote is a cipher whose server is down until a time.
type remote struct {
	async.Cipher
	downUntil atomic.Pointer[time.Time]
}

func (c *remote) failFor(d time.Duration) { c.downUntil.Store(new(time.Now().Add(d))) }

func (c *remote) isDown() bool {
	until := c.downUntil.Load()
	return until != nil && time.Now().Before(*until)
}

func (c *remote) Encrypt(plaintext, associatedData []byte) ([]byte, error) {
	if c.isDown() {
		return nil, errBroken
	}
	return c.Cipher.Encrypt(plaintext, associatedData)
}

func (c *remote) Decrypt(ciphertext, associatedData []byte) ([]byte, error) {
	if c.isDown() {
		panic("no answer")
	}
	return c.Cipher.Decrypt(ciphertext, associatedData)
}

func TestACipherFailsForAMinute(t *testing.T) {
	test := func(r *rig) {
		ctx, cipher := r.Context(), &remote{Cipher: backendtest.WithKeys("a").Cipher}
		var runs atomic.Int64
		worker := r.CustomerWorker(async.Config{Cipher: cipher, HoldTimeout: time.Second},
			func(_ context.Context, _, note string, _ int) error {
				if runs.Add(1) == 1 && note == "breaks it" {
					cipher.failFor(time.Minute)
				}
				return nil
			})
		sender := r.Bus(backendtest.WithKeys("a"))
		expect := func(cmd async.Command[string], wantRuns int64) {
			r.Helper()
			runs.Store(0)
			began := time.Now()
			ticket, err := async.Submit(ctx, sender, cmd)
			r.Must(err)
			got, err := ticket.Wait(ctx)
			status, _ := ticket.Status(ctx)
			if took := time.Since(began); !strings.HasPrefix(got, "ann") || err != nil || status.Attempts != 1 ||
				took < time.Minute || took > 90*time.Second || wantRuns > 0 && runs.Load() != wantRuns {
				r.Errorf("%+v has returned %q, %v after %v and %d runs: %+v", cmd, got, err, took, runs.Load(), status)
			}
		}

		cipher.failFor(time.Minute)
		err := async.Send(ctx, worker, testjobs.CustomersMailCommand{})
		if !errors.Is(err, errBroken) || errors.Is(err, async.ErrMayRun) {
			r.Errorf("a send has failed with %v", err)
		}
		expect(testjobs.CustomersBillCommand{Customer: "ann"}, 1)
		// A result waits for the cipher. A transaction is rolled back instead, and runs again.
		expect(testjobs.CustomersBillCommand{Customer: "ann", Note: "breaks it"}, 1)
		expect(testjobs.CustomersPayCommand{Customer: "ann", Note: "breaks it"}, 2)

		time.Sleep(time.Minute)
		if problems := r.Overview(worker).Problems; len(problems) > 0 || len(deadLetters(r, worker)) > 0 {
			r.Errorf("there are dead letters, or the problems %q", problems)
		}
	}
	inMemory(t, test)
	besideAStore(t, test)
}

func TestWhatCannotBeDecryptedWaitsWithNoStore(t *testing.T) {
	onGoChannel(t, func(r *rig) {
		cipher := &remote{Cipher: backendtest.WithKeys("a").Cipher}
		cipher.failFor(10 * time.Second)
		record, tries := backendtest.Record(nil)
		worker := r.Worker(async.Config{Cipher: cipher, HoldTimeout: time.Second}, record)
		r.Must(async.Send(r.Context(), r.Bus(backendtest.WithKeys("a")), testjobs.JobsDoCommand{N: 1}))
		time.Sleep(5 * time.Second)
		if problems := r.Overview(
			worker,
		).Problems; len(tries) > 0 ||
			!strings.Contains(fmt.Sprint(problems), "decrypt") {
			r.Errorf("it has run, or the problems are %q", problems)
		}
		if try := backendtest.Receive(r, tries); try.N != 1 || try.Attempt != 1 {
			r.Errorf("it has run as %+v", try)
		}
	})
}

func TestInlineAndNestedCallsWithACipher(t *testing.T) {
	inMemory(t, func(r *rig) {
		cfg := backendtest.WithKeys("a")
		cfg.Inline = []string{"mail", "pay"}
		var customers testjobs.Customers
		bus := r.Bus(cfg)
		customers = testjobs.NewCustomersProducer(bus)
		r.Must(errors.Join(
			testjobs.RegisterCustomers(bus, testjobs.Personal(func(ctx context.Context, _, note string, n int) error {
				if n == 0 {
					return &testjobs.NoteError{Note: note}
				}
				_, err := customers.Bill(ctx, "ann", note, 0)
				return err
			})),
			async.OnOutcome(bus, func(context.Context, testjobs.CustomersMailCommand, async.Status[struct{}]) error {
				return errBroken
			})))
		_, paid := customers.Pay(r.Context(), "ann", backendtest.Secret, 0)
		for _, err := range []error{paid, customers.Mail(r.Context(), "ann", backendtest.Secret, 1)} {
			if listed, _ := errors.AsType[*testjobs.NoteError](
				err,
			); listed == nil ||
				listed.Note != backendtest.Secret {
				r.Errorf("the call has failed with %#v", err)
			}
		}
		// The nested call is in the history, and the callback waits.
		store := r.Open(r).(async.Store).AsyncStore().(*memq.Store)
		if dump := string(store.Dump()); strings.Contains(dump, backendtest.Secret) ||
			!strings.Contains(dump, "mail#outcome") || countHistory(r, bus, "bill") != 1 {
			r.Errorf("the store has %s", dump)
		}
	})
}

// keylessBook is that command as a build whose mark has no order sends it, so a worker has to decrypt it for its key.
type keylessBook testjobs.CustomersBookCommand

func (keylessBook) AsyncSpec() async.Spec[struct{}] { return async.Spec[struct{}]{Name: "book"} }

func TestAnOutageOfTheCipherKeepsTheOrder(t *testing.T) {
	inMemory(t, func(r *rig) {
		cipher, sender := &remote{Cipher: backendtest.WithKeys("a").Cipher}, r.Bus(backendtest.WithKeys("a"))
		for n := range 5 {
			r.Must(async.Send(r.Context(), sender, keylessBook{N: n}))
		}
		cipher.failFor(10 * time.Second)
		ran := make(chan int, 5)
		worker := r.CustomerWorker(async.Config{Cipher: cipher}, func(_ context.Context, _, _ string, n int) error {
			ran <- n
			return nil
		})
		time.Sleep(5 * time.Second)
		if problems := r.Overview(worker).Problems; !strings.Contains(fmt.Sprint(problems), "cipher is not working") {
			r.Errorf("the problems are %q", problems)
		}
		for want := range 5 {
			if got := backendtest.Receive(r, ran); got != want {
				r.Fatalf("%d has run, where %d was next", got, want)
			}
		}
	})
}

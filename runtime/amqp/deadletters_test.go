package amqp_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// bury stores dead letters with the IDs 0 to count-1, without running them.
func (r rig) bury(count int, command func(n int) string) {
	const callers = 256
	backend := r.Open(r)
	var wg sync.WaitGroup
	for first := range callers {
		wg.Go(func() {
			for n := first; n < count; n += callers {
				msg := message.NewMessage(strconv.Itoa(n), fmt.Appendf(nil, `{"n":%d}`, n))
				msg.Metadata[wire.Command] = command(n)
				dead := wire.DeadLetter(msg, wire.Death{
					Reason:   "permanent",
					At:       time.Now(),
					Attempts: 1,
					Error:    "broken",
				})
				if err := backend.Publish(wire.DeadTopic(r.Queue), dead); err != nil {
					r.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func (r rig) driver() driver.Driver { return r.Open(r).(driver.Provider).AsyncDriver() }

func (r rig) expectDead(dead *async.DeadLetters, command string, want int) {
	r.Helper()
	if n, err := dead.Count(r.Context(), command); n != want || err != nil {
		r.Errorf("Count(%q) = %d, %v; want %d", command, n, err, want)
	}
}

// Every other letter stays, so each needs an ack of its own, over several batches and channels.
func manyDeadLetters(r rig) {
	const each = 1500
	r.bury(2*each, func(n int) string { return []string{"do", "thrice"}[n%2] })
	dead := r.Bus(async.Config{}).DeadLetters()
	if letter, err := dead.Get(r.Context(), "2999"); letter.Command != "thrice" || err != nil {
		r.Errorf("got %+v, %v", letter, err)
	}
	if n, err := dead.ReplayCommand(r.Context(), "do"); n != each || err != nil {
		r.Errorf("replayed %d, %v", n, err)
	}
	r.expectDead(dead, "", each)
	r.expectDead(dead, "thrice", each)
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	ran := map[int]bool{}
	for range each {
		n := backendtest.Receive(r, tries).N
		if ran[n] || n%2 != 0 {
			r.Fatalf("%d ran, which was not replayed or has run", n)
		}
		ran[n] = true
	}
	if n, err := dead.DeleteCommand(r.Context(), "thrice"); n != each || err != nil {
		r.Errorf("deleted %d, %v", n, err)
	}
	r.expectDead(dead, "", 0)
}

func stoppedSearch(r rig) {
	const letters = 2000
	r.bury(letters, func(int) string { return "do" })
	deadLetters, dead := r.driver().DeadLetters, r.Bus(async.Config{}).DeadLetters()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	var calls atomic.Int64
	_, err := deadLetters.Remove(ctx, wire.DeadTopic(r.Queue), driver.Match{Command: "do"},
		func(*message.Message) error {
			if calls.Add(1) == 100 {
				cancel()
			}
			return nil
		})
	progress := fmt.Sprintf("stopped after %d of the %d messages", calls.Load(), letters)
	if !errors.Is(err, context.Canceled) || calls.Load() == letters || !strings.Contains(err.Error(), progress) {
		r.Errorf("got %v, want %q", err, progress)
	}
	// On a slow machine the last acks may be lost, which leaves their letters.
	left, err := dead.Count(r.Context(), "")
	r.Must(err)
	if left < letters-int(calls.Load()) {
		r.Fatalf("%d are left after %d calls", left, calls.Load())
	}

	refused := errors.New("refused")
	removed, err := deadLetters.Remove(r.Context(), wire.DeadTopic(r.Queue), driver.Match{Command: "do"},
		func(msg *message.Message) error {
			return map[string]error{"1999": refused}[msg.UUID]
		})
	if !errors.Is(err, refused) {
		r.Errorf("got %v", err)
	}
	r.expectDead(dead, "", left-removed)
	_, err = dead.Get(r.Context(), "1999")
	r.Must(err)
}

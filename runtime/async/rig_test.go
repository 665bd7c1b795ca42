package async_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

type rig = backendtest.Rig

var errBroken = errors.New("broken")

// inMemory runs a test on a memory backend and a fake clock. It fails if any goroutine outlives Close.
func inMemory(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		backend := memory.New()
		t.Cleanup(func() { _ = backend.Close() })
		test(over(t, backend))
	})
}

// onGoChannel is like inMemory, on a Watermill pair with no store.
func onGoChannel(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		channel := gochannel.NewGoChannel(gochannel.Config{}, watermill.NopLogger{})
		t.Cleanup(func() { _ = channel.Close() })
		test(over(t, async.FromWatermill(channel, channel)))
	})
}

// besideAStore is like onGoChannel, with a memory store.
func besideAStore(t *testing.T, test func(*rig)) {
	t.Helper()
	onGoChannel(t, func(r *rig) {
		store := memory.New()
		r.Cleanup(func() { _ = store.Close() })
		r.OpenStore = func(testing.TB) async.Store { return store }
		test(r)
	})
}

func over(t testing.TB, backend async.Backend) *rig {
	return backendtest.NewRig(t, func(testing.TB) async.Backend { return backend })
}

func succeed(context.Context, int) error { return nil }

func fail(context.Context, int) error { return errBroken }

func expectError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func deadLetters(r *rig, bus *async.Bus) []async.DeadLetter {
	r.Helper()
	synctest.Wait()
	page, err := bus.DeadLetters().List(r.Context(), async.DeadQuery{})
	r.Must(err)
	return page.Letters
}

func onlyDeadLetter(r *rig, bus *async.Bus) async.DeadLetter {
	r.Helper()
	letters := deadLetters(r, bus)
	if len(letters) != 1 {
		r.Fatalf("dead letters: %+v", letters)
	}
	return letters[0]
}

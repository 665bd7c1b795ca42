package svc

import (
	"context"
	"fmt"
	"testing"

	"app/harness"
)

type impl struct{}

func (impl) Track(_ context.Context, attrs map[string]any, d Draft) (any, error) {
	return fmt.Sprintf("%T %s %d", attrs["n"], d.Text, len(d.cache)), nil
}

func TestTheAcceptedLossIsTheOnlyOne(t *testing.T) {
	q := harness.Queue(t)
	if err := RegisterTracker(q.Bus, impl{}); err != nil {
		t.Fatal(err)
	}
	got, err := NewTrackerProducer(q.Bus).Track(t.Context(), map[string]any{"n": 1}, Draft{"kept", []byte("lost")})
	if got != "float64 kept 0" || err != nil {
		t.Fatal(got, err)
	}
}

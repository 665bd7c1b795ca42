package wire

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

func TestHeadroomHoldsAllThatConsumersAdd(t *testing.T) {
	msg := message.NewMessage("id", nil)
	msg.Metadata = message.Metadata{Command: "do", ValuePrefix + "tenant": strings.Repeat("x", 3000)}
	sent, long, at := Size(msg.Metadata), strings.Repeat("é", MaxError), time.Unix(1e9, 999_999_999)
	for _, key := range []string{Attempt, Redeliveries, Replays} {
		SetCount(msg.Metadata, key, math.MaxInt32)
	}
	for _, key := range []string{Due, HeldSince, Looked} {
		SetTime(msg.Metadata, key, at)
	}
	msg.Metadata[LastError] = long
	dead := DeadLetter(msg, Death{Reason: "exhausted", At: at, Attempts: math.MaxInt32, Error: long, Stack: long})
	for text, md := range map[string]message.Metadata{
		LastError: msg.Metadata,
		DeadError: dead.Metadata,
		DeadStack: dead.Metadata,
	} {
		before := Size(md)
		fitted, ok := Fit(md, sent+Headroom)
		if !ok || Size(fitted) > sent+Headroom || SentSize(fitted) != sent || len(fitted[text]) < 100 ||
			Size(md) != before {
			t.Errorf("%s: %t, with %d bytes for %d, and %q", text, ok, Size(fitted), sent, fitted[text])
		}
		if _, ok := Fit(md, sent); ok {
			t.Errorf("%s: it fits with no headroom", text)
		}
	}
}

package wire

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

func TestADeadLetterIsReplayedWithoutItsHistory(t *testing.T) {
	msg := message.NewMessage("id", []byte("payload"))
	msg.Metadata = message.Metadata{Command: "do", Tracked: "true", "trace": "a", Attempt: "5", Replays: "2"}
	for _, key := range []string{Due, Deadline, ReplyTo, Redeliveries, Redelivered, HeldSince, Looked, LastError} {
		msg.Metadata[key] = "history"
	}
	before := maps.Clone(msg.Metadata)
	death := Death{Reason: "exhausted", At: time.Unix(1e9, 7).UTC(), Attempts: 5, Error: "broken", Stack: "main.go:1"}
	dead := DeadLetter(msg, death)
	// With a due time, a backend would hide the letter.
	if got := ReadDeath(dead.Metadata); got != death || dead.Metadata[Due] != "" || !maps.Equal(msg.Metadata, before) {
		t.Errorf("the letter has %v, and the command %v", dead.Metadata, msg.Metadata)
	}
	replay := Replay(dead)
	want := message.Metadata{Command: "do", Tracked: "true", "trace": "a", Attempt: "1", Replays: "3"}
	if replay.UUID != "id" || string(replay.Payload) != "payload" || !maps.Equal(replay.Metadata, want) ||
		ReadDeath(dead.Metadata) != death {
		t.Errorf("the replay is %s %s %v", replay.UUID, replay.Payload, replay.Metadata)
	}
}

func TestAnyMessageMakesADeadLetterThatABrokerTakes(t *testing.T) {
	huge := strings.Repeat("é", 40<<10)
	for name, test := range map[string]struct{ command, padding, kept string }{
		"a large entry":         {"do", huge, "do"},
		"a large name":          {huge, "", strings.Repeat("é", 126) + "…"},
		"just within the limit": {"do", huge[:MaxMetadata-100], "do"},
	} {
		msg := message.NewMessage(huge, nil)
		msg.Metadata = message.Metadata{Command: test.command, "padding": test.padding, "trace": "a"}
		dead := DeadLetter(msg, Death{Reason: "malformed", Error: huge, Stack: huge})
		md := dead.Metadata
		if Size(md) > 64<<10 || len(dead.UUID) > MaxID || md[Command] != test.kept || md["trace"] != "a" ||
			(md["padding"] == test.padding) != (test.padding != huge) {
			t.Errorf("%s: %d bytes, an ID of %d, and %.40q", name, Size(md), len(dead.UUID), md)
		}
	}
}

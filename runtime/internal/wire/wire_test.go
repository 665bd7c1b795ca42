package wire

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// The keys are spelled out, since producers in other languages depend on them.
func TestReadGivesEachKeyItsField(t *testing.T) {
	second := func(n int) time.Time { return time.Date(2026, 1, 2, 3, 4, n, 0, time.UTC) }
	got, err := Read(message.Metadata{
		"async-command":      "do",
		"async-version":      "1",
		"async-reply-to":     "shop.reply.a",
		"async-store":        "s",
		"async-tracked":      "true",
		"async-attempt":      "2",
		"async-redeliveries": "3",
		"async-replays":      "4",
		"async-tick-index":   "5",
		"async-tick-count":   "6",
		"async-sent":         "2026-01-02T03:04:01Z",
		"async-due":          "2026-01-02T03:04:02Z",
		"async-deadline":     "2026-01-02T03:04:03Z",
		"async-held-since":   "2026-01-02T03:04:04Z",
		"async-looked":       "2026-01-02T03:04:05Z",
		"async-tick":         "2026-01-02T03:04:06Z",
	})
	want := Header{
		Command: "do", Version: 1, ReplyTo: "shop.reply.a", Store: "s", Tracked: true,
		Attempt: 2, Redeliveries: 3, Replays: 4, TickIndex: 5, TickCount: 6,
		Sent: second(1), Due: second(2), Deadline: second(3), HeldSince: second(4), Looked: second(5), Tick: second(6),
	}
	if got != want || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestReadNamesABadKeyAndKeepsTheRest(t *testing.T) {
	for _, test := range []struct{ key, value string }{
		{Attempt, "-1"},
		{Attempt, "1.5"},
		{Redeliveries, "1073741824"},
		{Due, "soon"},
		{Deadline, "2026-01-02 03:04:05"},
		{ReplyTo, "shop"},
		{ReplyTo, "shop.reply.a b"},
		{ReplyTo, "shop.reply." + strings.Repeat("a", 245)},
	} {
		got, err := Read(message.Metadata{Command: "do", Replays: "7", test.key: test.value})
		want := Header{Command: "do", Attempt: 1, Replays: 7}
		if got != want || err == nil || !strings.Contains(err.Error(), test.key) {
			t.Errorf("%s=%.30q gave %+v, %v", test.key, test.value, got, err)
		}
	}
	if _, err := Read(nil); err == nil || !strings.Contains(err.Error(), Command) {
		t.Errorf("with no metadata: %v", err)
	}
}

func TestATimeIsStoredInUTCToTheNanosecond(t *testing.T) {
	md, at := message.Metadata{}, time.Date(2026, 1, 2, 3, 4, 5, 6, time.FixedZone("east", 3600))
	SetTime(md, Due, at)
	if md[Due] != "2026-01-02T02:04:05.000000006Z" || !DueTime(md).Equal(at) {
		t.Errorf("%q is read as %v", md[Due], DueTime(md))
	}
}

func TestOnlyTheCallersMetadataIsInherited(t *testing.T) {
	md := message.Metadata{
		Command:                    "do",
		Due:                        "x",
		"async-of-a-later-release": "x",
		ValuePrefix + "tenant":     "a",
		"traceparent":              "b",
	}
	got := Inherited(md)
	if !maps.Equal(got, message.Metadata{ValuePrefix + "tenant": "a", "traceparent": "b"}) || len(md) != 5 {
		t.Errorf("got %v, and left %v", got, md)
	}
}

package wire

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
)

func TestACauseLeavesOutWhatDiffersBetweenCommands(t *testing.T) {
	for text, want := range map[string]string{
		"order 17: no such customer a@example.com":        "order …: no such customer …",
		"dial tcp 10.0.0.7:443: connection refused":       "dial tcp …: connection refused",
		"POST /v2/charges: HTTP 503 (code: 17), after 2s": "POST …: HTTP 503 (code: 17), after …",
		"broken\r\n\tat line 3":                           "broken",
	} {
		if got := CauseOf(message.Metadata{DeadReason: Permanent, DeadError: text}).Pattern; got != want {
			t.Errorf("%q gives %q", text, got)
		}
	}
	got := CauseOf(message.Metadata{DeadReason: Malformed, DeadError: "it does not fit (the card is secret)"}).Pattern
	if got != "it does not fit" {
		t.Errorf("a decoder's error gives %q", got)
	}
}

package nats

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
)

func TestAHeaderThatAnotherProgramHasChangedWins(t *testing.T) {
	msg := message.NewMessage(" id", nil)
	msg.Metadata = message.Metadata{"kept": "a\nb", "changed": "a\nb", "Nats-Rollup": "all"}
	header := encode("q", msg).Header
	header.Set("changed", "c")
	msg.Metadata["changed"] = "c"
	if got := decode(header, nil); !got.Equals(msg) || header.Get("Nats-Rollup") != "" {
		t.Errorf("%q became %q %q", header, got.UUID, got.Metadata)
	}
}

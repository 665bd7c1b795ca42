package sqlq

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// stored returns what an insert has in the columns that make up a message.
func stored(msg *message.Message) (row Row, id, command []byte) {
	b := Messages([]driver.Envelope{{Message: msg}})
	id, command = b.Column("id").Bytes[0], b.Column("command").Bytes[0]
	return Row{
		Row:      driver.Row{ID: string(id), Command: string(command)},
		Metadata: b.Column("metadata").Texts[0],
		Payload:  b.Column("payload").Bytes[0],
	}, id, command
}

func TestAnyMessageSurvivesItsRow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	text := func() string {
		parts := []string{"&", "=", "%", "%41", "+", " ", ";", "\x00", "\xff", "é", "a"}
		var s strings.Builder
		for range random.IntN(4) {
			s.WriteString(parts[random.IntN(len(parts))])
		}
		return s.String()
	}
	for range 2000 {
		msg := message.NewMessage(text(), []byte(text()))
		for range random.IntN(4) {
			msg.Metadata[text()] = text()
		}
		if random.IntN(2) == 0 {
			msg.Metadata[wire.Command] = text()
		}
		row, _, _ := stored(msg)
		got := row.Message()
		if got.UUID != msg.UUID || !bytes.Equal(got.Payload, msg.Payload) || !maps.Equal(got.Metadata, msg.Metadata) {
			t.Fatalf("%q was stored as %q, and read as %q", msg.Metadata, row.Metadata, got.Metadata)
		}
		if !utf8.ValidString(row.Metadata) || strings.Contains(row.Metadata, "\x00") {
			t.Fatalf("a text column cannot hold %q", row.Metadata)
		}
	}
}

func TestARowHasNoNullAndNoMarkOfRedelivery(t *testing.T) {
	msg := message.NewMessage("", nil)
	msg.Metadata[wire.Redelivered] = "true"
	row, id, command := stored(msg)
	if id == nil || command == nil || row.Payload == nil || row.Metadata != "" {
		t.Errorf("got %#v", row)
	}
}

func TestMetadataThatAnotherProgramWroteBadlyIsKept(t *testing.T) {
	for stored, want := range map[string]message.Metadata{
		"async-due=100%":      {wire.Due: "100%"},
		"a=1;b=2":             {"a": "1;b=2"},
		"&flag&&a=b+c&":       {"flag": "", "a": "b c"},
		"async-command=other": {},
	} {
		want[wire.Command] = "do"
		row := Row{Row: driver.Row{Command: "do"}, Metadata: stored}
		if got := row.Message().Metadata; !maps.Equal(got, want) {
			t.Errorf("%q was read as %q", stored, got)
		}
	}
}

// SQLite's clock has whole milliseconds.
func TestMicrosIsNeverEarly(t *testing.T) {
	for wait, want := range map[time.Duration]int64{-time.Second: 0, 0: 0, 1: 1000, time.Second: 1_001_000} {
		if got := Micros(wait); got != want {
			t.Errorf("Micros(%v) = %d, want %d", wait, got, want)
		}
	}
}

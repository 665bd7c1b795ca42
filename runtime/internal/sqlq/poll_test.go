package sqlq_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// A transaction that commits late leaves its rows behind a reader's cursor.
// The first topic has a backlog that nobody takes.
func TestThePollFindsARowBehindTheCursorOfEachTopic(t *testing.T) {
	r := newRig(t)
	readers := map[string]<-chan *message.Message{}
	for _, topic := range []string{"a", "b", "c", "d"} {
		messages, err := r.backend.Subscribe(driver.WithSubscribeOptions(t.Context(),
			driver.SubscribeOptions{Prefetch: 1}),
			topic)
		r.Must(err)
		r.Must(r.Commit(t.Context(), driver.Write{
			Put: []driver.Envelope{{Topic: topic, Message: message.NewMessage("first", nil)}},
		}))
		if first := backendtest.Receive(t, messages); topic != "a" {
			first.Ack()
		}
		readers[topic] = messages
	}
	r.exec(`INSERT INTO asyncgen_messages (topic, due, id, command, payload)
		SELECT value, 1, CAST('late' AS BLOB), x'', x'' FROM json_each('["a", "a", "b", "d"]')`)
	for _, topic := range []string{"b", "d"} {
		if got := backendtest.Receive(t, readers[topic]).UUID; got != "late" {
			t.Errorf("%s gave %s", topic, got)
		}
	}
}

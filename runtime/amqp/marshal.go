package amqp

import (
	"fmt"
	"math"
	"strings"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// frameOverhead is what a frame of headers has besides the metadata and the ID: its
// own fields, the names of ours, and the counts that the broker adds to a delivery.
const frameOverhead = 160

// room is how much metadata a message can have. Its headers go in one frame, which other clients have to read too.
func (s *session) room(msg *message.Message) int {
	return min(s.frame, usualFrame) - frameOverhead - len(msg.UUID)
}

// checkRoom refuses a command whose retries or dead letter might not fit in a frame.
func (s *session) checkRoom(msg *message.Message) error {
	if size, limit := wire.SentSize(msg.Metadata), s.room(msg)-wire.Headroom; size > limit {
		return s.overFrame(size, limit)
	}
	return nil
}

func (s *session) overFrame(size, limit int) error {
	return driver.TooLarge(refusal{
		fmt.Errorf("the metadata has %d bytes, over the %d that a frame_max of %d leaves",
			size, limit, min(s.frame, usualFrame)),
	})
}

func overMaxBody(size int, limit int64) error {
	return driver.TooLarge(refusal{
		fmt.Errorf("the payload has %d bytes, over the broker's max_message_size of %d", size, limit),
	})
}

// marshal refuses what would fail, besides this message, the others on its channel or connection.
func (s *session) marshal(msg *message.Message) (amqp091.Publishing, error) {
	if limit := s.maxBody.Load(); limit > 0 && int64(len(msg.Payload)) > limit {
		return amqp091.Publishing{}, overMaxBody(len(msg.Payload), limit)
	}
	md, ok := wire.Fit(msg.Metadata, s.room(msg))
	if !ok {
		return amqp091.Publishing{}, s.overFrame(wire.Size(md), s.room(msg))
	}
	p, err := wamqp.DefaultMarshaler{}.Marshal(&message.Message{UUID: msg.UUID, Metadata: md, Payload: msg.Payload})
	for key := range p.Headers {
		if len(key) > math.MaxUint8 {
			return p, refusal{fmt.Errorf("the metadata key %.40q… is over 255 bytes", key)}
		}
		if isTransport(key) {
			delete(p.Headers, key)
		}
	}
	return p, err
}

// unmarshal cannot fail, where watermill-amqp's does on any header that is not a string.
func unmarshal(d *amqp091.Delivery) *message.Message {
	msg := message.NewMessage("", d.Body)
	for key, value := range d.Headers {
		if isTransport(key) {
			continue
		}
		var text string
		switch value := value.(type) {
		case nil:
		case string:
			text = value
		case []byte:
			text = string(value)
		case time.Time:
			text = value.UTC().Format(time.RFC3339)
		default:
			text = fmt.Sprint(value)
		}
		if key == wamqp.DefaultMessageUUIDHeaderKey {
			msg.UUID = text
		} else {
			msg.Metadata[key] = text
		}
	}
	return msg
}

// isTransport reports a header that describes one passage through the broker,
// and is no metadata of the message. RabbitMQ would refuse or act on a copy.
func isTransport(key string) bool {
	switch key {
	case "x-death", "x-delivery-count", "x-acquired-count", "CC", "BCC", stepEndHeader:
		return true
	}
	return strings.HasPrefix(key, "x-first-death-") || strings.HasPrefix(key, "x-last-death-")
}

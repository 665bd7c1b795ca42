package amqp

import (
	"fmt"
	"math"
	"strings"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// maxHeaders keeps a message's headers within one frame; more would close the connection.
const maxHeaders = 120 << 10

// marshal refuses what would fail, besides this message, the others on its channel.
func marshal(msg *message.Message) (amqp091.Publishing, error) {
	if size := wire.Size(msg.Metadata) + len(msg.UUID); size > maxHeaders {
		return amqp091.Publishing{}, fmt.Errorf("the metadata has %d bytes, over the limit of %d", size, maxHeaders)
	}
	p, err := wamqp.DefaultMarshaler{}.Marshal(msg)
	for key := range p.Headers {
		if len(key) > math.MaxUint8 {
			return p, fmt.Errorf("the metadata key %.40q… is over 255 bytes", key)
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

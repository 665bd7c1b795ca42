package sqlq

import (
	"net/url"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Columns is what [Row.Scan] reads.
const Columns = "seq, due, lease, id, command, metadata, payload, " + Cancelled

// Row is a stored message.
type Row struct {
	// Seq, Due and Token are read; Token is 0 without a lease.
	Seq, Due, Token int64
	// Cancelled is 1 if it has a flag.
	Cancelled int
	// Topic, Wait and Keep are written. A Keep of 0 is for ever.
	Topic      string
	Wait, Keep time.Duration

	ID, Command []byte
	// Metadata is a URL query, which is readable and holds any bytes.
	Metadata string
	Payload  []byte
}

// rowOverhead stands for a row's other columns, and its entries in the indexes.
const rowOverhead = 1 << 10

// size is the bytes that r takes up, about.
func (r *Row) size() int { return rowOverhead + len(r.Payload) }

// Scan reads [Columns], and then more.
func (r *Row) Scan(from Scanner, more ...any) error {
	return from.Scan(append([]any{
		&r.Seq, &r.Due, &r.Token, &r.ID, &r.Command, &r.Metadata, &r.Payload, &r.Cancelled,
	}, more...)...)
}

// CollectRows returns a reader of [Columns] that adds each row to a list.
func CollectRows(rows *[]Row) func(Scanner) error {
	return func(from Scanner) error {
		*rows = append(*rows, Row{})
		return (*rows)[len(*rows)-1].Scan(from)
	}
}

// Micros rounds d up, to a time that no database's clock can reach early.
func Micros(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return (d + time.Millisecond).Microseconds()
}

func rowOf(p driver.Envelope) Row {
	msg := p.Message
	// No column is null, so no slice is nil.
	return Row{
		Topic: p.Topic, Wait: p.Wait, ID: []byte(msg.UUID), Command: []byte(msg.Metadata[wire.Command]),
		Metadata: encodeMetadata(msg.Metadata), Payload: orEmpty(msg.Payload),
	}
}

func encodeMetadata(md message.Metadata) string {
	query := make([]byte, 0, 128)
	for key, value := range md {
		if key == wire.Command && value != "" || key == wire.Redelivered || key == wire.Cancelled {
			continue
		}
		if len(query) > 0 {
			query = append(query, '&')
		}
		query = append(append(append(query, url.QueryEscape(key)...), '='), url.QueryEscape(value)...)
	}
	return string(query)
}

// pair is one entry of the metadata, as it is stored.
func pair(key, value string) string { return url.QueryEscape(key) + "=" + url.QueryEscape(value) }

func orEmpty(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}

func (r *Row) message() *message.Message {
	msg := message.NewMessage(string(r.ID), r.Payload)
	r.decode(msg.Metadata)
	if r.Cancelled != 0 {
		msg.Metadata[wire.Cancelled] = "true"
	}
	return msg
}

func (r *Row) decode(md message.Metadata) message.Metadata {
	// url.ParseQuery would drop a pair that another program wrote badly, where the bus should see it.
	for entry := range strings.SplitSeq(r.Metadata, "&") {
		if key, value, _ := strings.Cut(entry, "="); entry != "" {
			md[unescape(key)] = unescape(value)
		}
	}
	if len(r.Command) > 0 {
		md[wire.Command] = string(r.Command)
	}
	return md
}

func unescape(s string) string {
	if text, err := url.QueryUnescape(s); err == nil {
		return text
	}
	return s
}

package sqlq

import (
	"net/url"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// Columns starts each reading of a row.
	// The switches are packed into one, as are two numbers, since each column costs a driver something.
	Columns = `seq, topic, state, due, token, sent, started, id, command, target, mark, order_key, limit_key, rate_key,
		unique_key, priority, stamp, line, turn, start_at, since, wait_key, gather_key, expires_at,
		elements + 65536 * size,
		own + 2 * once + 4 * debounced + 8 * is_nested + 16 * compared + 32 * replaced + 64 * erased +
		128 * stepped + 256 * cancelling + 512 * ` + flagged + `, {now}`
	// MessageColumns is what [CollectMessages] reads.
	MessageColumns = Columns + `, metadata, {payload}`
	// BareColumns is that without the payloads, of which a page might not fit in memory.
	BareColumns = Columns + `, metadata, {no bytes}`
)

// Row is a stored message.
type Row struct {
	driver.Row
	// Now is the database's time at the reading.
	Now int64
	// Metadata is a URL query, which is readable and holds any bytes.
	Metadata string
	Payload  []byte
}

// SeqsOf returns the number of each row.
func SeqsOf(rows []Row) []int64 {
	seqs := make([]int64, len(rows))
	for i := range rows {
		seqs[i] = rows[i].Seq
	}
	return seqs
}

// rowOverhead stands for a row's other columns, and its entries in the indexes.
const rowOverhead = 1 << 10

// sizeOf is the bytes that a message takes up, about.
func sizeOf(msg *message.Message) int { return rowOverhead + len(msg.Payload) }

// rowReader reads [Columns], and then more. All rows of a result share one, and so its list of pointers.
type rowReader struct {
	Row
	id, command             []byte
	state, switches, locked int
	weight                  int64
	into                    []any
}

func (r *rowReader) columns(more ...any) []any {
	return append([]any{
		&r.Seq, &r.Topic, &r.state, &r.Due, &r.Token, &r.Sent, &r.Started, &r.id, &r.command, &r.Target,
		&r.Mark, &r.Order, &r.Limit, &r.Rate, &r.Unique, &r.Priority, &r.Stamp,
		&r.Line, &r.Turn, &r.StartAt, &r.Since, &r.WaitKey, &r.Gather, &r.Expires, &r.weight, &r.switches, &r.Now,
	}, more...)
}

// collect returns a reader that adds each row to a list.
func (r *rowReader) collect(rows *[]Row) func(Scanner) error {
	return func(from Scanner) error {
		err := from.Scan(r.into...)
		r.ID = string(r.id)
		r.Command = string(r.command)
		r.State = driver.State(r.state)
		r.Running = r.Token != 0 && r.Due > r.Now
		r.Locked = r.locked != 0
		r.Elements = int(r.weight % 65536)
		r.Size = int(r.weight / 65536)
		switches := [...]*bool{
			&r.Own,
			&r.Once,
			&r.Debounced,
			&r.Nested,
			&r.Compared,
			&r.Replaced,
			&r.Erased,
			&r.Stepped,
			&r.Cancelling,
			&r.Flagged,
		}
		for i, on := range switches {
			*on = r.switches>>i&1 != 0
		}
		*rows = append(*rows, r.Row)
		return err
	}
}

// CollectMessages returns a reader of [MessageColumns] that adds each row to a list.
func CollectMessages(rows *[]Row) func(Scanner) error {
	r := new(rowReader)
	r.into = r.columns(&r.Metadata, &r.Payload)
	return r.collect(rows)
}

// CollectRows returns a reader of [Columns] and one more, which is 1 if the row is locked. It adds each row to a list.
func CollectRows(rows *[]Row) func(Scanner) error {
	r := new(rowReader)
	r.into = r.columns(&r.locked)
	return r.collect(rows)
}

// ByPlace orders rows as a claim takes them.
func ByPlace(a, b Row) int { return a.Place().Compare(b.Place()) }

// Micros rounds d up, to a time that no database's clock can reach early.
func Micros(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return (d + time.Millisecond).Microseconds()
}

// EncodeMetadata leaves out the command's name, which has a column.
func EncodeMetadata(md message.Metadata) string {
	query := make([]byte, 0, 128)
	for key, value := range md {
		if key == wire.Command && value != "" || key == wire.Redelivered {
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

// Message returns the row as one.
func (r *Row) Message() *message.Message {
	msg := message.NewMessage(r.ID, r.Payload)
	// url.ParseQuery would drop a pair that another program wrote badly, where the bus should see it.
	for entry := range strings.SplitSeq(r.Metadata, "&") {
		if key, value, _ := strings.Cut(entry, "="); entry != "" {
			msg.Metadata[unescape(key)] = unescape(value)
		}
	}
	if r.Command != "" {
		msg.Metadata[wire.Command] = r.Command
	}
	return msg
}

func (r *Row) found() driver.Found {
	return driver.Found{Entry: driver.Entry{Cursor: r.Position().String(), Message: r.Message()}, Row: r.Row}
}

func unescape(s string) string {
	if text, err := url.QueryUnescape(s); err == nil {
		return text
	}
	return s
}

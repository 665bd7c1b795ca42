package migration

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// earlierOutcome is the record that each tracked command had.
type earlierOutcome struct {
	outcome wire.Outcome
	Dropped bool `json:"dropped"`
	// InRow says that the store had the message too. Unsettled says that it was cancelled, and that no worker knew yet.
	InRow     bool `json:"in_row"`
	Unsettled bool `json:"unsettled"`
}

func (o *earlierOutcome) read(value []byte) error {
	return errors.Join(json.Unmarshal(value, o), json.Unmarshal(value, &o.outcome))
}

// ended is a row of the history.
type ended struct {
	*wire.Outcome
	service string
	expires int64
}

// convertOutcome needs to add nothing for a command that has its row.
func (c *conversion) convertOutcome(r record, out *converted, lastSeq int64) {
	var old earlierOutcome
	if old.read(r.value) != nil {
		return
	}
	o := &old.outcome
	row, hasRow := c.rows[r.name]
	hasEnded := o.Final() && !old.Unsettled
	switch {
	case hasRow && (!hasEnded || o.State == wire.Dead && row.state == driver.Dead):
		return
	case !hasEnded && !old.InRow:
		c.standIn(r.service, &old, &out.inBroker, lastSeq)
		return
	case !hasEnded:
		o.State = wire.Dead
		o.Finished = time.UnixMicro(c.now)
		const deleted = "its message was deleted from the store before it had finished"
		o.Reply = wire.Reply{Error: &wire.Failure{Text: deleted}}
	case o.Error != nil:
		o.Error.Dropped = old.Dropped
	}
	// Its worker was killed between the outcome and the ack. A batch counts a member only with the ack.
	if hasRow && o.State != wire.Dead && row.state.IsUnfinished() && !row.isMember {
		out.unacked = append(out.unacked, row.seq)
	}
	out.ended = append(out.ended, ended{o, r.service, r.expires})
}

// standIn adds the row of a tracked command whose message a broker has.
func (c *conversion) standIn(service string, old *earlierOutcome, rows *restored, lastSeq int64) {
	o := &old.outcome
	msg := messageOf(o)
	c.nameDedupeKey(o.ID, msg.Metadata)
	wire.SetCount(msg.Metadata, wire.Attempt, o.Attempts+o.Snoozes+1)
	if !o.Due.IsZero() {
		wire.SetTime(msg.Metadata, wire.Due, o.Due)
	}
	if o.Error != nil && !o.Error.Cancelled {
		msg.Metadata[wire.LastError] = wire.Cut(o.Error.Text, wire.MaxLastError)
	}
	rows.add(driver.Row{
		Seq: lastSeq + int64(len(rows.rows)) + 1, Topic: service, State: driver.InBroker, Due: c.now,
		Sent: micros(o.Sent), Started: micros(o.Started),
		ID: o.ID, Command: o.Command, Own: true, Flagged: old.Unsettled,
	}, msg)
}

func messageOf(o *wire.Outcome) *message.Message {
	msg := message.NewMessage(o.ID, []byte(o.Arguments))
	wire.Stamp(msg.Metadata, o.Command, o.Sent)
	msg.Metadata[wire.Tracked] = "true"
	return msg
}

func micros(t time.Time) int64 { return max(0, t.UnixMicro()) }

func historyOf(list []ended) sqlq.Bulk {
	type field = sqlq.Field[ended]
	return sqlq.BulkOf(`{history}`, list,
		field{Name: "service", Text: func(e *ended) string { return e.service }},
		field{Name: "topic", Text: func(e *ended) string { return e.service }},
		field{Name: "state", Text: func(e *ended) string { return e.State }},
		field{Name: "batch", Expression: `''`},
		field{Name: "index1", Expression: `''`},
		field{Name: "index2", Expression: `''`},
		field{Name: "index3", Expression: `''`},
		field{Name: "caller", Expression: `''`},
		field{Name: "journal", Expression: `''`},
		field{Name: "steps", Expression: `0`},
		field{Name: "parent", Expression: `{no bytes}`},
		field{Name: "limited", Expression: `0`},
		field{Name: "kind", Int: func(e *ended) int64 {
			return sqlq.KindNumber(
				driver.Kind{Service: e.service, Topic: e.service, Command: e.Command, State: e.State},
			)
		}},
		field{Name: "ticket_until", Int: func(e *ended) int64 { return e.expires }},
		field{Name: "attempts", Int: func(e *ended) int64 { return int64(e.Attempts) }},
		field{Name: "sent", Int: func(e *ended) int64 { return micros(e.Sent) }},
		field{Name: "started", Int: func(e *ended) int64 { return micros(e.Started) }},
		field{Name: "ended", Int: func(e *ended) int64 { return micros(e.Finished) }},
		field{Name: "expires", Int: func(e *ended) int64 { return e.expires }},
		field{Name: "id", Bytes: func(e *ended) []byte { return []byte(e.ID) }},
		field{Name: "command", Bytes: func(e *ended) []byte { return []byte(e.Command) }},
		field{Name: "metadata", Text: func(e *ended) string {
			return sqlq.EncodeMetadata(messageOf(e.Outcome).Metadata)
		}},
		field{Name: "payload", Bytes: func(e *ended) []byte { return e.Arguments }},
		field{Name: "result", Bytes: func(e *ended) []byte { return e.Result }},
		field{Name: "error", Bytes: func(e *ended) []byte {
			if e.Error == nil {
				return nil
			}
			return wire.Marshal(e.Error)
		}},
	)
}

package migration

import (
	"cmp"
	"context"
	"path"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The earlier releases had a command's state in the name of its topic, and in these keys of its metadata.
const (
	oldFlow       = "async-flow"
	oldDebounce   = "async-debounce"
	oldNested     = "async-nested"
	oldRow        = "async-row"
	oldSuperseded = "async-superseded"
	oldTarget     = "async-target"

	cancelledSuffix = ".backlog.cancelled"
)

// restored is some rows, with their messages.
type restored struct {
	rows    []driver.Row
	put     []driver.Envelope
	flagged []driver.Row
}

func (r *restored) add(row driver.Row, msg *message.Message) {
	r.rows = append(r.rows, row)
	r.put = append(r.put, driver.Envelope{Message: msg, Own: row.Own})
	if row.Flagged {
		r.flagged = append(r.flagged, row)
	}
}

func (r *restored) bulks() []sqlq.Bulk {
	return []sqlq.Bulk{sqlq.Restored(r.rows, r.put), sqlq.Flags(r.flagged)}
}

func (c *conversion) moveMessages(ctx context.Context, w sqlq.Writer) (more bool, err error) {
	last, more, err := endOfPage(ctx, c, w, `{old messages}`, `seq`, `payload`, c.lastSeq)
	if err != nil || !more {
		return false, err
	}
	const page = ` FROM {old messages} WHERE seq > $1 AND seq <= $2`
	var moved restored
	err = c.query(ctx, w, `SELECT seq, topic, due, lease, coalesce(expires, 0), id, command, metadata, payload`+page,
		func(from sqlq.Scanner) error {
			var old sqlq.Row
			var id, command []byte
			var expires int64
			err := from.Scan(&old.Seq, &old.Topic, &old.Due, &old.Token, &expires, &id, &command, &old.Metadata,
				&old.Payload)
			old.ID, old.Command = string(id), string(command)
			// Only a reply expired without having been cancelled.
			// Its caller has stopped, and flow control needs no notices.
			isReply := expires != 0 && !strings.HasSuffix(old.Topic, cancelledSuffix)
			if err == nil && !isReply && !strings.HasSuffix(old.Topic, " flow.wakes") {
				msg := old.Message()
				moved.add(c.rowOf(old.Row, msg.Metadata), msg)
			}
			return err
		}, c.lastSeq, last)
	if err == nil {
		err = insert(ctx, w, moved.bulks()...)
	}
	if err == nil {
		err = c.exec(ctx, w, `DELETE`+page, c.lastSeq, last)
	}
	c.lastSeq = last
	return true, err
}

// rowOf returns the row that a message of an earlier release is today, and changes its metadata to match.
func (c *conversion) rowOf(old driver.Row, md message.Metadata) driver.Row {
	row := driver.Row{Seq: old.Seq, Due: cmp.Or(old.Due, c.now), ID: old.ID, Command: old.Command}
	row.Sent = min(row.Due, c.now)
	if sent := wire.Time(md, wire.Sent); !sent.IsZero() {
		row.Sent = sent.UnixMicro()
	}
	if old.Token != 0 {
		// No process of the earlier release may go on renewing it.
		row.Token = old.Seq
	}
	if old.Token != 0 || wire.Count(md, wire.Attempt) > 1 || wire.Count(md, wire.DeadAttempts) > 0 {
		// Only a ticket has kept the time.
		row.Started = cmp.Or(c.tries[row.ID].started, row.Sent)
	}
	c.place(&row, old.Topic, md)
	if md[oldFlow] != "" && row.Own {
		c.giveKeys(&row, old.Topic, md)
	}
	if c.flagged[row.Seq] || row.Own && c.tries[row.ID].withdrawn {
		row.Flagged = row.State.IsUnfinished()
	}
	if row.State == driver.Cancelled || row.Flagged && row.Token == 0 {
		row = row.CancelledAt(c.now)
		row.Flagged = false
	}
	row.Replaced = md[oldSuperseded] != ""
	c.nameDedupeKey(row.ID, md)
	for _, key := range []string{oldFlow, oldDebounce, oldNested, oldRow, oldSuperseded, oldTarget} {
		delete(md, key)
	}
	return row
}

// nameDedupeKey has a command's metadata name any key that it holds, so that its end can free that.
func (c *conversion) nameDedupeKey(id string, md message.Metadata) {
	if key, found := c.keys[id]; found {
		md[wire.DedupeRecord] = key.key
		wire.SetTime(md, wire.DedupeUntil, time.UnixMicro(key.expires))
	}
}

// place gives a row its topic and its state, and says whether it is the store's own.
func (c *conversion) place(row *driver.Row, topic string, md message.Metadata) {
	if wire.IsReminders(topic) {
		row.Topic, row.State, row.Own = topic, driver.Ready, true
		return
	}
	queue, _, storeOnly := strings.Cut(topic, " ")
	// To a bus whose store is another database, this one is only a broker.
	isTrackedHere := md[wire.Tracked] != "" && cmp.Or(md[wire.Store], c.storeID) == c.storeID
	row.Own = storeOnly || isTrackedHere
	if target := md[oldTarget]; target != "" && strings.HasSuffix(topic, wire.OutboxTopic("")) {
		if !row.Own {
			row.Topic, row.State, row.Target = topic, driver.Ready, target
			return
		}
		// A command that has a ticket no longer goes through the broker.
		queue = target
	}
	row.Topic, row.State = driver.Locate(strings.TrimSuffix(queue, cancelledSuffix))
	if strings.HasSuffix(topic, cancelledSuffix) {
		row.State = driver.Cancelled
	}
	if !row.State.IsUnfinished() {
		row.Own = row.Own || md[oldFlow]+md[wire.Batch]+md[wire.AfterBatch]+md[wire.Scheduled] != ""
	}
}

// giveKeys leaves the mark empty, so that a worker checks the keys against its own. Old and new commands of one key
// form one sequence, since today's keys are made from the same digests.
func (c *conversion) giveKeys(row *driver.Row, topic string, md message.Metadata) {
	service, keys := c.serviceOf(row.Topic), map[string]string{}
	for gate := range strings.FieldsSeq(md[oldFlow]) {
		if kind, digest, ok := strings.Cut(gate, "/"); ok {
			keys[kind] = wire.FlowKey(kind, service, digest)
		}
	}
	// The name of a line or of a ready topic ends in its level.
	level := wire.LevelIn(md, wire.LevelIn(map[string]string{wire.Priority: path.Base(topic)}, wire.Normal))
	row.Priority = int(wire.Normal - level)
	if row.State == driver.Dead {
		if md[wire.Holds] != "" && keys[wire.Order] != "" {
			row.Order, row.Turn = keys[wire.Order], driver.Holds
		}
		return
	}
	row.Order, row.Limit, row.Rate, row.Unique = keys[wire.Order], keys[wire.Limit], keys[wire.Rate], keys[wire.Unique]
	row.Nested = md[oldNested] != ""
	if row.State == driver.Cancelled {
		row.Compared = true
	} else {
		row.State = driver.ReadyAt(level)
	}
	if row.Token == 0 {
		c.giveTimes(row, md)
	}
	if row.Order != "" && (c.holders[row.Seq] || row.Token != 0) {
		row.Turn = driver.Holds
	}
}

// giveTimes is for a row that waits. In an inbox it was due at once, whatever its metadata said.
func (c *conversion) giveTimes(row *driver.Row, md message.Metadata) {
	if due := wire.DueTime(md); !due.IsZero() {
		row.StartAt = due.UnixMicro()
		row.Due = max(row.Due, row.StartAt)
	} else if md[wire.Replays] != "" {
		row.StartAt = row.Due
	}
	row.Turn = row.StartAt
	if row.Unique == "" || row.State == driver.Cancelled {
		return
	}
	row.State = driver.New
	row.Due = min(row.Due, c.now)
	if row.Debounced = md[oldDebounce] != ""; row.Debounced {
		delete(md, wire.Due)
	}
}

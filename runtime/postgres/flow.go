package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// flowStatements each work on all the rows of one round of flow control.
type flowStatements struct {
	now, heads, unlockedHead, rows, records, page, nextTopic, shift, remove, set, unset string
}

func newFlowStatements(d sqlq.Dialect) flowStatements {
	// asRead finds the row of c, if that is unchanged and unlocked.
	// Only the primary key has the order that it asks for.
	const asRead = ` CROSS JOIN LATERAL (SELECT ctid AS address, topic, due, lease FROM {messages}
		WHERE seq = ANY (ARRAY[c.seq]) ORDER BY seq FOR UPDATE SKIP LOCKED) AS r
		WHERE r.topic = c.was_topic AND r.due = c.was_due AND r.lease = c.was_lease`
	return flowStatements{
		now: d.SQL(`SELECT {now}`),
		heads: d.SQL(`SELECT r.*, h.place FROM unnest($1::text[], $2::bool[], $3::bigint[]) WITH ORDINALITY AS h (name,
			due_only, size, place) CROSS JOIN LATERAL (
			SELECT ` + sqlq.LookColumns + sqlq.Flagged + ` FROM {messages}
			WHERE topic = h.name AND due <= CASE WHEN h.due_only THEN (SELECT {now}) ELSE 9223372036854775807 END
			ORDER BY due, seq LIMIT h.size) AS r`),
		unlockedHead: d.SQL(`SELECT ` + sqlq.LookColumns + sqlq.Flagged +
			` FROM {messages} WHERE topic = $1 ORDER BY due, seq LIMIT $2 FOR UPDATE SKIP LOCKED`),
		rows: d.SQL(`SELECT ` + sqlq.LookColumns + sqlq.Flagged +
			` FROM {messages} WHERE seq = ANY ($1::bigint[]) ORDER BY seq`),
		records:   d.SQL(`SELECT ` + sqlq.RecordColumns + ` FROM {records} WHERE key = ANY ($1::text[]) ORDER BY key`),
		page:      d.SQL(sqlq.RecordPage),
		nextTopic: d.SQL(sqlq.NextTopic),
		shift: d.SQL(`WITH next AS MATERIALIZED (SELECT r.address, c.* FROM
				unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[], $5::text[], $6::bigint[], $7::bigint[],
				$8::bigint[], $9::text[])
				AS c (seq, was_topic, was_due, was_lease, to_topic, to_lease, to_due, keep, to_metadata)` + asRead + `)
			UPDATE {messages} AS m SET topic = to_topic, lease = to_lease, due = to_due + CASE WHEN to_lease = 0 THEN 0
			ELSE (SELECT {now}) END,
				expires = (SELECT {now}) + nullif(keep, 0), metadata = coalesce(nullif(to_metadata, ''), metadata)
			FROM (SELECT address, to_topic, to_lease, to_due, keep, to_metadata FROM next) AS next
			WHERE m.ctid = next.address
			RETURNING seq, CASE WHEN to_lease <> 0 THEN payload END, ` + sqlq.Flagged),
		remove: d.SQL(`DELETE FROM {messages} WHERE ctid = ANY (ARRAY(SELECT r.address FROM
			unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[]) AS c (seq, was_topic, was_due,
			was_lease)` + asRead + `)) RETURNING seq, NULL::bytea, 0`),
		set: d.SQL(insertRecords + sqlq.ReplaceRecord),
		unset: d.SQL(`DELETE FROM {records}
			WHERE ctid = ANY (ARRAY(SELECT ctid FROM {records} WHERE key = ANY ($1::text[]) ORDER BY key))`),
	}
}

func (db *database) Look(ctx context.Context, q driver.Query) (found driver.Found, err error) {
	conn, err := db.own.Acquire(ctx)
	if err != nil {
		return found, err
	}
	defer conn.Release()
	batch := new(pgx.Batch)
	batch.Queue("SELECT " + steering)
	db.queueLook(batch, q, &found)
	err = db.send(ctx, conn, batch)
	return found, err
}

func (w *writer) LockFlow(service string) { w.flowLock = lockID(w.db.schema, "flow "+service) }

func (w *writer) Look(ctx context.Context, q driver.Query) (found driver.Found, err error) {
	batch := w.batch()
	if w.flowLock != 0 {
		// Each later statement sees all that the lock's last holder did.
		batch.Queue(`SELECT pg_advisory_xact_lock($1)`, w.flowLock)
		w.flowLock = 0
	}
	w.db.queueLook(batch, q, &found)
	err = w.send(ctx, batch, false)
	return found, err
}

func (db *database) queueLook(batch *pgx.Batch, q driver.Query, found *driver.Found) {
	statements := &db.statements.flow
	queue(batch, statements.now, nil, sqlq.ScanInto(&found.Now))
	if found.Heads = make([][]driver.Row, len(q.Heads)); len(q.Heads) > 0 {
		topics, dueOnly, limits := make([]string, len(q.Heads)), make([]bool, len(q.Heads)), make([]int64, len(q.Heads))
		for i, h := range q.Heads {
			if topics[i], dueOnly[i], limits[i] = h.Topic, h.DueOnly, int64(h.Limit); h.Unlocked {
				queue(batch, statements.unlockedHead, []any{h.Topic, h.Limit},
					sqlq.CollectLooked(found, &found.Heads[i]))
				limits[i] = 0
			}
		}
		queue(batch, statements.heads, []any{topics, dueOnly, limits}, func(from sqlq.Scanner) error {
			var place int
			row, err := sqlq.ScanLooked(from, found.Now, &place)
			// This statement has begun later than the one that read the time.
			if err == nil && row.Due <= q.Heads[place-1].DueBy(found.Now) {
				found.Heads[place-1] = append(found.Heads[place-1], row)
			}
			return err
		})
	}
	if len(q.Seqs) > 0 {
		queue(batch, statements.rows, []any{q.Seqs}, sqlq.CollectLooked(found, &found.Rows))
	}
	if len(q.Keys) > 0 {
		queue(batch, statements.records, []any{q.Keys}, sqlq.CollectRecords(&found.Records))
	}
	if q.Page > 0 {
		queue(batch, statements.page, sqlq.PageArgs(q), sqlq.CollectRecords(&found.Page))
	}
	if q.NextTopic != "" {
		queue(batch, statements.nextTopic, sqlq.NextTopicArgs(q), sqlq.ScanInto(&found.NextTopic))
	}
}

func (w *writer) Arrange(ctx context.Context, a sqlq.Arrangement) (changed []sqlq.Row, err error) {
	batch, statements := w.batch(), &w.db.statements
	collect := func(from sqlq.Scanner) error {
		var r sqlq.Row
		err := from.Scan(&r.Seq, &r.Payload, &r.Cancelled)
		changed = append(changed, r)
		return err
	}
	if len(a.Deletes) > 0 {
		queue(batch, statements.flow.remove, asRead(a.Deletes), collect)
	}
	if n := len(a.Shifts); n > 0 {
		topics := make([]string, n)
		tokens := make([]int64, n)
		dues := make([]int64, n)
		keeps := make([]int64, n)
		metadata := make([]string, n)
		for i, s := range a.Shifts {
			topics[i] = s.To.Topic
			tokens[i] = s.To.Token
			dues[i] = s.To.Due
			keeps[i] = sqlq.Micros(s.To.Keep)
			metadata[i] = s.To.Metadata
			if s.To.Token != 0 {
				dues[i] = sqlq.Micros(s.To.Wait)
			}
		}
		queue(batch, statements.flow.shift, append(asRead(a.Shifts), topics, tokens, dues, keeps, metadata), collect)
	}
	if len(a.Insert) > 0 {
		batch.Queue(statements.insert, rowColumns(a.Insert)...)
	}
	if len(a.Set) > 0 {
		batch.Queue(statements.flow.set, recordColumns(a.Set)...)
	}
	if len(a.Unset) > 0 {
		batch.Queue(statements.flow.unset, a.Unset)
	}
	for _, topic := range a.Tell {
		batch.Queue(`SELECT pg_notify('asyncgen', $1)`, "0 0 "+topic)
	}
	err = w.send(ctx, batch, false)
	return changed, err
}

// asRead returns the lists of the numbers, topics, due times and tokens that rows were read with.
func asRead(shifts []sqlq.Shift) []any {
	n := len(shifts)
	seqs, topics, dues, tokens := make([]int64, n), make([]string, n), make([]int64, n), make([]int64, n)
	for i, s := range shifts {
		seqs[i], topics[i], dues[i], tokens[i] = s.From.Seq, s.From.Topic, s.From.Due, s.From.Token
	}
	return []any{seqs, topics, dues, tokens}
}

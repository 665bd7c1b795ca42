package postgres

import "github.com/asyncgen/asyncgen/runtime/internal/sqlq"

// statements are PostgreSQL's own.
type statements struct {
	// These each work on a whole step's rows.
	held, remove, update, release, renew, set, add, insert, claim string
	// lock and move take their lists as text, which any driver can pass.
	lock, move string
	// These run in the application's transactions, which are not steered, and so search no table that grows.
	lockRecord, insertOne, insertMany string
	// ended returns those of a list of transactions that have, and the time.
	ended string
	flow  flowStatements
}

const insertRecords = `INSERT INTO {records} (key, version, value, expires)
	SELECT key, version, value, {now} + keep
	FROM unnest($1::text[], $2::bigint[], $3::bytea[], $4::bigint[]) AS r (key, version, value, keep) `

// insertRows gives the rows their numbers in the order of the lists.
const insertRows = `INSERT INTO {messages} (topic, due, expires, id, command, metadata, payload)
	SELECT topic, (SELECT {now}) + wait, (SELECT {now}) + nullif(keep, 0), id, command, metadata, payload
	FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bytea[], $5::bytea[], $6::text[], $7::bytea[])
		AS r (topic, wait, keep, id, command, metadata, payload)`

func newStatements(d sqlq.Dialect) statements {
	// Tokens are unique, so a row that is in a list of numbers and in a list of tokens is one of the pairs.
	const held = ` FROM {messages} WHERE seq = ANY ($1::bigint[]) AND lease = ANY ($2::bigint[]) ORDER BY seq`
	const seqs = `(SELECT $1::text::bigint[])::bigint[]`
	const listed = ` FROM {messages} WHERE seq = ANY (` + seqs + `) ORDER BY seq`
	free := unlocked(held)
	return statements{
		held:    d.SQL(`SELECT lease` + held),
		remove:  d.SQL(`DELETE FROM {messages}` + free + ` RETURNING lease`),
		update:  d.SQL(sqlq.Updated + free),
		release: d.SQL(`UPDATE {messages} SET lease = 0, due = {now}` + free),
		renew:   d.SQL(`UPDATE {messages} SET due = {now} + $3` + free + ` RETURNING lease`),
		set:     d.SQL(insertRecords + sqlq.Overwrite + ` RETURNING key`),
		add:     d.SQL(insertRecords + sqlq.AddToRecord),
		insert:  d.SQL(insertRows),
		claim: d.SQL(`WITH next AS MATERIALIZED (SELECT ctid AS address, due, lease ` + sqlq.Claimable +
			` FOR UPDATE SKIP LOCKED)
			UPDATE {messages} AS m SET lease = $7 + seq, due = (SELECT {now} + $8) FROM next WHERE m.ctid = next.address
			RETURNING seq, next.due, next.lease, id, command, metadata, payload, ` + sqlq.Flagged),

		lock: d.SQL(`SELECT seq, due, lease, topic` + listed + ` FOR UPDATE SKIP LOCKED`),
		move: d.SQL(`UPDATE {messages} SET topic = $2, due = $3, expires = $3 + nullif($4::bigint, 0),
			metadata = coalesce((SELECT string_to_array($5::text, ' '))[array_position(` + seqs + `, seq)], metadata)` +
			unlocked(listed)),

		lockRecord: d.SQL(`WITH attempt AS MATERIALIZED (SELECT pg_try_advisory_xact_lock($5::bigint) AS locked),
			written AS (INSERT INTO {records} (key, version, value, expires)
				SELECT $1::text, $2::bigint, $3::bytea, {now} + $4::bigint FROM attempt
				WHERE locked ` + sqlq.Overwrite + ` RETURNING 1)
			SELECT locked, EXISTS (SELECT FROM written) FROM attempt`),
		insertOne: d.SQL(`INSERT INTO {messages} (topic, due, expires, id, command, metadata, payload)
			SELECT $1::text, {now} + $2, {now} + nullif($3::bigint, 0), $4::bytea, $5::bytea, $6::text, $7::bytea
			FROM {schema} WHERE id = $8 AND ` + d.Place + ` = $9
			RETURNING pg_current_xact_id()::text, {now}, set_config('asyncgen.quiet', 'on', true)`),

		insertMany: d.SQL(`WITH added AS (` + insertRows + `
			WHERE (SELECT set_config('asyncgen.quiet', 'on', true) FROM {schema}
			WHERE id = $8 AND ` + d.Place + ` = $9) IS NOT NULL RETURNING 1)
			SELECT pg_current_xact_id()::text, {now} FROM added LIMIT 1`),
		ended: d.SQL(`SELECT ARRAY(SELECT xid FROM unnest($1::text[]) AS xid
			WHERE pg_visible_in_snapshot(xid::xid8, pg_current_snapshot())), {now}`),
		flow: newFlowStatements(d),
	}
}

package postgres

import (
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// statements are those of PostgreSQL's own that are always the same. bulk.go builds the rest.
type statements struct {
	// These each work on a whole step's rows.
	held, renew, claim, contents, expire, unset string
	// These are a round's. A search finds its rows by their numbers.
	lockClaimable, lockKeys, now, nowAndOrigin string
	// These run in the application's transactions.
	lockWaiting, markDone string
	// ended returns those of a list of transactions that have, and the time.
	ended string
}

const (
	// bySeqs finds the messages whose numbers are in a list. Only the primary key has that order.
	bySeqs = ` FROM {messages} WHERE seq = ANY ($1::bigint[]) ORDER BY seq`
	// lockBySeq is the search of [sqlq.Look.Seqs].
	lockBySeq = `SELECT ` + sqlq.Columns + `, {locked if free} FROM {messages} AS m WHERE {seq is $1}`
)

func newStatements(d sqlq.Dialect) statements {
	// Tokens are unique, so a row that is in a list of numbers and in a list of tokens is one of the pairs.
	const held = ` FROM {messages} WHERE seq = ANY ($1::bigint[]) AND token = ANY ($2::bigint[]) ORDER BY seq`
	const owned = `(SELECT address, keep FROM unnest($1::text[], $2::bytea[], $3::bigint[]) AS r (key, of, keep)
		CROSS JOIN LATERAL (SELECT ctid AS address FROM {records} WHERE name = ANY (ARRAY[key]) AND owner = of
			ORDER BY name FOR UPDATE SKIP LOCKED) AS found)`
	asBefore := strings.Replace(sqlq.MessageColumns, "due, token, sent, started",
		"was_due, was_token, sent, was_started", 1)
	return statements{
		held:  d.SQL(`SELECT token` + held),
		renew: d.SQL(`UPDATE {messages} SET due = {now} + $3` + unlocked(held) + ` RETURNING token`),
		claim: d.SQL(`WITH next AS MATERIALIZED (
				SELECT ctid AS address, due AS was_due, token AS was_token, started AS was_started` + sqlq.Claimable + `
				FOR UPDATE SKIP LOCKED)
			UPDATE {messages} AS m SET token = $8 + seq, due = (SELECT {now} + $9), started = (SELECT {now})
			FROM next WHERE m.ctid = next.address RETURNING ` + onceNow(asBefore)),
		contents: d.SQL(`SELECT ` + sqlq.ContentColumns + bySeqs),
		expire: d.SQL(`WITH own AS MATERIALIZED ` + owned + `
			UPDATE {records} AS r SET expires = {now} + keep FROM own WHERE r.ctid = own.address`),
		unset: d.SQL(`DELETE FROM {records} WHERE ctid = ANY (ARRAY(SELECT address FROM ` + owned + ` AS own))`),

		lockClaimable: d.SQL(`SELECT ` + onceNow(sqlq.Columns) + `, 1` + sqlq.Claimable + ` FOR UPDATE SKIP LOCKED`),
		lockKeys:      d.SQL(`SELECT key FROM unnest($1::text[]) AS key WHERE {lock key}`),
		now:           d.SQL(`SELECT {now}`),
		nowAndOrigin:  d.SQL(nowAndOrigin),

		lockWaiting: d.SQL(`SELECT ` + sqlq.BareColumns + bySeqs + ` FOR UPDATE SKIP LOCKED`),
		markDone: d.SQL(`WITH attempt AS MATERIALIZED (SELECT pg_try_advisory_xact_lock($6::bigint) AS locked),
			written AS (INSERT INTO {records} (name, version, value, expires, owner)
				SELECT $1::text, $2::bigint, $3::bytea, {now} + $4::bigint, $5::bytea FROM attempt
				WHERE locked ` + sqlq.Overwrite + ` RETURNING 1)
			SELECT locked, EXISTS (SELECT FROM written) FROM attempt`),
		ended: d.SQL(`SELECT ARRAY(SELECT xid FROM unnest($1::text[]) AS xid
			WHERE pg_visible_in_snapshot(xid::xid8, pg_current_snapshot())), {now}`),
	}
}

// onceNow has the time worked out once, and not for each row.
func onceNow(sql string) string { return strings.ReplaceAll(sql, "{now}", "(SELECT {now})") }

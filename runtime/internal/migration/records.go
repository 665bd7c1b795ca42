package migration

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// unfinishedKeep is how long past its retention a dedupe key is stored, while its command has a row.
const unfinishedKeep = 365 * 24 * time.Hour

// record is one as it is stored, and the parts of its key.
type record struct {
	key              string
	version, expires int64
	value            []byte
	owner            string

	// service is empty for one of the store's own.
	service, kind, name string
}

func (r *record) scan(from sqlq.Scanner) error {
	err := from.Scan(&r.key, &r.version, &r.expires, &r.value)
	r.parse()
	return err
}

func (r *record) parse() {
	service, rest, _ := strings.Cut(r.key, "/")
	kind, name, _ := strings.Cut(rest, "/")
	r.kind = kind
	// The earlier releases have escaped both.
	r.service, _ = url.PathUnescape(service)
	r.name, _ = url.PathUnescape(name)
}

// converted is what a page of records has become.
type converted struct {
	records []record
	gates   []driver.Gate
	ended   []ended
	// inBroker has rows that are yet to be numbered.
	inBroker restored
	// unacked has the numbers of the rows whose commands have ended.
	unacked []int64
}

func (c *conversion) moveRecords(ctx context.Context, w sqlq.Writer) (more bool, err error) {
	last, more, err := endOfPage(ctx, c, w, `{old records}`, `{key}`, `value`, c.lastKey)
	if err != nil || !more {
		return false, err
	}
	var seq int64
	err = c.query(ctx, w, `SELECT seq FROM {messages} WHERE seq < $1 ORDER BY seq DESC LIMIT 1`, sqlq.ScanInto(&seq),
		int64(firstSeq))
	if err != nil {
		return false, err
	}
	const page = ` FROM {old records} WHERE {key} > $1 AND {key} <= $2`
	var out converted
	err = c.query(ctx, w, `SELECT {key}, version, expires, value`+page, func(from sqlq.Scanner) error {
		var r record
		err := r.scan(from)
		if err == nil && r.expires > c.now && r.service != "" {
			c.convertRecord(r, &out, seq)
		}
		return err
	}, c.lastKey, last)
	if err == nil {
		err = insert(ctx, w, append(out.inBroker.bulks(), recordsOf(out.records), sqlq.Gates(out.gates),
			historyOf(out.ended))...)
	}
	for i := 0; err == nil && i < len(out.unacked); i++ {
		err = c.exec(ctx, w, `DELETE FROM {messages} WHERE seq = $1`, out.unacked[i])
	}
	if err == nil {
		err = c.exec(ctx, w, `DELETE`+page, c.lastKey, last)
	}
	c.lastKey = last
	return true, err
}

func recordsOf(records []record) sqlq.Bulk {
	type field = sqlq.Field[record]
	return sqlq.BulkOf(`{records}`, records,
		field{Name: "name", Text: func(r *record) string { return r.key }},
		field{Name: "version", Int: func(r *record) int64 { return r.version }},
		field{Name: "expires", Int: func(r *record) int64 { return r.expires }},
		field{Name: "owner", Bytes: func(r *record) []byte { return []byte(r.owner) }},
		field{Name: "value", Bytes: func(r *record) []byte { return r.value }},
	)
}

// convertRecord adds what a record is today. Any row that it makes is numbered after lastSeq.
func (c *conversion) convertRecord(r record, out *converted, lastSeq int64) {
	switch r.kind {
	case "worker", "deleted", "tick":
		return
	case "flow":
		c.convertGate(r, out)
		return
	case "outcome":
		c.convertOutcome(r, out, lastSeq)
		return
	case "done":
		r.owner = r.name
	case "dedupe":
		if !c.convertKey(&r) {
			return
		}
	case "batch":
		c.convertBatch(&r, out)
	case "timer":
		rewrite(&r, func(t *wire.Schedule) { t.IDs = c.ticks[tick{r.name, t.Last.UnixNano()}] })
	case "control":
		rewrite(&r, mergeEarlierQueues)
	}
	out.records = append(out.records, r)
}

// rewrite changes a record's value. One that cannot be read stays as it is.
func rewrite[T wire.Schedule | wire.Control | wire.BatchState | wire.Dedupe](r *record, change func(*T)) {
	if value := new(T); json.Unmarshal(r.value, value) == nil {
		change(value)
		r.value = wire.Marshal(value)
	}
}

// convertGate keeps only what a rate has spent. The rest follows from the rows.
func (c *conversion) convertGate(r record, out *converted) {
	var gate gateState
	kind, digest, _ := strings.Cut(r.name, "/")
	if kind == wire.Rate && json.Unmarshal(r.value, &gate) == nil && gate.Spent > c.now {
		out.gates = append(out.gates, driver.Gate{
			Key:      wire.FlowKey(kind, r.service, digest),
			Spent:    gate.Spent,
			Interval: int64(math.Ceil(gate.Interval * 1000)),
			Expires:  gate.Spent,
		})
	}
}

// convertKey reports false for a dedupe key that is free.
func (c *conversion) convertKey(r *record) (taken bool) {
	rewrite(r, func(key *wire.Dedupe) {
		r.owner = key.ID
		if row, hasRow := c.rows[key.ID]; hasRow && row.state.IsUnfinished() {
			key.Until = time.UnixMicro(r.expires)
			r.expires += unfinishedKeep.Microseconds()
		}
	})
	return !c.freed[r.owner]
}

// convertBatch is for a batch's record, or for a count of its tally, which had the same prefix.
func (c *conversion) convertBatch(r *record, out *converted) {
	if id, count, isCount := strings.Cut(r.name, "/"); isCount {
		r.key = wire.TallyName(r.service, id) + "/" + count
		return
	}
	rewrite(r, func(batch *wire.BatchState) {
		batch.Follower = c.followers[r.name]
		if batch.Finished.IsZero() {
			open := record{key: wire.OpenBatchKey(r.service, r.name), version: 1, expires: r.expires}
			out.records = append(out.records, open)
		}
	})
}

// mergeEarlierQueues reads each that was stored as a command of its own, named "<command> was on <queue>".
func mergeEarlierQueues(c *wire.Control) {
	for _, key := range slices.Sorted(maps.Keys(c.Commands)) {
		name, queue, found := strings.Cut(key, " was on ")
		if !found {
			continue
		}
		delete(c.Commands, key)
		listing := c.Commands[name]
		if listing.Queue == "" {
			listing.Queue = queue
		} else {
			listing.WasQueues = strings.TrimSpace(listing.WasQueues + " " + queue)
		}
		c.Commands[name] = listing
	}
}

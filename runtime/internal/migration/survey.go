package migration

import (
	"context"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// survey is what one table has to know of the other.
type survey struct {
	// services has each that has a record.
	services map[string]bool
	// holders has the numbers of the rows that hold their sequences, and flagged those that were cancelled as they ran.
	holders, flagged map[int64]bool
	// These are by tracking number. tries has the last try of each tracked command that may have a row, freed the
	// commands whose dedupe keys are free, and keys the record of each other one's key.
	tries map[string]lastTry
	freed map[string]bool
	keys  map[string]record

	// rows has those that were moved, by their IDs.
	rows map[string]movedRow
	// ticks has the IDs of the commands of each tick, and followers that of each batch's follower.
	ticks     map[tick][]string
	followers map[string]string
}

// lastTry is what an outcome says of a command's last try. withdrawn means that the command is cancelled.
type lastTry struct {
	started   int64
	withdrawn bool
}

type movedRow struct {
	seq      int64
	state    driver.State
	isMember bool
}

type tick struct {
	command string
	at      int64
}

// gateState is what a sequence's or a rate's record had. Its times are in microseconds.
type gateState struct {
	Holders []struct {
		Row int64 `json:"row"`
	} `json:"holders"`
	Spent    int64   `json:"spent"`
	Interval float64 `json:"interval"`
}

func (c *conversion) surveyRecords(ctx context.Context) error {
	c.services, c.freed = map[string]bool{}, map[string]bool{}
	c.holders, c.flagged = map[int64]bool{}, map[int64]bool{}
	c.keys = map[string]record{}
	c.tries = map[string]lastTry{}
	// An earlier try, or another process, may have moved some dedupe keys already.
	const query = `SELECT {key}, version, expires, value FROM {old records} WHERE expires > $1
		UNION ALL SELECT name, version, expires, value FROM {records} WHERE name LIKE '%/dedupe/%'`
	return c.query(ctx, c.db, query, func(row sqlq.Scanner) error {
		var r record
		err := r.scan(row)
		c.note(r)
		return err
	}, c.now)
}

// mayHaveRow matches the outcome of a command that has started and may still have its row, or that is unsettled.
var mayHaveRow = regexp.MustCompile(`"(running|retrying|dead|unsettled)"`)

// note passes over a value that cannot be read, as the earlier releases did.
func (s *survey) note(r record) {
	s.services[r.service] = true
	switch r.kind {
	case "cancel":
		if seq, err := strconv.ParseInt(r.name, 10, 64); err == nil && r.service == "" {
			s.flagged[seq] = true
		}
	case "flow":
		var gate gateState
		if wire.KindOf(r.name) == wire.Order && json.Unmarshal(r.value, &gate) == nil && len(gate.Holders) > 0 {
			s.holders[gate.Holders[0].Row] = true
		}
	case "outcome":
		// A search is quicker than decoding each.
		var o earlierOutcome
		if mayHaveRow.Match(r.value) && o.read(r.value) == nil {
			s.tries[r.name] = lastTry{started: micros(o.outcome.Started), withdrawn: o.Unsettled}
		}
	case "deleted":
		s.freed[r.name] = true
	case "dedupe":
		var key wire.Dedupe
		if json.Unmarshal(r.value, &key) == nil {
			s.keys[key.ID] = record{key: r.key, expires: r.expires}
		}
	}
}

// serviceOf returns the service that a queue belongs to.
func (s *survey) serviceOf(topic string) string {
	if dot := strings.LastIndexByte(topic, '.'); dot > 0 && !s.services[topic] && s.services[topic[:dot]] {
		return topic[:dot]
	}
	return topic
}

func (c *conversion) surveyRows(ctx context.Context) error {
	c.rows, c.ticks, c.followers = map[string]movedRow{}, map[tick][]string{}, map[string]string{}
	const query = `SELECT seq, id, state, command, metadata FROM {messages} WHERE seq < $1 AND (own = 1
		OR metadata LIKE '%` + wire.DedupeRecord + `=%' OR metadata LIKE '%` + wire.Tick + `=%')`
	return c.query(ctx, c.db, query, func(from sqlq.Scanner) error {
		var id, command []byte
		var row sqlq.Row
		if err := from.Scan(&row.Seq, &id, (*int)(&row.State), &command, &row.Metadata); err != nil {
			return err
		}
		c.rows[string(id)] = movedRow{row.Seq, row.State, strings.Contains(row.Metadata, wire.Batch+"=")}
		if !strings.Contains(row.Metadata, wire.Tick) && !strings.Contains(row.Metadata, wire.AfterBatch) {
			return nil
		}
		md := row.Message().Metadata
		c.followers[md[wire.AfterBatch]] = string(id)
		at := tick{string(command), wire.Time(md, wire.Tick).UnixNano()}
		c.ticks[at] = append(c.ticks[at], string(id))
		return nil
	}, int64(firstSeq))
}

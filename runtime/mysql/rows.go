package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// This file has the statements on messages that the engine's transactions share with the application's.

func list(seqs []int64) string {
	var text []byte
	for i, seq := range seqs {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, seq, 10)
	}
	return string(text)
}

func seqsOf(rows []sqlq.Row) []int64 {
	seqs := make([]int64, len(rows))
	for i := range rows {
		seqs[i] = rows[i].Seq
	}
	return seqs
}

func byDue(aDue, aSeq, bDue, bSeq int64) int {
	return cmp.Or(cmp.Compare(aDue, bDue), cmp.Compare(aSeq, bSeq))
}

// queryOn reads some columns of the rows that have these numbers, and takes a lock.
func (q querier) queryOn(ctx context.Context, seqs []int64, columns, lock string, row func(sqlq.Scanner) error) error {
	for chunk := range slices.Chunk(seqs, maxList) {
		err := q.query(ctx, `SELECT `+columns+` FROM `+bySeq+` WHERE seq IN (`+list(chunk)+`)`+lock, nil, row)
		if err != nil {
			return err
		}
	}
	return nil
}

// execOn runs a statement, which lacks its WHERE, on the rows that have these numbers.
//
// A DELETE that mentions only the primary key may read all of a small table, whatever its hint,
// and so wait for each locked row.
func (q querier) execOn(ctx context.Context, seqs []int64, statement string, args ...any) error {
	for chunk := range slices.Chunk(seqs, maxList) {
		if err := q.exec(ctx, statement+` WHERE seq IN (`+list(chunk)+`) AND lease = lease`, args...); err != nil {
			return err
		}
	}
	return nil
}

// states returns the Seq, Topic, Due and Token of rows, by their numbers.
func (q querier) states(ctx context.Context, seqs []int64, lock string) (map[int64]sqlq.Row, error) {
	found := make(map[int64]sqlq.Row, len(seqs))
	err := q.queryOn(ctx, seqs, `seq, topic, due, lease`, lock, func(from sqlq.Scanner) error {
		var r sqlq.Row
		err := from.Scan(&r.Seq, &r.Topic, &r.Due, &r.Token)
		found[r.Seq] = r
		return err
	})
	return found, err
}

// isSame reports whether two readings of a row found it in one state.
func isSame(a, b sqlq.Row) bool {
	return a.Seq == b.Seq && a.Topic == b.Topic && a.Due == b.Due && a.Token == b.Token
}

func checkTopic(topic string) error {
	if len(topic) > maxTopic {
		return refusal{fmt.Errorf("the topic has %d bytes, over the limit of %d", len(topic), maxTopic)}
	}
	return nil
}

// after is the expression for a time that is so far off, or for none.
func after(micros int64) string {
	if micros == 0 {
		return "NULL"
	}
	return "{now} + " + strconv.FormatInt(micros, 10)
}

// insert gives the rows their numbers in the order of the list.
func (q querier) insert(ctx context.Context, rows []sqlq.Row) error {
	size := func(r *sqlq.Row) int {
		return len(r.Topic) + len(r.ID) + len(r.Command) + len(r.Metadata) + len(r.Payload)
	}
	for chunk := range chunks(rows, len(rows), size) {
		values, args := make([]string, len(chunk)), make(params, 0, 6*len(chunk))
		for i := range chunk {
			r := &chunk[i]
			if err := checkTopic(r.Topic); err != nil {
				return err
			}
			values[i] = `(` + args.add(r.Topic) + `, {now} + ` + args.add(sqlq.Micros(r.Wait)) + `, ` +
				after(sqlq.Micros(r.Keep)) + `, ` +
				args.add(r.ID) + `, ` + args.add(r.Command) + `, ` + args.add(r.Metadata) + `, ` + args.add(r.Payload) +
				`)`
		}
		err := q.exec(ctx, `INSERT INTO {messages} (topic, due, expires, id, command, metadata, payload)
			VALUES `+strings.Join(values, ", "), args...)
		if err != nil {
			return err
		}
	}
	return nil
}

// shift carries out shifts of rows that the transaction has locked. expires gives the expression for that column.
func (q querier) shift(ctx context.Context, shifts []sqlq.Shift, expires func(to *sqlq.Row) string) error {
	// Each row searches its statement's list once for each column.
	const most = 100
	for chunk := range chunks(shifts, most, func(s *sqlq.Shift) int { return len(s.To.Topic) + len(s.To.Metadata) }) {
		var topics, leases, dues, expiries, metadata []string
		var args params
		seqs := make([]int64, len(chunk))
		for i := range chunk {
			to := &chunk[i].To
			due, md := strconv.FormatInt(to.Due, 10), "metadata"
			if to.Token != 0 {
				due = after(sqlq.Micros(to.Wait))
			}
			if to.Metadata != "" {
				md = args.add(to.Metadata)
			}
			seqs[i] = chunk[i].From.Seq
			topics = append(topics, args.add(to.Topic))
			leases = append(leases, strconv.FormatInt(to.Token, 10))
			dues, expiries, metadata = append(dues, due), append(expiries, expires(to)), append(metadata, md)
		}
		if err := q.execOn(ctx, seqs, `UPDATE `+bySeq+` SET topic = `+each(seqs, topics)+`, lease = `+each(seqs,
			leases)+`, due = `+each(seqs, dues)+
			`, expires = `+each(seqs, expiries)+`, metadata = `+each(seqs, metadata), args...); err != nil {
			return err
		}
	}
	return nil
}

// each is the expression that has, for each row, the one in its place.
func each(seqs []int64, expressions []string) string {
	if !slices.ContainsFunc(expressions, func(e string) bool { return e != expressions[0] }) {
		return expressions[0]
	}
	text := []byte("CASE seq")
	for i, seq := range seqs {
		text = fmt.Appendf(text, " WHEN %d THEN %s", seq, expressions[i])
	}
	return string(text) + " END"
}

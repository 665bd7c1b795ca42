package sqlq

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A row that is cancelled while it has a lease cannot be changed, since a lock on it would stop its renewal.
// It gets a flag: a record whose key has the row's number, and whose value is the row's ID. Each claim reads the
// flags of its rows, and each process that consumes reads all flags twice a second. It then tells its own deliveries,
// moves the flagged rows that have come back to wait, and deletes the flags that are of no more use.

// flagPrefix starts with a slash, as no service's key does.
const flagPrefix = "/cancel/"

// Cancelled is 1 for a row that has a flag, and otherwise 0. The ID guards against a table whose numbers were
// begun anew. A row that had none is given one by its first worker.
const Cancelled = `coalesce((SELECT 1 FROM {records} {by key} WHERE {key} = {concat}('` + flagPrefix +
	`' {||} seq) AND value IN (id, {no bytes})), 0)`

// AnyCancelled is false while no row has a flag, and so spares a statement a search for each of its rows.
const AnyCancelled = `(SELECT {key} FROM {records} {by key} WHERE {key} >= '` + flagPrefix +
	`' AND {key} < '/cancel0' ORDER BY {key} LIMIT 1) IS NOT NULL`

// flag reports whether the row is still one of the topic's, and had no flag. A callback may have gone on to its queue.
func (e *Engine) flag(ctx context.Context, tx Querier, seq int64, topic string) (bool, error) {
	end, number, from := topic, strconv.FormatInt(seq, 10), Reader(tx)
	if wire.IsRange(topic) {
		end = endOf(topic)
	}
	if snapshot, ok := tx.(SnapshotTx); ok {
		from = snapshot.Outside()
	}
	var ids [][]byte
	err := from.Query(ctx, e.dialect.SQL(`SELECT id FROM `+e.dialect.BySeqs("$1")+` AS found WHERE topic IN ($2, `+
		`$3) OR topic > $2 AND topic < $4`),
		[]any{number, topic, wire.WorkTopic(topic), end}, Collect(&ids))
	if err != nil || len(ids) == 0 {
		return false, err
	}
	err = e.upsert(ctx, tx, driver.Record{Key: flagPrefix + number, Version: 1, Value: ids[0], Keep: driver.Forever},
		`asyncgen_records.value NOT IN ($3, {no bytes})`)
	if errors.Is(err, driver.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

// Recheck implements [driver.Cancellable].
func (h *leased) Recheck(ctx context.Context) error {
	r, err := h.engine.Get(driver.WithTx(ctx, nil), flagPrefix+strconv.FormatInt(h.Seq, 10))
	if r.Version > 0 && names(r.Value, h.id) {
		h.Cancel()
	}
	return err
}

func names(flag, id []byte) bool { return len(flag) == 0 || bytes.Equal(flag, id) }

// watchFlags runs from the first subscription on.
// It never waits for a write, which a cancelled method may be holding up.
func (e *Engine) watchFlags() {
	const activity = "look for cancelled commands"
	found := make(chan map[int64][]byte)
	defer close(found)
	e.goroutines.Go(func() {
		for flags := range found {
			for seqs := range slices.Chunk(slices.Sorted(maps.Keys(flags)), lookSize) {
				if err := e.sweep(seqs, flags); err != nil && e.db.Classify(err) == Refused {
					e.report("sweep cancelled commands", err)
				}
			}
		}
	})
	for driver.Sleep(poll, e.open.Done()) {
		records, err := e.Scan(e.open, flagPrefix)
		flags := map[int64][]byte{}
		for _, r := range records {
			if seq, err := strconv.ParseInt(strings.TrimPrefix(r.Key, flagPrefix), 10, 64); err == nil {
				flags[seq] = r.Value
			}
		}
		e.report(activity, errors.Join(err, e.tellCancelled(flags)))
		if len(flags) > 0 {
			select {
			case found <- flags:
			default:
			}
		}
	}
}

func (e *Engine) tellCancelled(flags map[int64][]byte) error {
	held := e.leases.all()
	if len(held) == 0 {
		return nil
	}
	ctx, cancel := bounded(e.open, statementTimeout)
	defer cancel()
	tokens, err := e.bypass.Interrupted(ctx)
	interrupted := setOf(tokens)
	for _, h := range held {
		if id, flagged := flags[h.Seq]; flagged && names(id, h.id) || interrupted[h.Token] {
			h.Cancel()
		}
	}
	return err
}

// sweep moves the flagged rows that wait, and deletes the flags whose rows have gone, moved or died.
func (e *Engine) sweep(seqs []int64, flags map[int64][]byte) error {
	moves, needed := map[string]Move{}, map[int64]bool{}
	list := make([]string, len(seqs))
	for i, seq := range seqs {
		list[i] = strconv.FormatInt(seq, 10)
	}
	if err := e.read(e.open, statementTimeout, `SELECT seq, due, lease, id, topic, {now} FROM `+e.dialect.BySeqs("$1")+
		` AS found`, []any{strings.Join(list, ",")},
		func(from Scanner) error {
			var r Row
			var now int64
			err := from.Scan(&r.Seq, &r.Due, &r.Token, &r.ID, &r.Topic, &now)
			needed[r.Seq] = names(flags[r.Seq], r.ID) && !wire.IsCancelled(r.Topic) && !wire.IsDead(r.Topic)
			if needed[r.Seq] && r.Token == 0 {
				moves[r.Topic] = Move{
					To:   wire.CancelledTopic(r.Topic),
					Rows: append(moves[r.Topic].Rows, r),
					Due:  now,
					Keep: cancelledKeep,
				}
			}
			return err
		}); err != nil {
		return err
	}
	spent := slices.DeleteFunc(slices.Clone(seqs), func(seq int64) bool { return needed[seq] })
	if len(moves)+len(spent) == 0 {
		return nil
	}
	return e.write(e.open, func(ctx context.Context, w Writer) error {
		for _, move := range moves {
			if _, err := w.Move(ctx, move); err != nil {
				return err
			}
		}
		for _, seq := range spent {
			_, err := w.Exec(ctx, e.dialect.SQL(`DELETE FROM {records} {by key} WHERE {key} = $1`),
				flagPrefix+strconv.FormatInt(seq, 10))
			if err != nil {
				return err
			}
		}
		return nil
	})
}

package sqlq

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// A row that is cancelled while it has a lease cannot be changed, since a lock on it would stop its renewal.
// It gets a flag: a row in the table of cancellations. Each reading of a row has its flag, and each process that
// has leases reads all flags twice a second. It then tells its own deliveries, cancels the flagged rows that have come
// back to wait, and deletes the flags that are of no more use.

// flagged is 1 for a row that has a flag and is not cancelling, and otherwise 0.
// The ID guards against a table whose numbers were begun anew. A row that had none is given one by its first worker.
const flagged = `coalesce((SELECT 1 - cancelling FROM {cancellations}
	WHERE row_seq = seq AND row_id IN ({id}, {no bytes})), 0)`

// idleFlagPolls is after how many polls a process that has had no lease reads the flags.
const idleFlagPolls = 10

// Flags returns the insert of the flags of some rows.
func Flags(rows []driver.Row) Bulk {
	seq, id := seqField, idField
	seq.Name = "row_seq"
	id.Name = "row_id"
	b := BulkOf(`{cancellations}`, rows, seq, id)
	b.Key = 1
	return b
}

// flag gives one to each of some rows that is still unfinished and has none, and returns those.
func (s *steering) flag(ctx context.Context, tx steerer, rows []driver.Row) ([]driver.Row, error) {
	found, err := s.latest(ctx, tx, rows)
	rows = nil
	for _, r := range found {
		if r.State.IsUnfinished() && !r.Flagged && !r.Cancelling {
			rows = append(rows, r.Row)
		}
	}
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	return rows, tx.InsertBulk(ctx, Flags(rows))
}

// rowsOf reads some rows, and locks none.
func rowsOf(seqs []int64) Search {
	return SearchFor(`SELECT `+Columns+`, 0 FROM {messages} WHERE {seq is $1}`, seqs)
}

// Recheck implements [driver.Keeper].
func (h *leased) Recheck(ctx context.Context) error {
	return h.engine.read(ctx, urgent, `SELECT row_id FROM {cancellations} WHERE row_seq = $1`, []any{h.Row.Seq},
		func(from Scanner) error {
			var id []byte
			err := from.Scan(&id)
			if err == nil && names(id, h.Row.ID) {
				h.Cancel()
			}
			return err
		})
}

func names(flag []byte, id string) bool { return len(flag) == 0 || string(flag) == id }

// watchFlags runs from the first watch on. It never waits for a write, which a cancelled method may be holding up.
func (e *Engine) watchFlags() {
	const activity = "look for cancelled commands"
	found := make(chan []int64)
	defer close(found)
	e.goroutines.Go(func() {
		for seqs := range found {
			for chunk := range slices.Chunk(seqs, lookSize) {
				if err := e.sweepFlags(chunk); err != nil && e.db.Classify(err) == Refused {
					e.report("sweep cancelled commands", err)
				}
			}
		}
	})
	for polls := idleFlagPolls; driver.Sleep(poll, e.open.Done()); polls++ {
		if !e.leases.wereInUse() && polls < idleFlagPolls {
			continue
		}
		polls = 0
		flags := map[int64][]byte{}
		err := e.read(e.open, brief, `SELECT row_seq, row_id FROM {cancellations}`, nil, func(from Scanner) error {
			var seq int64
			var id []byte
			err := from.Scan(&seq, &id)
			flags[seq] = id
			return err
		})
		e.report(activity, errors.Join(err, e.tellCancelled(flags)))
		if err != nil || len(flags) > 0 {
			polls = idleFlagPolls
			select {
			case found <- slices.Sorted(maps.Keys(flags)):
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
		if interrupted[-h.Token] {
			h.Erase()
		}
		if id, isFlagged := flags[h.Row.Seq]; isFlagged && names(id, h.Row.ID) || interrupted[h.Token] {
			h.Cancel()
		}
	}
	return err
}

// sweepFlags cancels the flagged rows that wait, and deletes the flags whose rows have gone, been cancelled or died.
func (e *Engine) sweepFlags(seqs []int64) error {
	var rows []Row
	if err := e.search(e.open, rowsOf(seqs), CollectRows(&rows)); err != nil {
		return err
	}
	var waiting []driver.Row
	needed := map[int64]bool{}
	for _, r := range rows {
		needed[r.Seq] = r.Flagged && r.State.IsUnfinished()
		if needed[r.Seq] && isWaiting(&r.Row) {
			waiting = append(waiting, r.Row)
		}
	}
	spent := slices.DeleteFunc(slices.Clone(seqs), func(seq int64) bool { return needed[seq] })
	if len(waiting)+len(spent) == 0 {
		return nil
	}
	s := &steering{Engine: e, impatient: true}
	return s.move(e.open, waiting, cancellationOf, func(ctx context.Context, tx steerer, _ []driver.Row) (int, error) {
		for _, seq := range spent {
			_, err := tx.Exec(ctx, e.dialect.SQL(`DELETE FROM {cancellations} WHERE row_seq = $1`), seq)
			if err != nil {
				return 0, err
			}
		}
		return 0, nil
	})
}

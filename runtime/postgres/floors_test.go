package postgres_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/postgres"
)

// sequence is the key "a" behind an old snapshot. Its worker holds the commands 1 to 3 until they are told to end.
type sequence struct {
	rig
	backend *postgres.Backend
	bus     *async.Bus
	jobs    testjobs.Flow
	starts  *backendtest.Starts
}

func newSequence(r rig) sequence {
	own, backend := r.at(r.url)
	_, err := r.begin(r.url).Exec(r.Context(), "SELECT 1")
	r.Must(err)
	r.server.SQL(r, r.url, "DO $$ BEGIN FOR n IN 0..1000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$")
	s := sequence{rig: r, backend: backend, starts: own.NewStarts("a1", "a2", "a3")}
	s.bus, s.jobs = own.FlowProducer()
	own.FlowWorker(async.Config{}, s.starts.Run)
	return s
}

func (s sequence) send(n int) { s.Must(s.jobs.Ordered(s.Context(), "a", n)) }

// pass runs commands, and gives the sequence's floor each chance to rise.
func (s sequence) pass(commands int) {
	for n := 100; n < 100+commands; n++ {
		postgres.HurryFloors(s.backend)
		s.send(n)
		s.starts.Expect(fmt.Sprint("a", n))
	}
}

// awaitTurnedAway waits until a worker has looked at a command, and fails unless it has to wait for the one that runs.
func (s sequence) awaitTurnedAway() {
	var waiters string
	s.Eventually("both commands have been looked at", func() bool {
		waiters = s.server.SQL(s, s.url, `SELECT count(*) FILTER (WHERE token = 0) FROM asyncgen_messages
			WHERE token <> 0 OR line <> '' HAVING count(*) = 2`)
		return waiters != ""
	})
	if waiters != "1" {
		s.Fatal("two commands of a sequence run at once")
	}
}

// expectTurns has 1 running and 2 about to wait for it. Then 3 is sent while 2 runs.
func (s sequence) expectTurns() {
	s.awaitTurnedAway()
	s.starts.End("a1", nil)
	s.starts.Expect("a2")
	s.send(3)
	s.awaitTurnedAway()
	s.starts.End("a2", nil)
	s.starts.Expect("a3")
}

// behindTheFloor follows the sending of 2, which stays out of the sequence until reveal is called.
func (s sequence) behindTheFloor(reveal func()) {
	s.pass(10)
	s.send(1)
	s.starts.Expect("a1")
	reveal()
	s.expectTurns()
}

func aLateCommitJoinsItsSequence(r rig) {
	s, tx := newSequence(r), r.begin(r.url)
	r.Must(s.jobs.Ordered(postgres.WithTx(r.Context(), tx), "a", 2))
	s.behindTheFloor(func() { r.Must(tx.Commit(r.Context())) })
}

func aDelayedCommandJoinsItsSequence(r rig) {
	s := newSequence(r)
	r.Must(s.jobs.Ordered(async.With(r.Context(), async.After(time.Hour)), "a", 2))
	id := r.Backlog(s.bus, async.BacklogQuery{})[0].ID
	s.behindTheFloor(func() {
		_, err := s.bus.Backlog().RunAt(r.Context(), async.BacklogQuery{ID: id}, time.Now())
		r.Must(err)
	})
}

func aForeignRowJoinsItsSequence(r rig) {
	s := newSequence(r)
	r.server.SQL(r, r.url, `INSERT INTO asyncgen_messages (topic, id, command, payload)
		VALUES ('unseen', 'foreign', 'ordered', '{"key": "a", "n": 2}')`)
	s.behindTheFloor(func() {
		r.server.SQL(r, r.url, "UPDATE asyncgen_messages SET topic = '"+r.Queue+"' WHERE topic = 'unseen'")
	})
}

func theNumbersStartAgain(r rig) {
	for name, statement := range map[string]string{
		"Truncate": "TRUNCATE asyncgen_messages RESTART IDENTITY",
		"Setval":   "SELECT setval(pg_get_serial_sequence('asyncgen_messages', 'seq'), 1)",
	} {
		r.TB.(*testing.T).Run(name, func(t *testing.T) {
			s := newSequence(newRig(t, r.server))
			s.pass(10)
			s.starts.ExpectNoMore(s.bus)
			s.server.SQL(s, s.url, statement)
			s.send(1)
			s.starts.Expect("a1")
			s.send(2)
			s.expectTurns()
		})
	}
}

// A search from the front would read over 100 entries for each command, on average.
func aSequenceBehindASnapshot(r rig) {
	const commands, entriesEach = 200, 40
	s := newSequence(r)
	s.pass(commands)
	// A session has told its counts by the time that it ends.
	r.Must(s.backend.Close())
	var read int
	var err error
	r.Eventually("the searches are counted", func() bool {
		read, err = strconv.Atoi(r.server.SQL(r, r.url, fmt.Sprint(`SELECT coalesce(sum(idx_tup_read), 0)
			FROM pg_stat_user_indexes WHERE indexrelname = 'asyncgen_messages_order' AND idx_scan > 2 * `, commands)))
		r.Must(err)
		return read > 0
	})
	if read > commands*entriesEach {
		r.Errorf("%d commands have read %d entries of the index", commands, read)
	}
}

package sqltest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func TestManyAtOnce(t *testing.T) {
	t.Parallel()
	onDatabases(t, func(t *testing.T, fresh func(testing.TB) site) {
		for name, test := range map[string]func(site, *backendtest.Rig, *process){
			"RowsDeletedByHand":              rowsDeletedByHand,
			"MembersSentInTransactions":      membersSentInTransactions,
			"ABatchLeavesNothingBehind":      aBatchLeavesNothingBehind,
			"TheRelayKeepsTheOrderOfSendAll": theRelayKeepsTheOrderOfSendAll,
			"SendAllIsAllOrNone":             sendAllIsAllOrNone,
			"AsynctestSeesTheTransactions":   asynctestSeesTheTransactions,
			"AsynctestRunsTxMethodsThere":    asynctestRunsTxMethodsThere,
			"ABatchWaitsForNoLockForEver":    aBatchWaitsForNoLockForEver,
			"ALockedScheduleStopsNoOther":    aLockedScheduleStopsNoOther,
			"ADeletedTickStopsNoSchedule":    aDeletedTickStopsNoSchedule,
		} {
			// SQLite has no two transactions that write at once, and the others no lock that is in the way of all.
			if name == map[bool]string{
				true:  "ALockedScheduleStopsNoOther",
				false: "ABatchWaitsForNoLockForEver",
			}[strings.HasSuffix(t.Name(), "SQLite")] {
				continue
			}
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				s := fresh(t)
				r, p := s.own(t)
				test(s, r, p)
			})
		}
	})
}

// Each member pays into one account, and what follows a batch into another. The ID of that is one over its members'.
const membersAccount, thenAccount, batchSize = 100, 101, 20

func sendBatches(ctx context.Context, bus *async.Bus) error {
	commands := NewBankCommands(bus)
	for id := os.Getpid() << 8; ctx.Err() == nil; id += 2 {
		if _, err := bus.Batch(ctx, BankDepositCommand{T: Transfer{ID: id + 1, To: thenAccount}},
			func(ctx context.Context) (err error) {
				for range batchSize {
					err = errors.Join(err, commands.Deposit(ctx, Transfer{ID: id, To: membersAccount}))
				}
				return err
			}); err != nil {
			return err
		}
		// A few come in a row, so that a kill meets each stage.
		if id%8 == 6 {
			<-ctx.Done()
		}
	}
	return nil
}

func (s site) killBatches(r *backendtest.Rig, p *process) {
	ctx, journal := r.Context(), filepath.Join(r.TempDir(), "journal")
	r.Must(p.db.Exec(ctx, `CREATE TABLE IF NOT EXISTS accounts (id int PRIMARY KEY, balance int NOT NULL, `+
		`moves int NOT NULL)`))
	r.Must(p.db.Exec(ctx, `INSERT INTO accounts VALUES ($1, 0, 0), ($2, 0, 0)`, membersAccount, thenAccount))
	batches := func() int {
		return p.count(r, `SELECT count(*) FROM asyncgen_state WHERE name LIKE '`+r.Queue+`/batch/%'`)
	}
	moves := func(account int) int {
		return p.count(r, fmt.Sprint(`SELECT moves FROM accounts WHERE id = `, account))
	}
	workers := []*testserver.Process{s.spawn(r, journal), s.spawn(r, journal)}
	for round := range 5 {
		before, sender := batches(), backendtest.SpawnWorker(r, s.database, s.broker, r.Queue, journal, "send")
		r.Eventually("a batch is released", func() bool { return batches() > before })
		sender.Kill()
		r.Eventually("some of it has run", func() bool { return moves(membersAccount) > before*batchSize })
		workers[round%2].Kill()
		workers[round%2] = s.spawn(r, journal)
	}
	bus := r.Bus(async.Config{})
	r.Eventually("all have run", func() bool {
		return moves(thenAccount) >= batches() && len(r.Backlog(bus, async.BacklogQuery{})) == 0
	})
	if n := batches(); moves(thenAccount) != n || moves(membersAccount) != n*batchSize {
		r.Errorf("%d batches had %d members, and were followed %d times", n, moves(membersAccount), moves(thenAccount))
	}
	n := p.count(r, `SELECT sum(version) FROM asyncgen_state WHERE name LIKE '`+r.Queue+`/tally/%/succeeded/%'`)
	if n != batches()*batchSize {
		r.Errorf("%d members were counted", n)
	}
	started := map[int]bool{}
	for _, line := range lines(journal) {
		id, _ := strconv.Atoi(line)
		if started[id] = true; id%2 == 0 && started[id+1] {
			r.Fatalf("a member of %d ran after what follows it", id)
		}
	}
}

func rowsDeletedByHand(_ site, r *backendtest.Rig, p *process) {
	ctx, bus := r.Context(), r.Bus(async.Config{})
	id := r.Batch(ctx, bus, func(ctx context.Context) error {
		return errors.Join(async.SendAll(ctx, bus, backendtest.Jobs(0, 2)), testjobs.NewJobsProducer(bus).Heavy(ctx, 2))
	})
	r.Must(p.db.Exec(ctx, `DELETE FROM asyncgen_messages WHERE topic LIKE '%.heavy%' OR topic LIKE '% reminders'`))
	r.ExpectProgress(bus, id, async.BatchProgress{Total: 3, Pending: 3})
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	if ran := r.AwaitThen(tries, id); ran != 2 {
		r.Errorf("%d members ran", ran)
	}
	r.ExpectProgress(bus, id, async.BatchProgress{Total: 3, Succeeded: 2, Dead: 1})
}

func membersSentInTransactions(_ site, r *backendtest.Rig, p *process) {
	bus, undo := r.Bus(async.Config{}), errors.New("undo")
	jobs := testjobs.NewJobsProducer(bus)
	add := func(ctx context.Context) error {
		for n := range 6 {
			err := p.db.InTx(ctx, func(ctx context.Context) error {
				return errors.Join(jobs.Do(ctx, n), map[int]error{1: undo, 4: undo}[n])
			})
			if n == 2 {
				err = jobs.Do(ctx, 20)
			}
			if err != nil && !errors.Is(err, undo) {
				return err
			}
		}
		return nil
	}
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{Workers: 1}, record)
	// The second time, they are savepoints.
	for _, around := range []func(context.Context, func(context.Context) error) error{
		func(ctx context.Context, fn func(context.Context) error) error { return fn(ctx) }, p.db.InTx,
	} {
		r.Must(around(r.Context(), func(ctx context.Context) error {
			r.Batch(ctx, bus, add)
			return nil
		}))
		for _, want := range []int{0, 2, 20, 3, 5, backendtest.Then} {
			if try := backendtest.Receive(r, tries); try.N != want {
				r.Fatalf("job %d ran, where %d was next", try.N, want)
			}
		}
	}
}

func aBatchLeavesNothingBehind(_ site, r *backendtest.Rig, p *process) {
	record, tries := backendtest.Record(nil)
	bus := r.Worker(async.Config{OutcomeRetention: time.Millisecond}, record)
	lasting := func(kind string, d time.Duration) int {
		return p.count(r, fmt.Sprintf(`SELECT count(*) FROM asyncgen_state WHERE name LIKE '%%/%s/%%' AND `+
			`expires > %d`, kind, time.Now().Add(d).UnixMicro()))
	}
	for _, verdict := range []error{errors.New("undo"), nil} {
		id, err := bus.Batch(r.Context(), testjobs.JobsDoCommand{N: backendtest.Then}, func(ctx context.Context) error {
			r.Must(backendtest.AddLarge(ctx, testjobs.NewJobsProducer(bus), 0, 17))
			// This is what a sender that died now would leave.
			if lasting("pack", 0) != 1 || lasting("pack", 25*time.Hour) != 0 {
				r.Error("there is no pack that expires")
			}
			return verdict
		})
		if !errors.Is(err, verdict) || lasting("pack", 0) != 0 {
			r.Errorf("got %v, and %d packs are left", err, lasting("pack", 0))
		}
		if err == nil {
			r.AwaitThen(tries, id)
		}
	}
	r.Eventually("nothing is left", func() bool {
		return lasting("batch", 0)+p.count(r, `SELECT count(*) FROM asyncgen_messages`) == 0
	})
}

func sendAllIsAllOrNone(s site, r *backendtest.Rig, p *process) {
	refusal := s.allowOne(r, p, r.Queue+".heavy")
	// They need several statements, of which the last fails.
	var cmds []async.Command[struct{}]
	for range 12 {
		cmds = append(cmds, testjobs.JobsTextCommand{Text: fmt.Sprintf("%0*d", 256<<10, 0)})
	}
	bus := r.Bus(async.Config{})
	cmds = append(cmds, testjobs.JobsHeavyCommand{}, testjobs.JobsHeavyCommand{})
	expectError(r, async.SendAll(r.Context(), bus, cmds), refusal)
	r.Must(p.db.InTx(r.Context(), func(ctx context.Context) error {
		if async.SendAll(ctx, bus, cmds) == nil {
			r.Error("it did not fail in a transaction")
		}
		return async.SendAll(ctx, bus, backendtest.Jobs(0, 2))
	}))
	if n := p.count(r, `SELECT count(*) FROM asyncgen_messages`); n != 2 {
		r.Errorf("%d are stored", n)
	}
}

// passesOn is a publisher that tells of each payload.
type passesOn chan string

func (p passesOn) Publish(_ string, msgs ...*message.Message) error {
	p <- string(msgs[0].Payload)
	return nil
}

func (passesOn) Close() error { return nil }

func theRelayKeepsTheOrderOfSendAll(_ site, r *backendtest.Rig, p *process) {
	payloads := make(passesOn, 300)
	r.Open = func(testing.TB) async.Backend { return async.FromWatermill(payloads, nil) }
	r.Must(async.SendAll(r.Context(), r.Bus(async.Config{Store: p.store}), backendtest.Jobs(0, cap(payloads))))
	for n := range cap(payloads) {
		if got := backendtest.Receive(r, payloads); got != fmt.Sprintf(`{"n":%d}`, n) {
			r.Fatalf("%s was published, where %d was next", got, n)
		}
	}
}

func aDeletedTickStopsNoSchedule(_ site, r *backendtest.Rig, p *process) {
	ctx, bus := r.Context(), r.Bus(async.Config{})
	r.Must(errors.Join(
		bus.Schedule(ctx, "one", async.TimerConfig{Every: 100 * time.Millisecond}, testjobs.JobsDoCommand{}),
		bus.FireTimer(ctx, "one"),
	))
	r.Must(p.db.Exec(ctx, `DELETE FROM asyncgen_messages WHERE topic LIKE '% anchored'`))
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	for range 3 {
		backendtest.Receive(r, tries)
	}
}

func aBatchWaitsForNoLockForEver(_ site, r *backendtest.Rig, p *process) {
	bus := r.Bus(async.Config{SendTimeout: 200 * time.Millisecond})
	r.Must(p.db.InTx(r.Context(), func(context.Context) error {
		_, err := bus.Batch(r.Context(), nil, func(context.Context) error { return nil })
		expectError(r, err, "no transaction could begin")
		return nil
	}))
}

func aLockedScheduleStopsNoOther(_ site, r *backendtest.Rig, p *process) {
	// They are more than a worker takes at once.
	const locked = 70
	bus := r.Bus(async.Config{})
	set := func(ctx context.Context, name, n int) {
		r.Must(bus.Schedule(ctx, strconv.Itoa(name), async.TimerConfig{Every: 100 * time.Millisecond},
			testjobs.JobsDoCommand{N: n}))
	}
	for name := range locked {
		set(r.Context(), name, 1)
	}
	record, tries := backendtest.Record(nil)
	r.Must(p.db.InTx(r.Context(), func(ctx context.Context) error {
		for name := range locked {
			set(ctx, name, 2)
		}
		set(r.Context(), locked, 3)
		r.Worker(async.Config{SendTimeout: time.Hour}, record)
		for range 3 {
			if try := backendtest.Receive(r, tries); try.N != 3 {
				r.Errorf("ran %+v", try)
			}
		}
		return nil
	}))
	r.Eventually("the others tick too", func() bool { return backendtest.Receive(r, tries).N == 2 })
}

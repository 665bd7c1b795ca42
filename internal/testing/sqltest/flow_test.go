package sqltest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func TestFlowControl(t *testing.T) {
	t.Parallel()
	onDatabases(t, func(t *testing.T, fresh func(testing.TB) site) {
		tests := map[string]func(*backendtest.Rig, *process){
			"ASendCommitsAsItsPredecessorEnds": aSendCommitsAsItsPredecessorEnds,
			"DeletingByHandFreesTheGate":       deletingByHandFreesTheGate,
			"ForeignRowsKeepTheirOrder":        foreignRowsKeepTheirOrder,
			"KeysLeaveNothingBehind":           keysLeaveNothingBehind,
			"WithdrawJoinsTheTransaction":      withdrawJoinsTheTransaction,
		}
		// SQLite has no two transactions that write at once.
		if !strings.HasSuffix(t.Name(), "SQLite") {
			tests["ALowerRowCommitsLate"] = aLowerRowCommitsLate
			t.Run("ALostLeaseCommitsNothing", func(t *testing.T) {
				t.Parallel()
				aLostLeaseCommitsNothing(fresh(t).withRealLeases().own(t))
			})
			t.Run("AFrozenWorkerHoldsOnlyItsOwn", func(t *testing.T) {
				t.Parallel()
				aFrozenWorkerHoldsOnlyItsOwn(t, fresh(t))
			})
			tests["ADuplicateCommitsLate"] = aDuplicateCommitsLate
			tests["AnOpenCancellationStopsNoOtherKey"] = anOpenCancellationStopsNoOtherKey
		}
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(fresh(t).own(t))
			})
		}
	})
}

func (s site) killUnderFlow(r *backendtest.Rig, p *process) {
	r.SurviveKillsUnderFlowControl(func(journal string) *testserver.Process { return s.spawn(r, journal) },
		func() int { return p.underFlow(r) })
}

// underFlow counts the rows that have keys, and the limits and rates that are not about to expire.
func (p *process) underFlow(r *backendtest.Rig) int {
	return p.count(r, fmt.Sprintf(`SELECT (SELECT count(*) FROM asyncgen_messages WHERE mark <> '') +
		(SELECT count(*) FROM asyncgen_gates WHERE expires > %d)`, time.Now().UnixMicro()))
}

func aSendCommitsAsItsPredecessorEnds(r *backendtest.Rig, p *process) {
	const races = 60
	var held []string
	for n := range races {
		held = append(held, fmt.Sprint("a", 2*n))
	}
	starts := r.NewStarts(held...)
	r.FlowWorker(async.Config{}, starts.Run)
	r.FlowWorker(async.Config{}, starts.Run)
	_, jobs := r.FlowProducer()
	for n, first := range held {
		r.Must(jobs.Ordered(r.Context(), "a", 2*n))
		starts.Expect(first)
		r.Must(p.db.InTx(r.Context(), func(ctx context.Context) error {
			err := jobs.Ordered(ctx, "a", 2*n+1)
			starts.End(first, nil)
			// The commit comes at each stage of the round that takes in that end.
			time.Sleep(time.Duration(n) * 50 * time.Microsecond)
			return err
		}))
		starts.Expect(fmt.Sprint("a", 2*n+1))
	}
}

func aLowerRowCommitsLate(r *backendtest.Rig, p *process) {
	starts := r.NewStarts("a2")
	r.FlowWorker(async.Config{}, starts.Run)
	bus, jobs := r.FlowProducer()
	r.Must(p.db.InTx(r.Context(), func(ctx context.Context) error {
		err := errors.Join(jobs.Ordered(ctx, "a", 1), jobs.Ordered(r.Context(), "a", 2))
		starts.Expect("a2")
		return err
	}))
	r.AwaitWaiting(bus, async.BacklogQuery{}, "ordered", 1)
	r.Must(jobs.Ordered(r.Context(), "b", 1))
	starts.Expect("b1")
	// The one that has started keeps its turn through a retry.
	starts.End("a2", errors.New("again"))
	starts.Expect("a2", "a1")
	starts.ExpectNoMore(bus)
}

// The newer duplicate starts before the older one's transaction has committed, and so cannot have seen what that wrote.
func aDuplicateCommitsLate(r *backendtest.Rig, p *process) {
	starts := r.NewStarts("a2")
	r.FlowWorker(async.Config{}, starts.Run)
	bus, jobs := r.FlowProducer()
	r.Must(p.db.InTx(r.Context(), func(ctx context.Context) error {
		r.Must(errors.Join(jobs.Debounced(ctx, "a", 1), jobs.Debounced(r.Context(), "a", 2)))
		_, err := bus.Backlog().RunAt(r.Context(), async.BacklogQuery{Command: "debounced"}, time.Now())
		starts.Expect("a2")
		return err
	}))
	r.AwaitWaiting(bus, async.BacklogQuery{}, "it is debounced", 1)
	_, err := bus.Backlog().RunAt(r.Context(), async.BacklogQuery{Command: "debounced"}, time.Now())
	r.Must(err)
	starts.Expect("a1")
	starts.End("a2", nil)
	starts.ExpectNoMore(bus)
}

func anOpenCancellationStopsNoOtherKey(r *backendtest.Rig, p *process) {
	starts := r.NewStarts("first0")
	r.FlowWorker(async.Config{Workers: 1}, starts.Run)
	bus, jobs := r.FlowProducer()
	r.Must(jobs.High(r.Context(), "first", 0))
	starts.Expect("first0")
	for n := range 10 {
		r.Must(jobs.Limited(r.Context(), fmt.Sprint("gone", n%4), n))
	}
	r.Must(jobs.Ordered(r.Context(), "a", 1))
	r.Must(p.db.InTx(r.Context(), func(ctx context.Context) error {
		_, err := bus.Backlog().Cancel(ctx, async.BacklogQuery{Command: "limited"})
		starts.End("first0", nil)
		starts.Expect("a1")
		return err
	}))
	starts.ExpectNoMore(bus)
	r.Eventually("nothing is left", func() bool { return p.underFlow(r) == 0 })
}

func deletingByHandFreesTheGate(r *backendtest.Rig, p *process) {
	ctx, starts := r.Context(), r.NewStarts("a1", "b1", "c1", "c2")
	r.FlowWorker(async.Config{}, starts.Run)
	bus, jobs := r.FlowProducer()
	for _, key := range []string{"a", "b"} {
		r.Must(errors.Join(jobs.Ordered(ctx, key, 1), jobs.Ordered(ctx, key, 2)))
		starts.Expect(key + "1")
		if key == "b" {
			starts.End(key+"1", async.Permanent(errors.New("broken")))
			r.AwaitDead(bus, 1)
		} else {
			starts.End(key+"1", async.RetryAfter(errors.New("later"), time.Hour))
			r.AwaitWaiting(bus, async.BacklogQuery{}, "its next try", 1)
		}
		r.Eventually("the second is in line", func() bool {
			return p.count(r, `SELECT count(*) FROM asyncgen_messages WHERE line <> ''`) == 1
		})
		r.Must(p.db.Exec(ctx, `DELETE FROM asyncgen_messages WHERE turn < 0`))
		starts.Expect(key + "2")
		r.Eventually("nothing is left", func() bool { return p.underFlow(r) == 0 })
	}

	// The rows of a limit's holders are deleted while they run.
	r.Must(errors.Join(jobs.Limited(ctx, "c", 1), jobs.Limited(ctx, "c", 2)))
	starts.Expect("c1 c2")
	r.Must(jobs.Limited(ctx, "c", 3))
	r.AwaitWaiting(bus, async.BacklogQuery{}, "within the limit", 1)
	r.Must(p.db.Exec(ctx, `DELETE FROM asyncgen_messages WHERE token <> 0`))
	starts.Expect("c3")
	r.Eventually("nothing is left", func() bool { return p.underFlow(r) == 0 })
}

func aLostLeaseCommitsNothing(r *backendtest.Rig, p *process) {
	r.Must(p.db.Exec(r.Context(), `CREATE TABLE writes (try int)`))
	var tries atomic.Int64
	bus := r.FlowWorker(async.Config{}, func(ctx context.Context, _ string, _ int) error {
		try := tries.Add(1)
		err := p.db.Exec(ctx, `INSERT INTO writes VALUES ($1)`, try)
		if try == 1 {
			// Another worker takes the row, as after a long pause of this one, whose method then succeeds.
			err = errors.Join(
				err,
				p.db.Exec(r.Context(), `UPDATE asyncgen_messages SET token = 7 WHERE token <> 0`),
			)
			<-ctx.Done()
			err = errors.Join(err, p.db.Exec(r.Context(), backendtest.EndLeases))
		}
		return err
	})
	r.Must(async.Send(r.Context(), bus, testjobs.FlowOrderedTxCommand{Key: "a"}))
	r.Eventually("nothing is left", func() bool { return p.underFlow(r) == 0 })
	if sum := p.count(r, `SELECT sum(try) FROM writes`); sum != 2 {
		r.Errorf("the tries that have committed add up to %d, and not to the second alone", sum)
	}
}

func keysLeaveNothingBehind(r *backendtest.Rig, p *process) {
	const keys = 200
	record, tries := backendtest.Record(nil)
	r.FlowWorker(async.Config{}, func(ctx context.Context, _ string, n int) error { return record(ctx, n) })
	_, jobs := r.FlowProducer()
	var callers sync.WaitGroup
	for _, send := range []testjobs.Keyed{jobs.Ordered, jobs.Limited, jobs.Rated, jobs.Both, jobs.Newest} {
		callers.Go(func() {
			for n := range keys {
				if err := send(r.Context(), fmt.Sprint(n), n); err != nil {
					r.Error(err)
				}
			}
		})
	}
	callers.Wait()
	for ran := map[string]bool{}; len(ran) < 5*keys; {
		id := backendtest.Receive(r, tries).ID
		if ran[id] {
			r.Fatalf("%s ran twice", id)
		}
		ran[id] = true
	}
	r.Eventually("nothing is left", func() bool { return p.underFlow(r) == 0 })
}

func withdrawJoinsTheTransaction(r *backendtest.Rig, p *process) {
	bus, jobs := r.FlowProducer()
	r.Must(jobs.Debounced(r.Context(), "a", 1))
	for _, outcome := range []error{errors.New("undo"), nil} {
		err := p.db.InTx(r.Context(), func(ctx context.Context) error {
			n, err := async.Withdraw(ctx, bus, testjobs.FlowDebouncedCommand{Key: "a"})
			r.Must(err)
			if n != 1 {
				r.Errorf("it withdrew %d", n)
			}
			return outcome
		})
		left := r.Backlog(bus, async.BacklogQuery{})
		if !errors.Is(err, outcome) || len(left) == 0 != (outcome == nil) {
			r.Errorf("after %v the backlog is %v", err, left)
		}
	}
}

// Another language knows no keys. Each of the workers gives them to the rows that it meets.
func foreignRowsKeepTheirOrder(r *backendtest.Rig, p *process) {
	const commands = 200
	record, tries := backendtest.Record(nil)
	for range 3 {
		r.FlowWorker(async.Config{}, func(ctx context.Context, _ string, n int) error { return record(ctx, n) })
	}
	for n := range commands {
		r.Must(p.db.Exec(r.Context(), `INSERT INTO asyncgen_messages (topic, command, payload) VALUES ($1, $2, $3)`,
			r.Queue, []byte("ordered"), fmt.Appendf(nil, `{"key":"%d","n":%d}`, n%2, n)))
	}
	next := []int{0, 1}
	for range commands {
		n := backendtest.Receive(r, tries).N
		if n != next[n%2] {
			r.Fatalf("%d ran, where %d was next", n, next[n%2])
		}
		next[n%2] += 2
	}
}

// The worker freezes while the server is sending it the payloads of the commands that it has claimed.
func aFrozenWorkerHoldsOnlyItsOwn(t *testing.T, s site) {
	const commands, padding = 8, 3 << 20
	r, p := s.own(t)
	for n := range commands {
		r.Must(async.Send(t.Context(), r.Bus(async.Config{}),
			testjobs.FlowOrderedCommand{Key: fmt.Sprint(n, strings.Repeat(" ", padding)), N: n}))
	}
	proxy := testserver.NewProxy(t, s.database)
	cut, _ := site{database: proxy.URL}.own(t)
	cut.Queue = r.Queue
	frozen := proxy.FreezeAt(padding)
	cut.FlowWorker(async.Config{DrainTimeout: time.Millisecond},
		func(context.Context, string, int) error { return nil })
	backendtest.Receive(t, frozen)

	record, tries := backendtest.Record(nil)
	bus := r.FlowWorker(async.Config{}, func(ctx context.Context, _ string, n int) error { return record(ctx, n) })
	r.Must(testjobs.NewFlowProducer(bus).Ordered(t.Context(), "other", commands))
	ran := map[int]bool{}
	for !ran[commands] {
		ran[backendtest.Receive(t, tries).N] = true
	}
	// This may also end a lease of the live worker's, whose command then runs twice.
	r.Must(p.db.Exec(t.Context(), backendtest.EndLeases))
	for len(ran) <= commands {
		ran[backendtest.Receive(t, tries).N] = true
	}
	r.Eventually("nothing is left", func() bool { return p.underFlow(r) == 0 })
}

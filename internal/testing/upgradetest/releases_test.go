package upgradetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

// upgrade is a database, and the program of the release that has used it so far.
type upgrade struct {
	*backendtest.Rig
	database
	journal
	release, program string
}

func TestReleases(t *testing.T) {
	testserver.Long(t)
	for _, release := range []string{first, second} {
		program := build(t, release)
		for kind, fresh := range databases() {
			if release == first && kind != "SQLite" && kind != "PostgreSQL" {
				continue
			}
			for name, test := range map[string]func(upgrade){
				"ItsDataOpensWhole":         itsDataOpensWhole,
				"WhatStillRunsLosesNothing": whatStillRunsLosesNothing,
			} {
				t.Run(release+"/"+kind+"/"+name, func(t *testing.T) {
					t.Parallel()
					d := fresh(t)
					test(upgrade{d.rig(t), d, journal(filepath.Join(t.TempDir(), "journal")), release, program})
				})
			}
		}
	}
}

func (u upgrade) spawn(mode string) *testserver.Process {
	return testserver.Spawn(u, exec.Command(u.program, mode, u.url, string(u.journal)))
}

// serve starts a worker of this release that runs fn for each command.
func (u upgrade) serve(fn testjobs.Func) *async.Bus {
	bus := u.Bus(async.Config{})
	keyed := testjobs.Keyed(func(ctx context.Context, _ string, n int) error { return fn(ctx, n) })
	u.Must(errors.Join(testjobs.RegisterJobs(bus, fn), testjobs.RegisterAtomic(bus, fn),
		testjobs.RegisterFlow(bus, keyed), testjobs.RegisterClock(bus, fn), bus.Start(u.Context())))
	return bus
}

func (u upgrade) expectRefusal() {
	_, err := open(u.Context(), u.url)
	if text := fmt.Sprint(err); !strings.Contains(text, "that of shop on") ||
		!strings.Contains(text, "stop all older") {
		u.Fatalf("beside a worker of the earlier release, opening gave %v", err)
	}
}

// The program has left these jobs, of which the first release knows those up to 10:
//
//	1, 2, 3, 4   one that waits, retries, was running, and is delayed
//	5, 6, 7      tickets: dead, answered in a transaction, and waiting with a dedupe key
//	9, 10        on a paused queue, and in the outbox
//	20, 21, 22   a dead letter, and the sequence that it holds
//	23 to 26     two that were running at their limit, and two that wait for it
//	27, 28, 29   duplicates, and one that is cancelled
//	30, 31, 32   a batch: a member that has ended, one on the paused queue, and what follows
//	33           a schedule
//	34, 35       one that was running, and the next of its sequence
func itsDataOpensWhole(u upgrade) {
	backendtest.Receive(u, u.spawn("fill").Exited())
	if u.release == second {
		u.expectRefusal()
		// This stands for the time after which a killed worker no longer counts.
		key := map[bool]string{false: "key", true: "`key`"}[u.kind == "mysql"]
		u.run("DELETE FROM asyncgen_records WHERE " + key + " LIKE '%/worker/%'")
	}
	ctx, bus := u.Context(), u.Bus(async.Config{})
	u.expectTickets(bus)
	again, err := async.Submit(ctx, bus, testjobs.JobsAskCommand{N: 7}, async.Dedupe("order"))
	u.Must(err)
	if again.ID() != u.values("waiting")[0] {
		u.Errorf("the dedupe key leads to %s", again.ID())
	}
	// The transaction of this one has committed.
	u.Publish(u.Open(u), u.values("answered")[0], `{"n":6}`, "async-command", "tx.ask")
	want := []int{1, 3, 7}
	if u.release == second {
		u.Must(testjobs.NewFlowProducer(bus).Ordered(ctx, "running", 36))
		want = append(want, 23, 24, 25, 26, 28, 34, 35, 36)
	}
	record, tries := backendtest.Record(nil)
	u.serve(record)
	u.expectInOrder(u.expect(tries, want...), 34, 35, 36)

	_, err = bus.Backlog().RunAt(ctx, async.BacklogQuery{Command: "do"}, time.Now())
	u.Must(err)
	u.expect(tries, 2, 4)
	u.Must(bus.DeadLetters().Replay(ctx, u.values("dead")[0]))
	u.expect(tries, 5)
	u.Must(bus.ResumeQueue(ctx, "heavy"))
	if u.release == first {
		u.expect(tries, 9)
	} else {
		u.expectInOrder(u.expect(tries, 9, 31, 32), 31, 32)
		u.ExpectProgress(bus, u.values("batch")[0], async.BatchProgress{Total: 2, Succeeded: 2})
		_, err = bus.DeadLetters().ReplayCommand(ctx, "ordered")
		u.Must(err)
		u.expectInOrder(u.expect(tries, 20, 21, 22), 20, 21, 22)
		u.Must(bus.FireTimer(ctx, "yearly"))
		u.expect(tries, 33)
	}
	u.Eventually("the backlog is empty", func() bool { return len(u.Backlog(bus, async.BacklogQuery{})) == 0 })
	u.Must(bus.StartTimer(ctx, "tick"))
	if try := backendtest.Receive(u, tries); try.Command != "tick" {
		u.Errorf("ran %+v", try)
	}
	u.expectOutbox()
}

func (u upgrade) expectTickets(bus *async.Bus) {
	ctx := u.Context()
	answered, err := async.Track[testjobs.AtomicAskCommand](ctx, bus, u.values("answered")[0])
	u.Must(err)
	if got, err := answered.Wait(ctx); got != 12 || err != nil {
		u.Errorf("the answer is %d, %v", got, err)
	}
	for word, want := range map[string]string{
		"retrying":  "2 retrying 1 busy",
		"dead":      "5 dead 1 out of paper",
		"cancelled": "29 cancelled 0 the command was cancelled",
	} {
		for _, id := range u.values(word) {
			ticket, err := async.Track[testjobs.JobsDoCommand](ctx, bus, id)
			u.Must(err)
			s, err := ticket.Status(ctx)
			u.Must(err)
			got := fmt.Sprintln(s.Command.(testjobs.JobsDoCommand).N, s.State, s.Attempts, s.Err)
			if got != want+"\n" {
				u.Errorf("a ticket says %q, want %q", got, want)
			}
		}
	}
}

// expect fails unless these jobs are the next to run, and returns them in the order in which they did.
func (u upgrade) expect(tries <-chan backendtest.Try, want ...int) (ran []int) {
	u.Helper()
	for range want {
		try := backendtest.Receive(u, tries)
		if !slices.Contains(want, try.N) || slices.Contains(ran, try.N) || try.Attempt != 1 != (try.N == 2) {
			u.Fatalf("after %v of %v, it ran %+v", ran, want, try)
		}
		ran = append(ran, try.N)
	}
	return ran
}

// expectInOrder looks only at those of a sequence that have run.
func (u upgrade) expectInOrder(ran []int, sequence ...int) {
	u.Helper()
	if ran = slices.DeleteFunc(ran, func(n int) bool { return !slices.Contains(sequence, n) }); !slices.IsSorted(ran) {
		u.Errorf("a sequence ran as %v", ran)
	}
}

func (u upgrade) expectOutbox() {
	broker := memory.New()
	u.Cleanup(func() { _ = broker.Close() })
	far := backendtest.NewRig(u, func(testing.TB) async.Backend { return async.FromWatermill(broker, broker) })
	far.Queue = "far"
	far.OpenStore = backendtest.StoreOf(u.Open)
	record, tries := backendtest.Record(nil)
	far.Worker(async.Config{}, record)
	u.expect(tries, 10)
}

// The program both sends and runs, and is not stopped. The second release's commands are one sequence.
func whatStillRunsLosesNothing(u upgrade) {
	old := u.spawn("keep")
	u.Eventually("it has a backlog", func() bool { return len(u.values("ran")) > 50 })
	if u.release == second {
		u.expectRefusal()
		u.run("BEGIN;\n" + u.migrationSQL(2) + "COMMIT;\n")
	}
	out, err := os.OpenFile(string(u.journal), os.O_APPEND|os.O_WRONLY, 0)
	u.Must(err)
	u.Cleanup(func() { _ = out.Close() })
	bus := u.serve(func(_ context.Context, n int) error {
		_, err := fmt.Fprintln(out, "ran", n)
		return err
	})
	u.Eventually("its sends are refused", func() bool { return len(u.values("refused")) > 0 })
	u.Must(bus.StopTimer(u.Context(), "tick"))
	u.Eventually("the backlog is empty", func() bool { return len(u.Backlog(bus, async.BacklogQuery{})) == 0 })
	old.Kill()

	// A tick has the number 0, as the first command does.
	ran := slices.DeleteFunc(u.values("ran"), func(n string) bool { return n == "0" })
	for _, n := range u.values("accepted")[1:] {
		if !slices.Contains(ran, n) {
			u.Errorf("%s was accepted, and never ran", n)
		}
	}
	for i := 1; u.release == second && i < len(ran); i++ {
		before, _ := strconv.Atoi(ran[i-1])
		if n, _ := strconv.Atoi(ran[i]); n != before && n != before+1 {
			u.Errorf("%d ran after %d", n, before)
		}
	}
	backendtest.Receive(u, u.spawn("keep").Exited())
}

package sqltest

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

func asynctestSeesTheTransactions(_ site, r *backendtest.Rig, p *process) {
	q, undo := asynctest.New(r, async.Config{Store: p.store}), errors.New("undo")
	jobs := testjobs.NewJobsProducer(q.Bus)
	var ran []int
	r.Must(testjobs.RegisterJobs(q.Bus, testjobs.Func(func(_ context.Context, n int) error {
		ran = append(ran, n)
		return nil
	})))
	waiting, err := async.Submit(r.Context(), q.Bus, testjobs.JobsThriceCommand{N: 9}, async.After(time.Hour))
	r.Must(err)
	for _, verdict := range []error{undo, nil} {
		if err := p.db.InTx(r.Context(), func(ctx context.Context) error {
			keyed := async.With(ctx, async.Dedupe("key"))
			r.Must(errors.Join(
				jobs.Do(keyed, 1),
				jobs.Do(keyed, 1),
				waiting.Cancel(ctx),
				q.Bus.Schedule(ctx, "one", async.TimerConfig{Every: time.Hour}, testjobs.JobsHeavyCommand{N: 4}),
			))
			_ = p.db.InTx(ctx, func(ctx context.Context) error { return errors.Join(jobs.Do(ctx, 8), undo) })
			r.Batch(ctx, q.Bus, func(ctx context.Context) error {
				return async.SendAll(ctx, q.Bus, backendtest.Jobs(2, 4))
			})
			if sent := asynctest.Sent[testjobs.JobsDoCommand](q); len(sent) > 0 {
				r.Errorf("before the commit, %+v are sent", sent)
			}
			return verdict
		}); !errors.Is(err, verdict) {
			r.Fatal(err)
		}
		n, err := q.Bus.Backlog().Count(r.Context(), async.BacklogQuery{})
		if err != nil || n != map[error]int{undo: 1, nil: 3}[verdict] {
			r.Errorf("after %v the backlog has %d, %v", verdict, n, err)
		}
	}
	r.Must(q.Advance(r.Context(), 2*time.Hour))
	if !slices.Equal(ran, []int{1, 2, 3, backendtest.Then, 4, 4}) {
		r.Errorf("ran %v", ran)
	}
	if _, err := waiting.Wait(r.Context()); !errors.Is(err, async.ErrCancelled) {
		r.Errorf("the ticket gave %v", err)
	}
}

func asynctestRunsTxMethodsThere(_ site, r *backendtest.Rig, p *process) {
	ctx, q := r.Context(), asynctest.New(r, async.Config{Store: p.store, Logger: quiet})
	r.Must(p.db.Exec(ctx, `CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, moves int NOT NULL)`))
	r.Must(p.db.Exec(ctx, `INSERT INTO accounts VALUES (0, 0, 0), (1, 0, 0)`))
	commands := NewBankCommands(q.Bus)
	r.Must(RegisterBank(q.Bus, &Bank{DB: p.db, Commands: commands, Journal: io.Discard}))
	// The first fails once, and the second is blocked, each after it has written and sent.
	ticket, err := async.Submit(ctx, q.Bus, BankWithdrawCommand{T: Transfer{ID: 5, To: 1, Amount: 10}})
	r.Must(errors.Join(err, commands.Withdraw(ctx, Transfer{ID: 7, To: 1, Amount: 200}), q.Drain(ctx)))
	_, err = ticket.Wait(ctx)
	r.Must(err)
	rows, err := p.db.Ints(ctx, `SELECT balance FROM accounts ORDER BY id`)
	r.Must(err)
	if rows[0][0] != -10 || rows[1][0] != 10 || len(asynctest.Sent[BankDepositCommand](q)) != 1 {
		r.Errorf("the balances are %v, after %+v", rows, asynctest.Sent[BankDepositCommand](q))
	}
}

package worker

import (
	"context"
	"errors"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// SetProgress stores that of the command whose method ctx belongs to.
func SetProgress(ctx context.Context, p progress.Progress) error {
	t := tryFrom(ctx)
	if t == nil {
		return errors.New("the context is not that of a command's method")
	}
	if t.runner.Progress == nil {
		return command.NeedsStore("it")
	}
	if t.job.route.Flow.Gather > 0 {
		return errors.New("the method is marked gather=, and its next try may have other calls")
	}
	if err := p.Check(); err != nil {
		return err
	}
	pass := workflow.From(ctx)
	if pass == nil || driver.TxFrom(ctx) != nil {
		return t.setProgress(ctx, p)
	}
	return pass.Report(ctx, func() error { return t.setProgress(context.WithoutCancel(ctx), p) })
}

func (t *try) setProgress(ctx context.Context, p progress.Progress) error {
	switch j := t.job; {
	case j.origin != delivered && j.row == nil:
		// It has no other try, and nobody can look at it.
		return nil
	case j.origin == delivered && j.leased.Err() != nil:
		return driver.ErrLeaseLost
	}
	t.mu.Lock()
	t.hasSetProgress = true
	t.mu.Unlock()
	ctx, cancel := driver.WithDefaultTimeout(ctx, t.runner.Timeout)
	defer cancel()
	return redact.Error(t.runner.Progress.Set(ctx, t.job.msg, t.job.lease, p))
}

// mayHaveProgress reports whether an earlier try may have set any. One that has crashed could not say so.
func (f *facts) mayHaveProgress() bool {
	return f.stored && (f.hasProgress() || f.mayHaveCrashed())
}

// mayHaveCrashed reports whether the last try may have ended with no settlement.
func (f *facts) mayHaveCrashed() bool {
	return f.redelivered || f.head.Redeliveries > 0 || f.head.Replays > 0
}

func (j *job) hasProgress() bool { return j.msg.Metadata[wire.HasProgress] != "" }

// readProgress gathers the progress that is stored.
func (c *Consumer) readProgress(d *delivery) {
	if err := c.read(d, func(ctx context.Context) error { return c.runner.readProgress(ctx, &d.job) }); err != nil {
		d.lookUpError = guard.Text(err)
		return
	}
	d.lacksProgress = false
}

func (r *Runner) readProgress(ctx context.Context, j *job) error {
	found, err := progress.Read(ctx, r.Transport.Store, j.service, j.msg)
	if err != nil {
		return err
	}
	if j.progress = found[0]; j.progress != nil {
		j.msg.Metadata[wire.HasProgress] = "true"
	}
	return nil
}

// progressExpiry deletes the progress of a command that has ended for good.
func (j *job) progressExpiry(state string, put []driver.Envelope) []driver.Expiry {
	staysAsLetter := slices.ContainsFunc(put, func(e driver.Envelope) bool { return e.Successor })
	wasInCrash := j.erased && j.row.Token != 0
	if !wire.IsFinal(state) || staysAsLetter || !j.hasProgress() && !wasInCrash {
		return nil
	}
	return []driver.Expiry{progress.Drop(j.service, j.msg.UUID)}
}

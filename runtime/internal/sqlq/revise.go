package sqlq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// A revision only adds to the tables, and every release works with it and without it. So it leaves
// the schema's version as it is, and is applied under traffic, in steps from any of which it can resume.

const (
	// revisionKey names the record whose version is the revision. The first release has none, and is revision 1.
	revisionKey = "/revision"
	indexEvery  = time.Second
	// reviseWait is how long an opening waits for a revision, which then goes on beside the work.
	reviseWait = 15 * time.Second
	// revisePause comes before another try, or another look at what someone else is to do.
	revisePause, reviseRetry = 2 * time.Second, time.Minute
)

// Reviser is the [Database] of a dialect that has [Dialect.Revisions].
type Reviser interface {
	// Revise adds what a revision has, under traffic, and goes on from where an earlier call was interrupted. It may fail with [ErrRevising].
	Revise(ctx context.Context, revision int) error
}

// ErrRevising is the error of [Reviser.Revise] while another process is at it.
var ErrRevising = errors.New("another process is migrating")

func (d Dialect) newestRevision() int { return 1 + len(d.Revisions) }

func (d Dialect) setRevision(revision int) string {
	return d.SQL(fmt.Sprintf("INSERT INTO asyncgen_records (key, version, value, expires) VALUES ('%s', %d, {no bytes}, 9223372036854775807)\n"+
		"    ON CONFLICT (key) DO UPDATE SET version = excluded.version WHERE asyncgen_records.version < excluded.version;\n", revisionKey, revision))
}

// startRevising returns when the database has the newest revision, when that is not this process's to bring about now, or after a while.
func (e *Engine) startRevising(ctx context.Context) error {
	if err := e.readRevision(ctx); err != nil || e.isRevised() {
		return err
	}
	tried, markTried := context.WithCancel(ctx)
	defer markTried()
	e.goroutines.Go(func() {
		warned := false
		for wait := time.Duration(0); !e.isRevised() && driver.Sleep(wait, e.open.Done()); markTried() {
			wait = revisePause
			if err := e.revise(e.open); err != nil && !errors.Is(err, ErrRevising) && e.open.Err() == nil {
				if wait = reviseRetry; !warned {
					e.settings.Logger.Warn(fmt.Sprintf("%s: the database lacks revision %d, so %s; have the owner of the tables apply the SQL of %[1]s.MigrationSQL(%[4]d)",
						e.dialect.Name, e.dialect.newestRevision(), e.dialect.Unrevised, e.revision.Load()), "error", err.Error())
				}
				warned = true
			}
		}
	})
	wait := reviseWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	driver.Sleep(wait, tried.Done())
	return nil
}

func (e *Engine) isRevised() bool { return int(e.revision.Load()) >= e.dialect.newestRevision() }

func (e *Engine) isIndexed() bool { return e.revision.Load() >= e.dialect.IndexedAt }

func (e *Engine) readRevision(ctx context.Context) error {
	r, err := e.Get(driver.WithTx(ctx, nil), revisionKey)
	if err == nil {
		e.revision.Store(max(1, r.Version))
	}
	return err
}

func (e *Engine) revise(ctx context.Context) error {
	for {
		if err := e.readRevision(ctx); err != nil || e.isRevised() {
			return err
		}
		if e.settings.SkipMigrations {
			return errors.New("migrations are off")
		}
		next := e.revision.Load() + 1
		if err := e.db.(Reviser).Revise(ctx, int(next)); err != nil {
			return err
		}
		if err := e.writePatiently(ctx, func(ctx context.Context, w Writer) error {
			if err := e.upsert(ctx, w, driver.Record{Key: revisionKey, Version: next, Keep: driver.Forever}, isOlder); !errors.Is(err, driver.ErrConflict) {
				return err
			}
			return nil
		}); err != nil {
			return err
		}
	}
}

// Indexer is a [Database] whose index of tracking numbers does not keep itself.
type Indexer interface {
	// KeepIndex catches up with the table. A search is right without it, and only slower.
	KeepIndex(ctx context.Context) error
}

func (e *Engine) keepIndexed(db Indexer) {
	for driver.Sleep(indexEvery, e.open.Done()) {
		if !e.isIndexed() {
			continue
		}
		if err := db.KeepIndex(e.open); err == nil || e.db.Classify(err) == Refused {
			e.report("index tracking numbers", err)
		}
	}
}

package mysql_test

import (
	"errors"
	"strconv"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// Three transactions wait for a dedupe key, whose holder then rolls back.
func aRolledBackKeyDeadlocksNobody(r rig) {
	const waiting = 3
	jobs := r.Producer()
	holder, ctx := r.begin(r.url)
	r.Must(jobs.Do(async.With(ctx, async.Dedupe("k")), 1))
	results := make(chan error, waiting)
	for range waiting {
		tx, ctx := r.begin(r.url)
		go func() { results <- errors.Join(jobs.Do(async.With(ctx, async.Dedupe("k")), 1), tx.Commit()) }()
	}
	r.Eventually("all wait", func() bool {
		return r.sql(`SELECT count(*) FROM information_schema.processlist
			WHERE db = database() AND id <> connection_id()
			AND info LIKE '%ON DUPLICATE KEY%'`) == strconv.Itoa(waiting)
	})
	r.Must(holder.Rollback())
	for range waiting {
		r.Must(<-results)
	}
	r.expectJobs(1)
}

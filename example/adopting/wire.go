// Package adopting shows how a job that was a plain function becomes a command, with no import cycle.
package adopting

import (
	"database/sql"

	"github.com/asyncgen/asyncgen/example/adopting/jobs"
	"github.com/asyncgen/asyncgen/example/adopting/orders"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// Wire returns the Jobs that callers get. Start the bus afterwards.
func Wire(bus *async.Bus, db *sql.DB) (orders.Jobs, error) {
	err := orders.RegisterJobs(bus, jobs.Runner{DB: db})
	return orders.NewJobsProducer(bus), err
}

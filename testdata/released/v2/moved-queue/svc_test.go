package svc

import (
	"testing"

	"app/harness"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type impl struct{ *harness.Recorder }

func (r impl) Export(year int) error { return r.Got(year) }

// unmoved is the message as the release before the move sent it.
type unmoved ReportsExportCommand

func (unmoved) AsyncSpec() async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: "svc.Reports.Export"}
}

func TestCalls(t *testing.T) {
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		return NewReportsProducer(bus), RegisterReports(bus, impl{r})
	})
}

type years []int

func (y *years) Export(year int) error {
	*y = append(*y, year)
	return nil
}

func TestAMessageOnTheEarlierQueueRuns(t *testing.T) {
	q, got := harness.Queue(t), new(years)
	if err := RegisterReports(q.Bus, got); err != nil {
		t.Fatal(err)
	}
	if err := async.Send(t.Context(), q.Bus, unmoved{Year: 1999}); err != nil {
		t.Fatal(err)
	}
	if err := q.Drain(t.Context()); err != nil || len(*got) != 1 || (*got)[0] != 1999 {
		t.Fatalf("ran %v: %v", *got, err)
	}
}

package prometheus

import (
	"context"
	"errors"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

func TestAScrapeHasEachMetric(t *testing.T) {
	telemetry, metrics, err := New()
	if err != nil {
		t.Fatal(err)
	}
	q := asynctest.New(t, async.Config{Queue: "shop", Telemetry: telemetry})
	fail := testjobs.Func(func(context.Context, int) error { return errors.New("broken") })
	err = errors.Join(testjobs.RegisterJobs(q.Bus, fail), testjobs.NewJobsProducer(q.Bus).Thrice(t.Context(), 1))
	if err != nil {
		t.Fatal(err)
	}
	if q.Drain(t.Context()) == nil {
		t.Fatal("there is no dead letter")
	}
	scrape := httptest.NewRecorder()
	metrics.ServeHTTP(scrape, httptest.NewRequest("GET", "/metrics", nil))
	for _, want := range []string{
		`messaging_client_sent_messages_total{asyncgen_command="thrice"`,
		`messaging_client_operation_duration_seconds_count{`,
		`messaging_process_duration_seconds_count{`,
		`asyncgen_queue_wait_duration_seconds_count{`,
		`asyncgen_tries_failed_total{`,
		`asyncgen_commands_finished_total{`,
		`asyncgen_commands_dead_total{asyncgen_command="thrice",asyncgen_reason="exhausted"`,
		`asyncgen_queue_ready{messaging_destination_name="shop"} 0`,
		`asyncgen_queue_depth{asyncgen_state="dead",messaging_destination_name="shop"} 1`,
	} {
		if !strings.Contains(scrape.Body.String(), want) {
			t.Errorf("no %s in:\n%s", want, scrape.Body)
		}
	}
}

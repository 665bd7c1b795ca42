package backendtest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// TimeConsole times each page with a million commands waiting and 100,000 dead, and then the workers' rate
// with and without an open overview.
func (r *Rig) TimeConsole(b *testing.B) {
	const waiting, dead = 1_000_000, 100_000
	r.Patient = true
	cfg := async.Config{Workers: 32, HistoryLimit: math.MaxInt32}
	r.fillKeyedHistory(cfg, dead)
	bus := r.Worker(cfg, func(_ context.Context, n int) error {
		return async.Permanent(fmt.Errorf("order %d: status %d", n, 500+n%5))
	})
	r.Must(async.SendAll(r.Context(), bus, Jobs(0, dead)))
	for n := 0; n < dead; time.Sleep(time.Second) {
		n = r.Overview(bus).Queues[0].Dead.N
	}
	r.Must(bus.Close())
	bus = r.customerBus(async.Config{}, nil)
	for n := 0; n < waiting; n += dead {
		r.Must(async.SendAll(r.Context(), bus, Jobs(n, n+dead)))
	}
	r.Must(testjobs.NewFlowProducer(bus).Limited(r.Context(), "key", 1))
	page, err := admin.New(bus, admin.Config{Authorize: func(*http.Request) (string, error) { return "", nil }})
	r.Must(err)
	get := func(path string) (string, time.Duration) {
		w, began := httptest.NewRecorder(), time.Now()
		page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/"+path, nil))
		if w.Code != http.StatusOK {
			b.Errorf("%s answers %d", path, w.Code)
		}
		return w.Body.String(), time.Since(began)
	}
	var counted, slowest time.Duration
	for body := "still being counted"; strings.Contains(body, "still being counted"); {
		var took time.Duration
		body, took = get("dead")
		counted, slowest = counted+took, max(slowest, took)
	}
	b.Logf("the first grouping takes %v, in pages of up to %v", counted, slowest)
	first, err := bus.Backlog().List(r.Context(), async.BacklogQuery{Command: "do"})
	letters, failure := bus.DeadLetters().List(r.Context(), async.DeadQuery{})
	r.Must(errors.Join(err, failure))
	ended := r.History(bus, async.HistoryQuery{Index: "customer", Key: "7919", Command: "book"}, 1)[0]
	cause := Read[report.Causes](r, r.Admin(bus), "dead/causes", nil).Causes[0].ID
	for _, path := range []string{
		"", "backlog", "backlog?command=do", "backlog?command=do&cursor=" + first.Next, "backlog?state=running",
		"backlog?command=limited&key=key", "backlog?state=retrying", "confirm?do=backlog/cancel&queue=*",
		"track?id=" + first.Entries[0].ID, "track?id=" + letters.Letters[0].ID, "dead", "dead?command=do", "flow",
		"batches", "schedules", "workers", "activity", "signals", "track?id=" + ended.ID,
		"history", "history?command=mail", "history?state=dead", "history?state=expired",
		"history?command=book&key=none",
		"history?index=customer&key=7919", "backlog?index=customer&key=7919",
		"search?q=7919", "search?q=" + leaver, "search?q=none",
		"confirm?do=backlog/cancel&state=retrying", "confirm?do=dead/delete&cause=" + cause,
		"confirm?do=dead/delete&command=do", "confirm?do=history/erase&index=customer&key=" + leaver,
	} {
		times := make([]time.Duration, 5)
		for i := range times {
			_, times[i] = get(path)
		}
		slices.Sort(times)
		b.Logf("%-48.48s %v (%v to %v)", "/"+path, times[2].Round(time.Millisecond), times[0].Round(time.Millisecond),
			times[4].Round(time.Millisecond))
	}
	pages, began := 0, time.Now()
	for found := (report.BacklogPage{Searching: true}); found.Searching; pages++ {
		found = Read[report.BacklogPage](r, r.Admin(bus), "backlog", url.Values{
			"state":  {"retrying"},
			"cursor": {found.Next},
		})
	}
	b.Logf("a search that finds nothing takes %v, in %d pages", time.Since(began), pages)

	var ran atomic.Int64
	r.Worker(cfg, func(context.Context, int) error { ran.Add(1); return nil })
	rate := func(meanwhile func() time.Duration) float64 {
		began, before := time.Now(), ran.Load()
		time.Sleep(meanwhile())
		return float64(ran.Load()-before) / time.Since(began).Seconds()
	}
	rate(func() time.Duration { return 3 * time.Second })
	var ratios []float64
	for ran.Load() < waiting*3/4 && len(ratios) < 15 {
		var period time.Duration
		open := rate(func() time.Duration {
			// The page's script rests as long as this.
			_, took := get("")
			period = min(max(2*time.Second, 40*took), 8*time.Second)
			return period - took
		})
		ratios = append(ratios, open/rate(func() time.Duration { return period }))
	}
	slices.Sort(ratios)
	b.Logf("the rate with an open overview, over that without: %.2f", ratios)
}

// fillKeyedHistory adds commands that have a key, which no index serves.
func (r *Rig) fillKeyedHistory(cfg async.Config, n int) {
	bus := r.CustomerWorker(cfg, nil)
	books := make([]testjobs.CustomersBookCommand, n)
	for i := range books {
		books[i] = testjobs.CustomersBookCommand{Customer: fmt.Sprint(i), Note: fmt.Sprint("note ", i)}
	}
	r.Must(async.SendAll(r.Context(), bus, books))
	r.drainAndClose(bus)
}

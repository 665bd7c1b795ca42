package backendtest

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// FillHistory runs n commands. One in every so many is the leaver's.
func (r *Rig) FillHistory(n, every int) *async.Bus {
	bus := r.CustomerWorker(async.Config{Workers: 32, HistoryLimit: math.MaxInt32}, endByNumber)
	note := strings.Repeat("x", 160)
	for from := 0; from < n; from += 1000 {
		var mails []testjobs.CustomersMailCommand
		for i := from; i < from+1000; i++ {
			mail := testjobs.CustomersMailCommand{Customer: fmt.Sprint(i * 7919 % 100_003), Note: note}
			if i%every == 0 {
				mail.Customer = leaver
			}
			if i%1000 == 1 {
				mail.N = isRejected
			}
			mails = append(mails, mail)
		}
		r.Must(async.SendAll(r.Context(), bus, mails))
	}
	r.drainAndClose(bus)
	return r.customerBus(async.Config{}, nil)
}

func (r *Rig) drainAndClose(bus *async.Bus) {
	r.Eventually("all have ended", func() bool {
		page, err := bus.Backlog().List(r.Context(), query{Limit: 1})
		return err == nil && len(page.Entries) == 0
	})
	r.Must(bus.Close())
}

// TimeHistory reports the median and the longest time of each kind of page, and then what it takes to erase the leaver.
func (r *Rig) TimeHistory(b *testing.B, bus *async.Bus) {
	const reads = 21
	ctx := b.Context()
	latest, err := bus.History().List(ctx, async.HistoryQuery{Limit: 1})
	r.Must(err)
	e := latest.Entries[0]
	past := e.EndedAt.Add(-10 * time.Second)
	for name, q := range map[string]async.HistoryQuery{
		"all": {}, "id": {ID: e.ID}, "index": {Index: "customer", Key: leaver}, "command": {Command: "mail"},
		"state": {State: async.StateRejected}, "time": {Until: past},
		"index-and-time": {Index: "customer", Key: leaver, Until: past},
		"no-id":          {ID: "none"}, "no-index": {Index: "customer", Key: "none"}, "no-command": {Command: "bill"},
		"no-state": {State: async.StateCancelled}, "no-queue": {Queue: "heavy"}, "no-parent": {Parent: "none"},
		"no-time": {Until: e.EndedAt.AddDate(-1, 0, 0)},
	} {
		var times []float64
		for range reads {
			began := time.Now()
			page, err := bus.History().List(ctx, q)
			times = append(times, time.Since(began).Seconds()*1000)
			r.Must(err)
			if (len(page.Entries) == 0) != strings.HasPrefix(name, "no-") {
				b.Errorf("%s has %d entries", name, len(page.Entries))
			}
			q.Cursor = page.Next
		}
		b.ReportMetric(Median(times), name+"-ms")
		b.ReportMetric(slices.Max(times), "worst-"+name+"-ms")
	}
	grown, began := watchHeap(), time.Now()
	r.counted(100_000)(bus.Erase(ctx, "customer", leaver))
	b.ReportMetric(time.Since(began).Seconds(), "erase-s")
	b.ReportMetric(grown(), "heap-MiB")
	b.ReportMetric(0, "ns/op")
}

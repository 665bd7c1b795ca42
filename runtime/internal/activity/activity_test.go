package activity

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/memq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

func TestProcessesAddUpInBoundedRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := Log{Queue: "shop", Store: memq.New(1, time.Now), Now: time.Now}
		life, end := context.WithCancel(t.Context())
		var processes sync.WaitGroup
		// They write at the same instants, and each has run one command a second, of which it tells every five minutes.
		for i := range 2 {
			last := time.Now()
			processes.Go(func() {
				l.Keep(life, func() Counts {
					n := int(time.Since(last).Seconds())
					if n < 300 && life.Err() == nil {
						return nil
					}
					last = last.Add(time.Duration(n) * time.Second)
					return Counts{
						"do":    {Succeeded: n, Seconds: float64(n), MaxSeconds: float64(i + 1)},
						"other": {Failed: 1},
					}
				})
			})
		}
		time.Sleep(30*time.Hour + 30*time.Minute + 35*time.Second)
		end()
		processes.Wait()

		for span, seconds := range map[Span]int{Hour(): 59*60 + 35, Day(): 24*3600 + 30*60 + 35} {
			period, err := l.Read(t.Context(), span, "do")
			length := period.History[len(period.History)-1].To.Sub(period.History[0].From)
			if err != nil || len(period.Commands) != 1 || int(length.Seconds()) != seconds {
				t.Fatalf("got %+v, %v", period, err)
			}
			// The first sample may have what was counted just before it.
			c := period.Commands[0]
			if c.Total.Succeeded < 2*seconds || c.Total.Succeeded > 2*(seconds+310) || c.Total.Mean() != "1s" ||
				c.Total.Longest() != "2s" {
				t.Errorf("in %d seconds: %+v", seconds, c)
			}
		}
		stored, err := l.Store.Scan(t.Context(), wire.ActivityPrefix("shop"), "", 1000)
		if err != nil || len(stored) > 61+26 {
			t.Errorf("there are %d records, %v", len(stored), err)
		}
	})
}

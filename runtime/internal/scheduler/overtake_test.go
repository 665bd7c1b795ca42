package scheduler_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
)

// slowControl takes a second for each turn. It notes when each row was first claimed, and reports all as blocked.
type slowControl struct {
	store   driver.Store
	claimed map[string]time.Time
}

func (c slowControl) Decide(ctx context.Context, r scheduler.Request) (outcome scheduler.Outcome, err error) {
	time.Sleep(time.Second)
	err = c.store.Round(ctx, func(tx driver.Round) error {
		facts, err := tx.Look(driver.Look{Claims: r.Claims})
		for i, rows := range facts.Claimed {
			p := scheduler.Progress{More: len(rows) == r.Claims[i].Limit, Idle: len(rows)}
			p.Blocked = map[driver.Crowd]int{{Mark: "new", Key: "limit/busy"}: len(rows)}
			for _, row := range rows {
				p.Last = row.Place()
				if c.claimed[row.ID].IsZero() {
					c.claimed[row.ID] = time.Now()
				}
			}
			outcome.Claims = append(outcome.Claims, p)
		}
		return err
	})
	return outcome, err
}

func TestWhatIsNoPartOfACrowdOvertakesIt(t *testing.T) {
	t.Run("AnotherKey", func(t *testing.T) { overtake(t, driver.Keys{Mark: "new", Limit: "limit/quiet"}) })
	// It may belong to a sequence once it has its new keys, so no later row may start before it has been seen.
	t.Run("AnotherMark", func(t *testing.T) { overtake(t, driver.Keys{Mark: "old", Limit: "limit/busy"}) })
}

func overtake(t *testing.T, last driver.Keys) {
	synctest.Test(t, func(t *testing.T) {
		const busy = 10_000
		store := memq.New(2*busy, time.Now)
		defer func() { _ = store.Close() }()
		var w driver.Write
		for n := range busy + 1 {
			keys := driver.Keys{Mark: "new", Limit: "limit/busy"}
			if n == busy {
				keys = last
			}
			msg := message.NewMessage(fmt.Sprint(n), nil)
			w.Put = append(w.Put, driver.Envelope{Topic: "t", Message: msg, Keys: keys})
		}
		if err := store.Commit(t.Context(), w); err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		control := slowControl{store, map[string]time.Time{}}
		s, err := scheduler.Open(scheduler.Config{
			Store: store, Topic: "t", States: []driver.State{driver.Ready}, Slots: scheduler.NewSlots(4),
			Control: control, Controlled: []string{"limited"}, Queue: openQueue{}, Fetching: ctx, Subscribed: ctx,
		})
		if err != nil {
			t.Fatal(err)
		}
		s.Run()
		if len(control.claimed) != busy+1 {
			t.Errorf("only %d rows were claimed", len(control.claimed))
		}
		quiet, middle := control.claimed[fmt.Sprint(busy)], control.claimed[fmt.Sprint(busy/2)]
		if !quiet.Before(middle) {
			t.Errorf("the last row was claimed %v after the middle of the crowd", quiet.Sub(middle))
		}
	})
}

type openQueue struct{}

func (openQueue) Room() (int, time.Duration) { return 1000, driver.Forever }
func (openQueue) Elsewhere() []string        { return nil }

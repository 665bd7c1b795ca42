package main

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func TestHistoryResendAndErase(t *testing.T) {
	o := newOperator(t, "sqlite:"+filepath.Join(t.TempDir(), "shop.db"))
	ctx := t.Context()
	bus := o.CustomerWorker(backendtest.WithKeys("a"), func(ctx context.Context, _, _ string, _ int) error {
		if info, _ := async.InfoFrom(ctx); info.Attempt == 1 {
			return errors.New("no answer\x1b[2J")
		}
		return nil
	})
	o.Must(errors.Join(async.Send(ctx, bus, testjobs.CustomersMailCommand{Customer: "4711", Note: "invoice"}),
		async.Send(ctx, o.Bus(async.Config{}), testjobs.CustomersMailCommand{Customer: "bob", Note: "plain"})))
	o.History(bus, async.HistoryQuery{}, 2)
	id := o.History(bus, async.HistoryQuery{Index: "customer", Key: "4711"}, 1)[0].ID
	o.Must(bus.Close())

	o.ctl(
		"history -index customer -key 4711 -since 1h",
		0,
		id+` +mail +succeeded +\S+ +2 +\(encrypted\) +no answer\\x1b`,
	)
	o.ctl("history -index customer -key bob -state succeeded", 0, `"note":"plain"`)
	o.ctl("history -limit 1", 0, "There are more: add -cursor")
	o.ctl("history -until 2020-01-01", 0, "No such commands have ended")
	o.ctl("history "+id, 0, `(?s)Indexes +customer=4711.*Failed try 1 +\S+ on \S+/\d+: no answer`)
	o.ctl("history -since Tuesday", 2, "give a time such as")
	o.ctl("history -since 1h -until 2h", 1, "Until is before Since")
	o.ctl("history -index costumer -key 1", 1, "did you mean customer")

	o.ctl("resend "+id, 0, "Sent it again, as ")
	o.ctl("search 4711", 0, `(?s)mail +queued.*`+id+` +mail +succeeded`)
	o.ctl("search nobody", 0, "Nothing was found")
	o.ctl("resend 1", 1, "no such tracking number in the history")
	o.ctl("backlog -index customer -key 4711", 0, `mail +main +queued`)
	o.typing("n\n").ctl("erase customer 4711", 1, `Erase 2 commands, .*\[y/N\] .*nothing was changed`)
	o.typing("y\r\n").ctl("erase customer 4711", 0, `Erased 2 commands\.`)
	o.ctl("erase customer bob -yes", 0, `^Erased 1 command\.`)
	o.ctl("erase customer", 2, "usage")
	o.ctl("history", 0, "No such commands have ended")
}

func TestStepsSignalsAndLimits(t *testing.T) {
	o := newOperator(t, "sqlite:"+filepath.Join(t.TempDir(), "shop.db"))
	shop := o.ShopWorker(async.Config{}, func(ctx context.Context, s *backendtest.Shop, key string, n int) error {
		_, err := s.Charge(ctx, key, n)
		return errors.Join(err, async.Sleep(ctx, "nap", time.Hour))
	}, func(context.Context, string, int) error { return nil })
	id := o.Launch(shop, "a", 7).ID()
	o.Must(shop.Packed(t.Context(), "a", "box"))
	o.AwaitWaiting(shop.Bus, async.BacklogQuery{ID: id}, "sleep", 1)
	o.ctl("track "+id, 0,
		`(?s)charge +call +succeeded .* 14\nnap +sleep +waiting.*wait for it:.*box.*has sent:.*charge`)
	o.ctl("signals", 0, `packed +queued .*box`)
	o.ctl("queues", 0, "16 workers in 1 process")

	o.ctl("limit plan.limited -at-once 3 -rate 0.5", 0, "Set plan.limited to 3 at once, 0.5 a second")
	o.ctl("flow", 0, `plan.limited +\(all\) +3 at once`)
	o.ctl("limit plan.limited -key a -at-once 3", 1, "names no key")
	o.ctl("limit plan.limited", 2, "usage")
	o.ctl("limit plan.limited -remove", 0, "Removed")
	o.ctl("flow", 0, "No limit is changed")
}

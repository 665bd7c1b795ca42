package main

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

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
	o.ctl("resend 1", 1, "no such tracking number in the history")
	o.ctl("backlog -index customer -key 4711", 0, `mail +main +queued`)
	o.typing("n\n").ctl("erase customer 4711", 1, `Erase 2 commands, .*\[y/N\] .*nothing was changed`)
	o.typing("y\r\n").ctl("erase customer 4711", 0, `Erased 2 commands\.`)
	o.ctl("erase customer bob -yes", 0, `^Erased 1 command\.`)
	o.ctl("erase customer", 2, "usage")
	o.ctl("history", 0, "No such commands have ended")
}

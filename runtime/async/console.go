package async

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/control"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/inspect"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/schedules"
	"github.com/asyncgen/asyncgen/runtime/internal/sender"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// AsyncInspector is for the admin package alone. It fails on a bus that is closed or made by [Bus.To].
func (b *Bus) AsyncInspector() (observe.Console, error) {
	if err := b.checkOwner(); err != nil {
		return nil, err
	}
	return console{b.service.inspector, b}, nil
}

type console struct {
	*inspect.Inspector
	bus *Bus
}

func (c console) RunNow(ctx context.Context, f report.Filter) (n int, some []string, err error) {
	err = c.bus.withBacklog(ctx, "reschedule in the backlog", func(ctx context.Context, l backlog.Backlog) (err error) {
		n, some, err = l.RunNow(ctx, backlog.Query{Filter: f})
		return err
	})
	return n, some, err
}

func (c console) IsRepeat(ctx context.Context, text string) (bool, error) {
	ctx, cancel := driver.WithDefaultTimeout(ctx, c.bus.service.cfg.SendTimeout)
	defer cancel()
	mark := driver.Record{Key: wire.FormKey(c.Queue, text), Version: 1, Keep: time.Minute}
	err := c.Transport.Records.Commit(ctx, driver.Write{Set: []driver.Record{mark}})
	if errors.Is(err, driver.ErrConflict) {
		return true, nil
	}
	return false, redact.Error(err)
}

func (c console) FireAll(ctx context.Context) (map[string]error, error) {
	ctx, cancel := driver.WithDefaultTimeout(ctx, sender.CallTimeout)
	defer cancel()
	var mu sync.Mutex
	results := map[string]error{}
	err := c.bus.eachTimer(ctx, control.All, "fire", func(name string, t schedules.Timer) error {
		err := t.Fire(ctx)
		mu.Lock()
		defer mu.Unlock()
		results[name] = redact.Error(err)
		return nil
	})
	return results, err
}

package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// storeLink is one process's connection to the memory store. It has each call wait at a gate, tells the model what has
// committed, and makes the store look durable. A method that it lacks panics, so that no call can pass the gates.
type storeLink struct {
	driver.Store
	message.Publisher
	message.Subscriber
	*process
}

func (l *storeLink) AsyncDriver() driver.Driver { return l.Driver() }
func (l *storeLink) AsyncStore() driver.Store   { return l }
func (l *storeLink) ID() string                 { return l.world.memory.ID() }
func (*storeLink) Close() error                 { return nil }

func (l *storeLink) Driver() driver.Driver {
	d := l.world.memory.Driver()
	d.Durable = true
	d.Store = l
	d.Now = l.world.now
	return d
}

// isControl reports a record that has no bearing on any command's fate. Those pass no gate.
func isControl(key string) bool {
	return key == wire.ControlKey(queue) || strings.HasPrefix(key, wire.WorkersPrefix(queue)) ||
		strings.HasPrefix(key, wire.ActivityPrefix(queue))
}

func (l *storeLink) Commit(ctx context.Context, write driver.Write) error {
	w := l.world
	if len(write.Set) > 0 && isControl(write.Set[0].Key) {
		return w.memory.Commit(ctx, write)
	}
	w.mu.Lock()
	w.model.nameCallbacks(write.Put)
	w.mu.Unlock()
	// A write that has to wait for a record does so at its gate, and not in the store.
	impatient := write
	impatient.Impatient = true
	stored := false
	err := driver.ErrLocked
	for again := true; again; again = errors.Is(err, driver.ErrLocked) && !write.Impatient {
		err = l.call(ctx, describeWrite(write), func() error {
			err := w.commit(ctx, impatient)
			stored = err == nil
			return err
		})
	}
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.model.writeFailed(write, stored && write.Settle == nil && len(write.Set) == 0 && driver.TxFrom(ctx) == nil)
	}
	return err
}

func (w *world) commit(ctx context.Context, write driver.Write) error {
	write = w.sabotage.write(write)
	err := w.memory.Commit(ctx, write)
	if w.sabotage == ignoresLeases && errors.Is(err, driver.ErrLeaseLost) {
		write.Settle = nil
		err = w.memory.Commit(ctx, write)
	}
	if w.sabotage == ignoresLeasesOfSteps && write.Note != nil && errors.Is(err, driver.ErrLeaseLost) {
		err = nil
	}
	if err != nil {
		return err
	}
	tx := driver.TxFrom(ctx)
	if tx != nil {
		w.staged[tx] = append(w.staged[tx], write.Put...)
	} else {
		w.committed(write)
	}
	return nil
}

// committed tells the model of a write that has taken effect.
func (w *world) committed(write driver.Write) {
	if write.Settle != nil {
		w.settled(write.Settle)
		w.model.replayedAgain(write)
	}
	if write.Note != nil {
		w.noted(write.Note)
	}
	for _, r := range write.Set {
		w.checkEncrypted(r.Value)
	}
	for _, e := range envelopesOf(write) {
		w.checkEncrypted(e.Message.Payload)
		w.model.stored(e.Topic, e.Message)
		if isTick(e.Message) {
			w.storedTick(e.Message)
		}
	}
}

// envelopesOf returns a write's new messages, and the next form of the row that it settles.
func envelopesOf(write driver.Write) []driver.Envelope {
	if write.Settle == nil || write.Settle.Next == nil {
		return write.Put
	}
	return append(slices.Clip(write.Put), *write.Settle.Next)
}

func describeWrite(write driver.Write) string {
	label := "write"
	s := write.Settle
	if s != nil {
		label = fmt.Sprint("settle row ", s.Lease.Row.Seq)
		if s.Release {
			label += " unchanged"
		}
	}
	if write.Note != nil {
		label += fmt.Sprintf(" %d entries for row %d", len(write.Note.Entries), write.Note.Lease.Row.Seq)
	}
	for _, e := range envelopesOf(write) {
		label += " " + e.Topic + ":" + describe(e.Message)
	}
	for _, r := range write.Set {
		label += " " + r.Key
	}
	return label
}

func (l *storeLink) Begin(ctx context.Context) (*driver.Tx, error) {
	w, about := l.world, tryIn(ctx)
	tx, err := ask(ctx, l.process, "begin "+about, func() (*driver.Tx, error) { return w.memory.Begin(ctx) })
	if err != nil {
		return nil, err
	}
	commit := tx.Commit
	tx.Commit = func(ctx context.Context) error {
		return l.call(ctx, "commit "+about, func() error {
			if err := commit(ctx); err != nil {
				return err
			}
			w.committed(driver.Write{Put: w.staged[tx]})
			return nil
		})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	l.cutOff = append(l.cutOff, tx.Rollback)
	return tx, nil
}

// InTx has no savepoints, since no transaction of the simulation is inside another.
func (l *storeLink) InTx(ctx context.Context, fn func(context.Context) error) error {
	tx, err := l.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := fn(driver.WithTx(ctx, tx)); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

func (l *storeLink) MarkDone(ctx context.Context, mark driver.Record, others ...driver.Record) error {
	if l.world.sabotage == forgetsDoneMarks {
		return nil
	}
	err := l.call(ctx, "mark "+mark.Key, func() error { return l.world.memory.MarkDone(ctx, mark) })
	if err != nil || len(others) == 0 {
		return err
	}
	return l.Commit(ctx, driver.Write{Set: others})
}

func (l *storeLink) Get(ctx context.Context, key string) (driver.Record, error) {
	w := l.world
	if isControl(key) {
		return w.memory.Get(ctx, key)
	}
	return ask(ctx, l.process, "read "+key, func() (driver.Record, error) {
		r, err := w.memory.Get(ctx, key)
		if w.sabotage == endsTriesEarly && strings.Contains(key, "/lease/") {
			r.Value = wire.Marshal(&wire.Lease{Ended: true})
		}
		return r, err
	})
}

// Scan passes no gate while it finds nothing, as the sweep of batches mostly does.
func (l *storeLink) Scan(ctx context.Context, prefix, after string, limit int) ([]driver.Record, error) {
	if prefix == wire.WorkersPrefix(queue) {
		// All workers have the same commands, and reading each other's records would take a fifth of a run's time.
		return nil, nil
	}
	scan := func() ([]driver.Record, error) { return l.world.memory.Scan(ctx, prefix, after, limit) }
	found, err := scan()
	if len(found) == 0 {
		return found, err
	}
	return ask(ctx, l.process, "scan "+prefix, scan)
}

// Await passes no gate, since only the controls are awaited.
func (l *storeLink) Await(ctx context.Context, key string, version int64) (driver.Record, error) {
	return l.world.memory.Await(ctx, key, version)
}

func (l *storeLink) List(ctx context.Context, f driver.Filter, after string, limit int) ([]driver.Found, error) {
	label := fmt.Sprint("list ", f.Topic, " ", f.ID, f.WaitKey, f.Seqs)
	return ask(ctx, l.process, label, func() ([]driver.Found, error) {
		if l.world.sabotage == dropsWakes && f.WaitKey != "" && !wire.IsSignalKey(f.WaitKey) {
			return nil, nil
		}
		return l.world.memory.List(ctx, f, after, limit)
	})
}

func (l *storeLink) Cancel(ctx context.Context, filters ...driver.Filter) (int, error) {
	w := l.world
	if filters[0].OverdueBy != 0 {
		// A sweep passes no gate while it finds nothing.
		if n, err := w.memory.Count(ctx, filters[0]); n == 0 {
			return 0, err
		}
	}
	return ask(ctx, l.process, "cancel "+filters[0].ID, func() (int, error) {
		if w.sabotage != dropsFlags {
			return w.memory.Cancel(ctx, filters...)
		}
		waiting := filters[0]
		waiting.Waiting = true
		n, _ := w.memory.Count(ctx, filters[0])
		_, err := w.memory.Cancel(ctx, waiting)
		return n, err
	})
}

func (l *storeLink) Reschedule(ctx context.Context, f driver.Filter, due time.Time) (int, error) {
	return ask(ctx, l.process, "reschedule "+f.ID, func() (int, error) {
		return l.world.memory.Reschedule(ctx, f, due)
	})
}

func (l *storeLink) Unended(ctx context.Context, batches []string) ([]string, error) {
	return ask(ctx, l.process, fmt.Sprint("unended ", batches), func() ([]string, error) {
		return l.world.memory.Unended(ctx, batches)
	})
}

func (l *storeLink) Ticket(ctx context.Context, id string) (*driver.Ended, error) {
	return ask(ctx, l.process, "ended "+id, func() (*driver.Ended, error) { return l.world.memory.Ticket(ctx, id) })
}

func (l *storeLink) Tally(ctx context.Context, name string) (map[string]int, error) {
	return ask(ctx, l.process, "tally "+name, func() (map[string]int, error) {
		counts, err := l.world.memory.Tally(ctx, name)
		if l.world.sabotage == countsTwice {
			for kind := range counts {
				counts[kind] *= 2
			}
		}
		return counts, err
	})
}

func (l *storeLink) DropTally(ctx context.Context, name string) error {
	if l.world.sabotage == keepsTallies {
		return nil
	}
	return l.call(ctx, "drop "+name, func() error { return l.world.memory.DropTally(ctx, name) })
}

// NextTopic passes no gate. It only finds queues that no worker has announced, and there are none.
func (l *storeLink) NextTopic(ctx context.Context, after string) (string, error) {
	return l.world.memory.NextTopic(ctx, after)
}

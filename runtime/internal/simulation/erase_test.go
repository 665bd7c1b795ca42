package simulation

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file erases commands, and has rules 21 and 22.

// erasureFacts is what erasures have done to a command.
type erasureFacts struct {
	// customer is empty for a command that has no index.
	customer string
	// mayBeErased says that an Erase for its customer has begun, and lostRow that one has changed its row or
	// its callback's.
	mayBeErased, lostRow bool
	// erasedAt is when an Erase first returned nil that had begun after the command was accepted.
	erasedAt time.Time
}

// erasureKey has, in a context, the name of an erasure. That tells its gates from those of other erasures.
type erasureKey struct{}

// erase picks the customer of a leased command or else of a recent one, and calls Erase until that succeeds.
func (w *world) erase() {
	m := &w.model
	customer := fmt.Sprint("customer", m.erasures)
	m.erasures++
	if len(w.leases) > 0 {
		if c := m.subjectOf(pick(w, w.leases).msg); c != nil && c.customer != "" {
			customer = c.customer
		}
	}
	w.log("erase %s", customer)
	ctx := context.WithValue(context.Background(), erasureKey{}, fmt.Sprint(" for erasure ", m.erasures))
	w.calling(func() func() {
		for !w.eraseOnce(ctx, customer) {
			time.Sleep(10 * time.Second)
		}
		return func() {}
	})
}

func (w *world) eraseOnce(ctx context.Context, customer string) (succeeded bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := &w.model
	accepted := slices.DeleteFunc(slices.Clone(m.commands), func(c *command) bool {
		return c.customer != customer || c.id == "" && (c.follows == nil || c.follows.id == "")
	})
	bus := w.live[len(accepted)%processes].bus
	var err error
	w.unlocked(func() { _, err = bus.Erase(ctx, "customer", customer) })
	for _, c := range m.commands {
		c.mayBeErased = c.mayBeErased || c.customer == customer
	}
	if err != nil {
		return w.stopping
	}
	for _, c := range accepted {
		if c.erasedAt.IsZero() {
			c.erasedAt = time.Now()
		}
	}
	m.dumpIsDue = true
	return true
}

var markers = regexp.MustCompile(`[a-z]+_of_(\d+)_`)

// checkErased is rule 21. A tx method that was running may commit its outcome, which has to go with its row.
func (w *world) checkErased(dump []byte) {
	for line := range bytes.Lines(revealed(dump)) {
		for _, found := range markers.FindAllSubmatch(line, -1) {
			n, _ := strconv.Atoi(string(found[1]))
			c := w.model.commands[n]
			if c.erasedAt.IsZero() {
				continue
			}
			isMark := bytes.HasPrefix(line, []byte("record "+wire.DoneKey(queue, c.id)))
			if !isMark || !c.deletedByHand && !bytes.Contains(dump, []byte("row "+c.id)) {
				w.model.violate("#%d was erased, and the store has %s in: %.300s", n, found[0], line)
			}
		}
	}
}

// checkNotErased is rule 22, for the start of the command or the callback that has an ID.
func (w *world) checkNotErased(p *process, c *command, id string) {
	if !c.erasedAt.IsZero() && w.deliveredAfter(p, id, c.erasedAt) {
		w.model.violate("#%d or its callback started after it was erased", c.n)
	}
}

// settledErased takes in the end of an erased member, of which no callback tells.
func (m *model) settledErased(s *driver.Settlement) {
	if c := m.own(s.Lease.Message); c != nil && s.Erased && s.Count != nil {
		c.lastEnd = s.Count.Kind
	}
}

// Erase waits for a row that another transaction has at its gate, and not in the store.
func (l *storeLink) Erase(ctx context.Context, e driver.Erasure, done func([]driver.Row)) error {
	w := l.world
	impatient, cancel := context.WithCancel(ctx)
	cancel()
	if w.sabotage == erasesNoRows {
		return nil
	}
	for {
		var rows []driver.Row
		isComplete := false
		if err := l.call(ctx, "erase "+e.Index, func() error {
			isComplete = w.memory.Erase(impatient, e, func(erased []driver.Row) { rows = erased }) == nil
			for _, r := range rows {
				w.log("  row %d is erased", r.Seq)
				w.model.withID(r.ID).lostRow = true
			}
			return nil
		}); err != nil {
			return err
		}
		done(rows)
		if isComplete {
			return nil
		}
		if !driver.Sleep(time.Second, ctx.Done()) {
			return ctx.Err()
		}
	}
}

func (l *storeLink) EraseEnded(ctx context.Context, service, index string) error {
	if l.world.sabotage == erasesNoHistory {
		return nil
	}
	return l.call(ctx, "erase ended "+index, func() error { return l.world.memory.EraseEnded(ctx, service, index) })
}

func (l *storeLink) EraseEntries(ctx context.Context, service, index string) error {
	return l.call(ctx, "erase entries "+index, func() error { return l.world.memory.EraseEntries(ctx, service, index) })
}

func (l *storeLink) Unindexed(ctx context.Context, u driver.Unindexed) ([]int64, error) {
	return ask(ctx, l.process, "unindexed "+u.Index, func() ([]int64, error) {
		return l.world.memory.Unindexed(ctx, u)
	})
}

func (l *storeLink) GetAll(ctx context.Context, keys []string) ([]driver.Record, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	return ask(ctx, l.process, fmt.Sprint("read ", keys), func() ([]driver.Record, error) {
		return l.world.memory.GetAll(ctx, keys)
	})
}

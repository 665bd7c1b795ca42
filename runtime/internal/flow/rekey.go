package flow

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/scheduler"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file gives their keys to the rows that lack those of this worker's mark: the rows of another language, of a
// build with another mark, of a template, or of a replay. A row keeps its number, and so its place in its sequence.

const (
	// rekeySize is how many of a state's first rows are looked through, and payloadsAtOnce how many are read together.
	rekeySize, payloadsAtOnce = 500, 32
	// delayedFrom is how far after its insert a row's due time must be for it to count as delayed, in microseconds.
	delayedFrom = 50_000
)

// keysIn returns the keys that a route's mark gives a message, whose metadata it changes as [KeysOf] does.
// It fails if the payload cannot be decrypted or decoded.
func (f *Flow) keysIn(ctx context.Context, route *command.Route, msg *message.Message) (driver.Keys, error) {
	var texts command.Keys
	err := guard.Isolate(func() error {
		if route.Keys == nil {
			return nil
		}
		payload, err := f.cfg.Box.Arguments(msg, route.Flow.Order)
		if err == nil {
			texts, err = route.Keys(payload)
		}
		return err
	})
	if err == nil {
		err = HideArguments(ctx, f.cfg.Box, f.cfg.Service, &route.Flow, &texts)
	}
	if err != nil {
		return driver.Keys{}, err
	}
	return KeysOf(f.cfg.Service, &route.Spec, msg.Metadata, texts, f.cfg.Values), nil
}

// GiveKeys gives an envelope the keys and the wait of a route's mark, or fails if the payload cannot be read.
func (f *Flow) GiveKeys(ctx context.Context, e *driver.Envelope, route *command.Route) error {
	keys, err := f.keysIn(ctx, route, e.Message)
	if err != nil {
		return err
	}
	e.Keys = keys
	if keys.Debounced {
		e.Wait = route.Flow.Debounce
	}
	return nil
}

// misfit is a row, and the keys that it should have.
type misfit struct {
	row      driver.Row
	keys     driver.Keys
	metadata message.Metadata
	// unreadable says that it has none, since its payload cannot be decoded.
	unreadable bool
}

// rekey starts from the first rows of each misfit's state, and not from the misfit, since another
// process may have had an earlier one locked. It reads the payloads without any lock.
func (f *Flow) rekey(ctx context.Context, met []driver.Row, outcome *scheduler.Outcome) {
	for _, first := range met {
		misfits, err := f.readMisfits(ctx, first)
		if err == nil {
			err = f.cfg.Store.Round(ctx, func(tx driver.Round) error { return storeKeys(tx, misfits, outcome) })
		}
		if err != nil {
			driver.Pause(ctx, 0)
		}
	}
}

func (f *Flow) readMisfits(ctx context.Context, met driver.Row) (misfits []misfit, err error) {
	head := driver.Filter{Topic: met.Topic, Part: driver.All, In: &met.State, Match: driver.Match{NoPayloads: true}}
	found, err := f.cfg.Store.List(ctx, head, "", rekeySize)
	seqs := []int64{met.Seq}
	for _, r := range found {
		if rule := f.ruleOf(r.Command); rule != nil && rule.mark != r.Mark && r.Token == 0 && r.Seq != met.Seq {
			seqs = append(seqs, r.Seq)
		}
	}
	for chunk := range slices.Chunk(seqs, payloadsAtOnce) {
		if err != nil {
			return nil, err
		}
		found, err = f.cfg.Store.List(ctx, driver.Filter{Part: driver.All, Seqs: chunk}, "", len(chunk))
		for _, r := range found {
			// A row may have been cancelled or have died since it was met. New keys would make it ready again.
			waits := r.State == met.State && r.Token == 0
			if route := f.cfg.Routes.Route(r.Command); waits && route != nil && !f.Fits(route, &r.Row) {
				keys, err := f.keysIn(ctx, route, r.Message)
				if errors.Is(err, encryption.ErrDown) {
					// It keeps its place, or a later row of its sequence could pass it.
					return nil, err
				}
				misfits = append(misfits, misfit{r.Row, keys, r.Message.Metadata, err != nil})
			}
		}
	}
	slices.SortFunc(misfits, func(a, b misfit) int { return cmp.Compare(a.row.Seq, b.row.Seq) })
	return misfits, err
}

// storeKeys leaves out a row that another transaction has, and the later rows of its sequence.
// It leases those that are unreadable and due, for a worker to hold back or give up.
func storeKeys(tx driver.Round, misfits []misfit, outcome *scheduler.Outcome) error {
	var look driver.Look
	for _, m := range misfits {
		look.Seqs = append(look.Seqs, m.row.Seq)
	}
	facts, err := tx.Look(look)
	if err != nil {
		return err
	}
	rows := map[int64]driver.Row{}
	for _, r := range facts.Rows {
		rows[r.Seq] = r
	}
	var changes driver.Changes
	heldUp := map[string]bool{}
	for _, m := range misfits {
		switch r, exists := rows[m.row.Seq]; {
		case !exists || r.Mark != m.row.Mark:
		case !r.Locked || r.Token != 0 || r.Due != m.row.Due || r.State != m.row.State || heldUp[m.keys.Order]:
			heldUp[m.keys.Order] = m.keys.Order != ""
		case !m.unreadable:
			to := m.fitted(r, facts.Now)
			changes.Update = append(changes.Update, driver.Change{From: r, To: to, Metadata: m.metadata})
			for _, name := range namesOf(&r.Keys) {
				outcome.Revisit[name] = 0
			}
		case r.Due <= facts.Now:
			changes.Leases = append(changes.Leases, driver.Change{From: r, To: r})
		}
	}
	if changes.IsEmpty() {
		return nil
	}
	leases, err := tx.Commit(changes)
	outcome.Changed = outcome.Changed || err == nil
	for _, lease := range leases {
		outcome.Started = append(outcome.Started, scheduler.Start{Lease: lease})
	}
	return err
}

// fitted returns the row with its keys. A replay joins its sequence behind the others, as if it were delayed.
func (m *misfit) fitted(r driver.Row, now int64) driver.Row {
	was, keys := r.Keys, m.keys
	r.Keys = keys
	r.Stamp = was.Stamp
	r.Debounced = keys.Debounced && r.Started == 0 && (was.Unique == "" || was.Debounced)
	r.Line = ""
	isDelayed := r.Due > r.Sent+delayedFrom || m.metadata[wire.Replays] != ""
	if r.State != driver.New && isDelayed && !was.IsKeyed() {
		r.StartAt = r.Due
	}
	if keys.Order != was.Order {
		r.Turn = r.StartAt
	}
	if keys.Gather != was.Gather && keys.Order == "" {
		r.Turn = 0
	}
	switch {
	case keys.Gather != "" && keys.Gather != was.Gather:
		r.State = driver.New
		if was.Gather == "" {
			r.StartAt = max(r.StartAt, r.Due)
		}
		r.Due = min(r.Due, now)
	case keys.Unique != "" && keys.Unique != was.Unique:
		r.State = driver.New
		r.Compared = false
		r.Due = min(r.Due, now)
	case r.State != driver.New:
		r.State = driver.ReadyAt(keys.Level())
	}
	return r
}

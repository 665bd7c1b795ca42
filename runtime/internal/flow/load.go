package flow

import (
	"maps"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has what a round locks and reads, before it decides anything.

const (
	// maxKeys bounds the locks of one round, since a database has room for only so many.
	maxKeys = 256
	// maxHead bounds the rows that are read of one key.
	maxHead = 200
)

// row is a command that a round has read.
type row struct {
	// Row is as the round has left it so far, and read as it is stored.
	driver.Row
	read driver.Row
	// rule is this worker's for its command, or nil.
	rule *rule
	// settlement is set if the round is to end its lease.
	settlement *driver.Settlement
	// active says that it may start in this round, gone that it is removed, and leased that it has been given a lease.
	active, gone, leased bool
}

// key is one that a round has tried to lock.
type key struct {
	name   string
	locked bool
	// rows has those that the round has read, and that have the key.
	rows []*row
	// head is how many rows were asked for in each of its lists.
	head int
	// ends counts its settlements, and audit says that its holders are to be counted anew.
	ends  int
	audit bool
	// reordered says that a row has moved back in the sequence, whose next row the round may thus not have read.
	reordered bool
	gathering
	gate
}

func (k *key) kind() string { return wire.KindOf(k.name) }

func (k *key) isGate() bool { return k.kind() == wire.Limit || k.kind() == wire.Rate }

// load looks up to three times. A key whose commands only end and follow each other needs just the first.
func (r *round) load() error {
	first := driver.Look{Seqs: slices.Clone(r.Rows), Claims: r.Claims}
	var asked []*key
	for _, w := range r.Settle {
		lease := w.Settle.Lease
		first.Seqs = append(first.Seqs, lease.Row.Seq)
		if w.Wake != nil {
			first.Seqs = append(first.Seqs, w.Wake.Seq())
		}
		asked = r.askForKeysOf(asked, ungathered(lease.Row))
		for _, k := range r.keysOf(&lease.Row) {
			k.ends++
		}
	}
	for _, name := range r.Visit {
		limit, isAudit := limitHeldBy(name)
		asked = r.ask(asked, limit, nil)
		if k := r.keys[limit]; k != nil {
			k.audit = k.audit || isAudit
		}
		r.visited = append(r.visited, limit)
	}
	facts, err := r.look(r.withFacts(first, asked))
	if err != nil {
		return err
	}

	asked = nil
	for _, rows := range facts.Claimed {
		r.claimed = append(r.claimed, r.adopt(rows))
	}
	for _, seq := range r.Rows {
		if c := r.rows[seq]; c != nil && c.Locked && !c.Running {
			r.named = append(r.named, c)
		}
	}
	for _, c := range slices.Concat(append(slices.Clip(r.claimed), r.named)...) {
		if r.needsAdmission(c) {
			asked = r.askForKeysOf(asked, &c.Row)
		}
	}
	if len(asked) > 0 {
		if _, err := r.look(r.withFacts(driver.Look{}, asked)); err != nil {
			return err
		}
	}
	r.index()
	if more := (driver.Look{Waiters: r.otherWaiters(), Members: r.members()}); len(more.Waiters)+len(more.Members) > 0 {
		if _, err := r.look(more); err != nil {
			return err
		}
		r.index()
	}
	return r.lockRest()
}

// limitHeldBy returns the limit whose holders a line has, or else the name as it is.
func limitHeldBy(name string) (key string, isHolders bool) {
	_, digest, _ := strings.Cut(name, "/")
	if limit := wire.Limit + "/" + digest; wire.HoldersOf(limit) == name {
		return limit, true
	}
	return name, false
}

// askForKeysOf adds all of a row's keys or none.
func (r *round) askForKeysOf(asked []*key, of *driver.Row) []*key {
	names := namesOf(&of.Keys)
	if len(r.keys)+len(names) > maxKeys {
		return asked
	}
	for _, name := range names {
		asked = r.ask(asked, name, r.flow.ruleOf(of.Command).ifItHas(of.Mark))
	}
	return asked
}

func (r *round) ask(asked []*key, name string, rule *rule) []*key {
	if r.keys[name] != nil || len(r.keys) == maxKeys {
		return asked
	}
	k := &key{name: name}
	k.Key = name
	k.stored = k.Gate
	r.learn(k, rule)
	r.keys[name] = k
	r.inOrder = append(r.inOrder, k)
	return append(asked, k)
}

// withFacts adds to a look the locks of some keys, and as many of their rows as may be needed.
func (r *round) withFacts(look driver.Look, asked []*key) driver.Look {
	free := r.Free[wire.High] + r.Free[wire.Normal] + r.Free[wire.Low]
	for _, k := range asked {
		look.Keys = append(look.Keys, k.name)
		switch k.kind() {
		case wire.Order:
			k.head = k.ends + 1
			look.Sequences = append(look.Sequences, driver.Head{Key: k.name, Limit: k.head})
		case wire.Unique:
			k.head = maxHead
			look.Duplicates = append(look.Duplicates, driver.Head{Key: k.name, Limit: k.head})
		case wire.Gather:
			look.Gates = append(look.Gates, k.name)
		default:
			k.head = min(max(k.ends, free, 1), k.mostAtOnce(), maxHead) + 1
			look.Gates = append(look.Gates, k.name)
			look.Waiters = append(look.Waiters, driver.Head{Key: k.name, Topic: r.Topic, Limit: k.head})
		}
		if k.audit {
			look.Holders = append(look.Holders, wire.HoldersOf(k.name))
		}
	}
	return look
}

// otherWaiters asks for those in the other queues that share a limit or a rate.
func (r *round) otherWaiters() (heads []driver.Head) {
	for _, k := range r.inOrder {
		for topic := range strings.FieldsSeq(k.Topics) {
			if k.locked && topic != r.Topic {
				heads = append(heads, driver.Head{Key: k.name, Topic: topic, Limit: k.head})
			}
		}
	}
	return heads
}

func (r *round) look(look driver.Look) (driver.Facts, error) {
	sent := r.flow.cfg.Now()
	facts, err := r.tx.Look(look)
	if err != nil {
		return facts, err
	}
	r.now = facts.Now
	r.timing = r.flow.clock.see(facts.Now, sent, r.flow.cfg.Now())
	for _, name := range facts.Keys {
		r.keys[name].locked = true
	}
	for _, g := range facts.Gates {
		r.keys[g.Key].Gate = g
		r.keys[g.Key].stored = g
	}
	r.adopt(facts.Rows)
	return facts, nil
}

// adopt takes in rows. One that is locked cannot have changed since, and any other gives way to the later reading.
func (r *round) adopt(stored []driver.Row) []*row {
	rows := make([]*row, len(stored))
	for i, s := range stored {
		known := r.rows[s.Seq]
		if known == nil {
			known = &row{rule: r.flow.ruleOf(s.Command)}
			r.rows[s.Seq] = known
		}
		if !known.Locked {
			known.Row = s
			known.read = s
		}
		rows[i] = known
	}
	return rows
}

// index gives each key its rows.
func (r *round) index() {
	for _, k := range r.inOrder {
		k.rows = nil
	}
	for _, seq := range slices.Sorted(maps.Keys(r.rows)) {
		for _, k := range r.keysOf(&r.rows[seq].Row) {
			k.rows = append(k.rows, r.rows[seq])
			r.learn(k, r.rows[seq].rule.ifItHas(r.rows[seq].Mark))
		}
	}
}

// keysOf returns those of a row's keys that the round has tried to lock.
func (r *round) keysOf(of *driver.Row) (keys []*key) {
	for _, name := range [...]string{of.Order, of.Limit, of.Rate, of.Unique, of.Gather} {
		if k := r.keys[name]; k != nil {
			keys = append(keys, k)
		}
	}
	return keys
}

// hasKeys reports whether the round has the lock of each of a row's keys.
func (r *round) hasKeys(of *driver.Row) bool {
	return !slices.ContainsFunc(namesOf(&of.Keys), func(name string) bool {
		return r.keys[name] == nil || !r.keys[name].locked
	})
}

// lockRest locks the rows that the round may have to change, and that the store has not locked unasked.
func (r *round) lockRest() error {
	var seqs []int64
	for _, k := range r.inOrder {
		if !k.locked {
			continue
		}
		for _, row := range k.rows {
			if !row.Locked && r.mayChange(k, row) {
				seqs = append(seqs, row.Seq)
			}
		}
		if k.Probe != 0 && k.ends == 0 && r.rows[k.Probe] == nil {
			seqs = append(seqs, k.Probe)
		}
	}
	if len(seqs) == 0 {
		return nil
	}
	for _, seq := range seqs {
		// One that has gone meanwhile will not be read again.
		delete(r.rows, seq)
	}
	_, err := r.look(driver.Look{Seqs: slices.Compact(slices.Sorted(slices.Values(seqs)))})
	r.index()
	return err
}

func (r *round) mayChange(k *key, row *row) bool {
	switch k.kind() {
	case wire.Order:
		return row.Line == k.name && row.State == driver.Blocked || row.holdsInVain() || row.isDeadInLine()
	case wire.Gather:
		return k.head > 0 && r.mayJoin(row)
	case wire.Unique:
		return len(k.rows) > 1 && row.State != driver.Cancelled
	}
	if row.Line != k.name {
		return k.audit && row.Line == wire.HoldersOf(k.name) && !row.Running
	}
	staysFull := k.kind() == wire.Limit && k.ends == 0 && !k.audit && k.SnoozedUntil == 0 && r.room(k) == 0
	return !staysFull && row.isWaiter() && (row.State == driver.Blocked || row.Due > r.now)
}

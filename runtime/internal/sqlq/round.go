package sqlq

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// The searches of a round. Each is written for one index, whose order no other has.
const (
	factColumns = `SELECT ` + Columns + `, {locked if waiting for $1} FROM {messages} AS m `
	// OfSequence begins a search for rows of the sequence $1, and a condition follows.
	OfSequence = factColumns + `{by order} WHERE order_key = $1 AND `
	inSequence = OfSequence + `order_key <> '' AND `
	firstSent  = inSequence + `turn <= 0 ORDER BY turn, seq LIMIT $2`
	firstDue   = inSequence + `turn > 0 ORDER BY turn, seq LIMIT $2`
	// An equality would leave only seq to order by, which the primary key has too.
	lastDuplicates = factColumns + `{by unique} WHERE unique_key BETWEEN $1 AND $1 AND unique_key <> ''
		ORDER BY unique_key DESC, seq DESC LIMIT $2`
	firstMembers = `SELECT ` + Columns + `, {locked if free} FROM {messages} AS m {by gather}
		WHERE gather_key = $1 AND gather_key <> '' AND start_at BETWEEN $3 AND {now} AND token = 0 AND state + 0 > 0
		ORDER BY start_at, seq LIMIT $2`
	inLine       = factColumns + `{by line} WHERE line = $1 AND line <> '' `
	firstWaiters = inLine + `AND topic = $3 AND priority = $4 ORDER BY since, seq LIMIT $2`
	allHolders   = inLine + `ORDER BY topic, priority, since, seq`
	gateOfKey    = `SELECT ` + gateColumns + ` FROM {gates} WHERE name = $1 AND expires - {now} > 0`
)

// round is the engine's [driver.Round].
type round struct {
	*Engine
	ctx    context.Context
	writer Writer
	// since is a time before its first statement, and now the database's time at its last look.
	since time.Time
	now   int64
}

// Round implements [driver.Store].
func (e *Engine) Round(ctx context.Context, fn func(driver.Round) error) error {
	const activity = "look at the commands under flow control"
	err := e.connections.run(ctx, urgent, statementTimeout, func(ctx context.Context) error {
		r := &round{Engine: e, ctx: ctx, since: time.Now()}
		var err error
		if r.writer, err = e.db.Writer(ctx); err != nil {
			return err
		}
		defer r.writer.Close()
		r.since = time.Now()
		return fn(r)
	})
	if err != nil {
		return e.failed(ctx, activity, err)
	}
	e.report(activity, nil)
	return nil
}

func (r *round) Look(asked driver.Look) (facts driver.Facts, err error) {
	look := Look{Seqs: asked.Seqs, Keys: asked.Keys, Sequences: asked.Sequences}
	look.Gates = SearchFor(gateOfKey, asked.Gates)
	for _, c := range asked.Claims {
		look.Claims = append(look.Claims, Claim{Claim: c})
	}
	var waiters [][]any
	for _, h := range asked.Waiters {
		for priority := int64(-1); priority <= 1; priority++ {
			waiters = append(waiters, append(keyAndLimit(&h), h.Topic, priority))
		}
	}
	look.Rows = slices.DeleteFunc([]Search{
		{firstDue, each(asked.Sequences, keyAndLimit)},
		{lastDuplicates, each(asked.Duplicates, keyAndLimit)},
		{firstMembers, each(asked.Members, func(h *driver.Head) []any { return append(keyAndLimit(h), h.From) })},
		{firstWaiters, waiters},
		SearchFor(allHolders, asked.Holders),
	}, func(s Search) bool { return len(s.Args) == 0 })
	looked, err := r.writer.Look(r.ctx, look)
	if err != nil {
		return facts, err
	}
	r.now = looked.Now
	facts = driver.Facts{Now: looked.Now, Keys: looked.Keys, Gates: looked.Gates}
	if err := r.findRenewed(r.ctx, append(looked.Claimed, looked.Rows)...); err != nil {
		return facts, err
	}
	light := func(r *Row) driver.Row { return r.Row }
	facts.Rows = each(looked.Rows, light)
	for _, rows := range looked.Claimed {
		facts.Claimed = append(facts.Claimed, each(rows, light))
	}
	return facts, nil
}

func keyAndLimit(h *driver.Head) []any { return []any{h.Key, int64(h.Limit)} }

// Searches returns the look's Rows and its Sequences, for a database that has no better search for those.
func (l *Look) Searches() []Search {
	if len(l.Sequences) == 0 {
		return l.Rows
	}
	return append(slices.Clip(l.Rows), Search{firstSent, each(l.Sequences, keyAndLimit)})
}

// findRenewed has those rows count as running whose leases were renewed outside them.
func (e *Engine) findRenewed(ctx context.Context, lists ...[]Row) error {
	var renewed map[Lease]bool
	for _, rows := range lists {
		for i := range rows {
			r := &rows[i]
			if r.Token == 0 || r.Running {
				continue
			}
			if renewed == nil {
				leases, err := e.bypass.RenewedElsewhere(ctx)
				if err != nil {
					return err
				}
				renewed = setOf(leases)
			}
			r.Running = renewed[Lease{r.Seq, r.Token}]
		}
	}
	return nil
}

func (r *round) Commit(c driver.Changes) (leases []*driver.Lease, err error) {
	step, all, size := Step{Checked: true, Tell: c.Tell}, writes{changes: slices.Concat(c.Update, c.Leases)}, 0
	for _, w := range c.Writes {
		all.add(w)
		step.Set = append(step.Set, w.Set...)
		size += (&work{Write: w}).size()
	}
	salt := newSalt()
	for i := range c.Leases {
		change := &all.changes[len(c.Update)+i]
		change.To.Token = salt + change.To.Seq
		change.To.Due = r.now + Micros(r.settings.Lease)
		change.To.Started = r.now
		step.Read = append(step.Read, change.To.Seq)
	}
	all.addTo(&step, r.shard)
	if len(c.Gates) > 0 {
		step.Insert = append(step.Insert, Gates(c.Gates))
	}
	ctx, cancel := bounded(r.life, timeout(size))
	defer cancel()
	result, err := r.writer.Apply(ctx, step, true)
	if err != nil {
		return nil, err
	}
	r.announce(all.put, c.Update, r.now)
	for _, w := range c.Writes {
		r.settled(w.Settle)
	}
	contents := make(map[int64]*Content, len(result.Read))
	for i := range result.Read {
		contents[result.Read[i].Seq] = &result.Read[i]
	}
	if len(contents) < len(c.Leases) {
		return nil, errors.New("a row was deleted just as it was claimed")
	}
	for _, change := range c.Leases {
		content := contents[change.To.Seq]
		row := Row{Row: change.To, Metadata: content.Metadata, Payload: content.Payload}
		leases = append(leases, r.take(&row, salt+row.Seq, r.since))
	}
	return leases, nil
}

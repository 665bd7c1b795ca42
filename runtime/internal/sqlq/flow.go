package sqlq

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// flow is the engine's [driver.Flow].
type flow struct{ *Engine }

// Arranger is the part of a [Writer] that flow control uses.
type Arranger interface {
	// LockFlow has the transaction's next statement first wait, briefly, until no other has the service's lock.
	LockFlow(service string)
	// Look is [driver.Flow.Read]. A row is Leased if it has a lease that it says is alive.
	Look(ctx context.Context, q driver.Query) (driver.Found, error)
	// Arrange makes the changes to each row that is as it was read, and that no other transaction has locked.
	// It returns those rows.
	Arrange(ctx context.Context, a Arrangement) ([]Row, error)
}

// Arrangement is [driver.Changes], as rows.
type Arrangement struct {
	Shifts, Deletes []Shift
	Insert          []Row
	Set             []driver.Record
	Unset           []string
	// Tell has topics that other processes are to be told of.
	Tell []string
}

// Shift gives a row, which was read as From, the Topic, Token and any Metadata of To. With a Token it is
// due after To's Wait, and is returned with its Payload and Cancelled. Otherwise it is due at To's Due.
type Shift struct{ From, To Row }

func (f flow) Poll() time.Duration { return poll }

func (f flow) Read(ctx context.Context, q driver.Query) (found driver.Found, err error) {
	err = f.direct(ctx, statementTimeout, func(ctx context.Context) (err error) {
		found, err = f.look(ctx, f.db.Look, q)
		return err
	})
	f.logOutcome(ctx, err)
	return found, f.named(err)
}

// look also knows of the leases that were renewed outside their rows.
func (f flow) look(
	ctx context.Context, look func(context.Context, driver.Query) (driver.Found, error), q driver.Query,
) (driver.Found, error) {
	found, err := look(ctx, q)
	var renewed []Lease
	asked := false
	for _, rows := range append(slices.Clip(found.Heads), found.Rows) {
		for i := 0; err == nil && i < len(rows); i++ {
			if r := &rows[i]; r.Token != 0 && !r.Leased {
				if !asked {
					renewed, err = f.bypass.RenewedElsewhere(ctx)
				}
				asked, r.Leased = true, slices.ContainsFunc(renewed, func(l Lease) bool { return l.Token == r.Token })
			}
		}
	}
	return found, err
}

func (f flow) Rearrange(
	ctx context.Context, service string, decide func(func(driver.Query) (driver.Found, error)) (driver.Changes, error),
) (claims []driver.Claim, err error) {
	err = f.limited(ctx, f.flowConnection, statementTimeout, func(ctx context.Context) error {
		w, err := f.db.Writer(ctx)
		if err != nil {
			return err
		}
		defer w.Close()
		w.LockFlow(service)
		c, err := decide(func(q driver.Query) (driver.Found, error) { return f.look(ctx, w.Look, q) })
		if err == nil && !c.IsEmpty() {
			claims, err = f.commit(w, c)
		}
		return err
	})
	if err != nil && (f.db.Classify(err) == Busy || errors.Is(err, ErrOccupied)) {
		// Nothing is wrong, and nothing has changed.
		return nil, &driver.StaleError{}
	}
	f.logOutcome(ctx, err)
	return claims, f.named(err)
}

// logOutcome leaves out a caller that has given up, and rows that were in the way.
func (f flow) logOutcome(ctx context.Context, err error) {
	if ctx.Err() == nil && !errors.As(err, new(*driver.StaleError)) {
		f.report("look at the commands under flow control", err)
	}
}

func (f flow) commit(w Writer, c driver.Changes) (claims []driver.Claim, err error) {
	ctx, cancel := bounded(f.life, statementTimeout)
	defer cancel()
	salt, since := newSalt(), time.Now()
	a := f.arrangement(c, salt)
	rows, err := w.Arrange(ctx, a)
	if err != nil {
		return nil, err
	}
	changed := make(map[int64]*Row, len(rows))
	for i := range rows {
		changed[rows[i].Seq] = &rows[i]
	}
	if len(changed) < len(a.Shifts)+len(a.Deletes) {
		stale := new(driver.StaleError)
		for _, s := range slices.Concat(a.Shifts, a.Deletes) {
			if changed[s.From.Seq] == nil {
				stale.Seqs = append(stale.Seqs, s.From.Seq)
			}
		}
		return nil, stale
	}
	deleted, added := make([]Lease, len(c.Deletes)), additions(nil)
	for i, r := range c.Deletes {
		deleted[i] = Lease{r.Seq, r.Token}
	}
	for _, count := range f.leases.counts(deleted) {
		added.add(count)
	}
	if _, err := f.applyCounting(ctx, w, Step{}, added); err != nil {
		return nil, err
	}
	f.announce(work{insert: a.Insert})
	for _, topic := range a.Tell {
		f.tell(Notice{Topic: topic})
	}
	for _, m := range c.Moves {
		if m.Claim {
			claims = append(claims, f.claimOf(m.Row, changed[m.Row.Seq], salt, since))
		}
	}
	return claims, nil
}

func (f flow) arrangement(c driver.Changes, salt int64) Arrangement {
	read := func(r driver.Row) Row { return Row{Seq: r.Seq, Token: r.Token, Topic: r.Topic, Due: r.Due} }
	a := Arrangement{Set: c.Set, Unset: c.Unset, Tell: c.Tell}
	for _, m := range c.Moves {
		to := Row{Topic: m.To, Due: m.Due}
		switch {
		case m.Claim:
			to.Token, to.Wait = salt+m.Row.Seq, f.settings.Lease
		case wire.IsCancelled(m.To):
			to.Keep = cancelledKeep
		}
		if m.Rewrite {
			to.Metadata = encodeMetadata(m.Row.Metadata)
		}
		a.Shifts = append(a.Shifts, Shift{read(m.Row), to})
	}
	for _, r := range c.Deletes {
		a.Deletes = append(a.Deletes, Shift{From: read(r)})
	}
	for _, p := range c.Put {
		a.Insert = append(a.Insert, rowOf(p))
	}
	return a
}

func (f flow) claimOf(read driver.Row, row *Row, salt int64, since time.Time) driver.Claim {
	row.ID = []byte(read.ID)
	h, msg := f.take(f.open, row, salt, since)
	maps.Copy(msg.Metadata, read.Metadata)
	return driver.Claim{Message: msg, Seq: h.Seq, Token: h.Token, Lease: h}
}

// flowWatch is one call of Watch.
type flowWatch struct {
	topic   string
	changed func()
}

func (f flow) Watch(ctx context.Context, topic string, changed func()) context.Context {
	ctx, cancel := driver.Either(ctx, f.open)
	w := &flowWatch{topic, changed}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open.Err() == nil {
		f.startListening()
	}
	f.flowWatches[w] = struct{}{}
	context.AfterFunc(ctx, func() {
		cancel()
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.flowWatches, w)
	})
	return ctx
}

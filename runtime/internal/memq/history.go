package memq

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/asyncgen/asyncgen/internal/bounds"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

type history struct {
	// all is in the order of the ends. sweepAt is its length at which the entries that have gone are next dropped.
	all     []*ended
	sweepAt int
	// tickets is by ID.
	tickets map[string]*ended
	// limited has, by service and the oldest first, the entries that a limit applies to.
	limited map[string][]*ended
}

type ended struct {
	driver.Place
	driver.Kind
	id, parent, caller   string
	indexes              [bounds.MaxIndexes]string
	expires, ticketUntil int64
	// details is nil once the entry has gone.
	*details
}

// details is the part of an entry that a search seldom reads.
type details struct {
	row           *row
	attempts      int
	result, error []byte
}

// remember adds a row that is being removed to the history, unless e is nil.
func (s *Store) remember(r *row, e *driver.Ending) {
	if e == nil || r.Erased {
		s.dropJournal(r)
		return
	}
	now, h := s.micros(), &s.history
	if len(h.all) >= h.sweepAt {
		s.sweepHistory(now)
	}
	if e.Amended {
		r.metadata = encode(e.Metadata)
	}
	s.lastSeq++
	own := &ended{
		Place:       driver.Place{Due: now, Seq: s.lastSeq},
		Kind:        driver.Kind{Service: e.Service, Topic: r.Topic, Command: r.Command, State: e.State},
		id:          e.ID,
		parent:      e.Metadata[wire.Parent],
		caller:      wire.CallerEntry(e.Metadata[wire.Caller]),
		indexes:     wire.IndexEntries(e.Metadata),
		expires:     now + e.Keep.Microseconds(),
		ticketUntil: now + e.Ticket.Microseconds(),
		details:     &details{row: r, attempts: e.Attempts, result: e.Result, error: e.Error},
	}
	h.all = append(h.all, own)
	if e.Ticket > 0 {
		h.tickets[e.ID] = own
	}
	if e.Limit == 0 {
		return
	}
	list := h.limited[e.Service]
	list = append(list, own)
	for len(list) > e.Limit {
		s.forget(list[0])
		list[0] = nil
		list = list[1:]
	}
	h.limited[e.Service] = list
}

func (e *ended) isGone(now int64) bool { return e.details == nil || e.expires <= now }

// forget frees all that an entry has.
func (s *Store) forget(e *ended) {
	if e.details != nil {
		s.dropJournal(e.row)
		e.details = nil
	}
}

func (e *ended) hasEntry(entry string) bool {
	return e.caller == entry || slices.Contains(e.indexes[:], entry)
}

func (s *Store) sweepHistory(now int64) {
	h := &s.history
	isGone := func(e *ended) bool { return e.isGone(now) }
	for _, e := range h.all {
		if isGone(e) {
			s.forget(e)
		}
	}
	h.all = slices.DeleteFunc(h.all, isGone)
	h.sweepAt = 2*len(h.all) + sweepStep
	maps.DeleteFunc(h.tickets, func(_ string, e *ended) bool { return isGone(e) })
	for service, list := range h.limited {
		h.limited[service] = slices.DeleteFunc(list, isGone)
	}
}

func (e *ended) read() driver.Ended {
	msg := e.row.message()
	msg.UUID = e.id
	msg.Payload = bytes.Clone(msg.Payload)
	return driver.Ended{
		Place: e.Place, Service: e.Service, Topic: e.Topic, Batch: e.row.batch, State: e.State, Attempts: e.attempts,
		Result: bytes.Clone(e.result), Error: e.error, Message: msg, Sent: e.row.Sent, Started: e.row.Started,
		Journal: e.row.Journal(),
	}
}

func (e *ended) matches(f *driver.HistoryFilter, now int64) bool {
	return !e.isGone(now) && f.HasTime(e.Due) && (f.ID == "" || f.ID == e.id) &&
		(f.Parent == "" || f.Parent == e.parent) &&
		(f.Index == "" || e.hasEntry(f.Index)) && f.HasKind(e.Kind) &&
		(f.Batch == "" || f.Batch == e.row.batch) &&
		(f.Key == "" || wire.HasKey(e.row.message().Metadata, f.Key))
}

// Ticket implements [driver.Store].
func (s *Store) Ticket(_ context.Context, id string) (*driver.Ended, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.history.tickets[id]
	if e == nil || e.details == nil || e.ticketUntil <= s.micros() {
		return nil, context.Cause(s.life)
	}
	return new(e.read()), context.Cause(s.life)
}

// ListEnded implements [driver.Store].
func (s *Store) ListEnded(
	_ context.Context, f driver.HistoryFilter, from driver.Place, forward bool, limit int,
) (page []driver.Ended, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, entries, beyond := s.micros(), slices.Backward(s.history.all), -1
	if forward {
		entries, beyond = slices.All(s.history.all), 1
	}
	for _, e := range entries {
		if len(page) == limit {
			break
		}
		if e.Compare(from) == beyond && e.matches(&f, now) {
			page = append(page, e.read())
		}
	}
	return page, context.Cause(s.life)
}

// Horizon implements [driver.Store].
func (s *Store) Horizon(_ context.Context, f driver.HistoryFilter, from driver.Place, n int) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range slices.Backward(s.history.all) {
		if e.Compare(from) >= 0 || !f.HasKind(e.Kind) || !f.HasTime(e.Due) {
			continue
		}
		if n == 0 {
			return e.Due, nil
		}
		n--
	}
	return 0, context.Cause(s.life)
}

// CountEnded implements [driver.Store].
func (s *Store) CountEnded(_ context.Context, f driver.HistoryFilter) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.micros()
	for _, e := range s.history.all {
		if e.matches(&f, now) {
			n++
		}
	}
	return n, context.Cause(s.life)
}

// EraseEnded implements [driver.Store].
func (s *Store) EraseEnded(_ context.Context, service, index string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.history.all {
		if e.Service == service && e.hasEntry(index) {
			s.forget(e)
		}
	}
	s.sweepHistory(s.micros())
	return context.Cause(s.life)
}

// AwaitEnd implements [driver.Store].
func (s *Store) AwaitEnd(ctx context.Context, id string) error {
	return s.awaitUntil(ctx, subject{id: id}, func() bool {
		return !slices.ContainsFunc(s.byID[id], func(r *row) bool { return r.State != driver.Dead && !r.IsWithdrawn() })
	})
}

// Tally implements [driver.Store].
func (s *Store) Tally(_ context.Context, name string) (map[string]int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.tallies[name]), context.Cause(s.life)
}

// DropTally implements [driver.Store].
func (s *Store) DropTally(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tallies, name)
	return nil
}

package driver

import (
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Write is one send or one settlement.
type Write struct {
	// Settle, if set, ends a lease. The write then fails with [ErrLeaseLost] unless that is held.
	Settle *Settlement
	// Note and Wake cannot be part of a transaction. A write with a Wake has a Settle.
	Note *Note
	Wake *Wake
	Put  []Envelope
	Set  []Record
	// Expire cannot be part of a transaction.
	Expire []Expiry
	// Impatient lets a store fail with [ErrLocked], where it would wait for another
	// transaction that has one of the records.
	Impatient bool
}

// IsEmpty reports whether w would write nothing.
func (w Write) IsEmpty() bool { return w.Settle == nil && w.onlySettles() }

func (w Write) onlySettles() bool {
	return w.Note == nil && w.Wake == nil && len(w.Put)+len(w.Set)+len(w.Expire) == 0
}

// Entries returns those that w adds to journals.
func (w Write) Entries() (entries []JournalEntry) {
	if w.Note != nil {
		entries = w.Note.Entries
	}
	if w.Wake != nil {
		entries = append(slices.Clip(entries), w.Wake.Entries...)
	}
	return entries
}

// OnlyRemoves reports a write that does nothing but remove its leased row.
func (w Write) OnlyRemoves() bool {
	return w.Settle != nil && w.Settle.Removes() && w.Settle.Count == nil && !w.Settle.DropsJournal() && w.onlySettles()
}

// Allowance is the time that w may take beyond the timeout of one send: a millisecond for each
// message, and a second for each MiB.
func (w Write) Allowance() time.Duration {
	size := 0
	for _, e := range w.Put {
		size += len(e.Message.Payload)
	}
	for _, r := range w.Set {
		size += len(r.Value)
	}
	return time.Duration(len(w.Put))*time.Millisecond + time.Duration(size>>20)*time.Second
}

// Envelope is a message and where it goes.
type Envelope struct {
	Topic   string
	Message *message.Message
	// Wait keeps the message from workers, by the store's clock. The transport derives it from wire.Due.
	Wait time.Duration
	// Due is that time, or zero. A store in this process goes by it, and so loses nothing on the way.
	Due  time.Time
	Keys Keys
	// Target is the topic that a message in an outbox is for.
	Target string
	// Own keeps the command in the store from its send to its end, whatever the backend.
	Own bool
	// Once says that no other message has its ID. The store then inserts it only once, even if a commit is lost.
	Once bool
	// Successor says that this is the delivered message again, with other metadata.
	// Cancelled says that such a one stays cancelled.
	Successor, Cancelled bool
	// WaitKey is that of its row.
	WaitKey string
	// DedupeKey is the key that its call has. No store keeps it.
	DedupeKey string
}

// locate returns the topic and the state of the envelope's row.
func (e *Envelope) locate(keys *Keys) (string, State) {
	switch topic, state := Locate(e.Topic); {
	case e.Cancelled:
		return topic, Cancelled
	case state == Ready:
		return topic, ReadyAt(keys.Level())
	default:
		return topic, state
	}
}

// Row returns the row that is inserted for the envelope at the time now.
func (e *Envelope) Row(now int64) Row {
	r := Row{
		Due: now + Micros(e.Wait), Sent: now, ID: e.Message.UUID, Command: e.Message.Metadata[wire.Command],
		Target: e.Target, Own: e.Own, Once: e.Once, Keys: e.Keys, WaitKey: e.WaitKey,
	}
	r.Topic, r.State = e.locate(&e.Keys)
	if e.Wait > 0 && r.IsKeyed() && !r.Nested {
		r.StartAt = r.Due
		r.Turn = r.Due
		if !e.Due.IsZero() {
			r.Turn = e.Due.UnixMicro()
		}
	}
	r.SetExpires(e.Message.Metadata)
	if r.Gather != "" {
		// A store may count from 0, which would be no time.
		r.StartAt = max(r.Due, 1)
		r.Turn = 0
	}
	if r.Unique != "" || r.Gather != "" {
		// It may replace a duplicate long before it is due, or fill a run.
		r.State = New
		r.Due = now
	}
	return r
}

// Batch returns the ID of the batch that the envelope's command is a member of, or nothing.
func (e *Envelope) Batch() string {
	if !e.Own || wire.IsReminders(e.Topic) {
		return ""
	}
	return e.Message.Metadata[wire.Batch]
}

// Micros rounds a wait up to whole microseconds.
func Micros(d time.Duration) int64 { return (max(d, 0) + time.Microsecond - 1).Microseconds() }

// Settlement is what becomes of a leased row. With neither Next nor Release, the row is removed.
type Settlement struct {
	Lease *Lease
	// Next gives the row another ID, other metadata, a wait, and by its topic a state.
	Next *Envelope
	// Release gives the row back unchanged, in its old place.
	Release bool
	// Ending, if set, is appended to the history by the commit that removes the row.
	Ending *Ending
	// Steps counts those in the row's journal.
	Steps int
	// Count, if set, is added to its tally.
	Count *Count

	// Erased says that the write is that of an erased command, and has nothing of its arguments or its outcome.
	Erased bool
	// Alone says that the row is not to join a run again.
	Alone bool
	// Ran says that the method has returned.
	// With SnoozesAll, it has asked that its key be held back for the wait of Next, or else for Snooze.
	Ran, SnoozesAll bool
	Snooze          time.Duration
}

// Removes reports whether the row goes.
func (s *Settlement) Removes() bool { return s.Next == nil && !s.Release }

// DropsJournal reports whether the row goes, and leaves a journal that no entry of the history would keep.
func (s *Settlement) DropsJournal() bool { return s.Removes() && s.Steps > 0 && s.Ending == nil }

// Change returns what a settlement that keeps its row does to that, at the time now.
func (s *Settlement) Change(from Row, now int64) Change {
	c := Change{From: from, To: from}
	c.To.Token = 0
	if s.Release {
		c.To.Due = s.Lease.Row.Due
		// A crash that no worker has counted yet must still show.
		c.To.Token = s.Lease.Row.Token
		c.To.Started = s.Lease.Row.Started
		return c
	}
	c.Metadata = s.Next.Message.Metadata
	c.To.ID = s.Next.Message.UUID
	c.To.Command = c.Metadata[wire.Command]
	c.To.Topic, c.To.State = s.Next.locate(&from.Keys)
	c.To.Due = now + Micros(s.Next.Wait)
	c.To.Once = from.Once && s.Next.Once
	c.To.WaitKey = s.Next.WaitKey
	c.To.Stepped = wire.Count(c.Metadata, wire.Steps) > 0
	c.To.Cancelling = c.Metadata[wire.Cancelling] != ""
	if c.To.State != Cancelled || !from.HasExpired() {
		c.To.SetExpires(c.Metadata)
	}
	if s.isWoken(&from) {
		c.To.WaitKey = ""
		c.To.Due = now
	}
	return c
}

// isWoken reports a workflow that is to be put aside, and whose row has lost its wait key since it was given that.
func (s *Settlement) isWoken(from *Row) bool {
	key := s.Next.WaitKey
	return key != "" && key != wire.TimeKey && !wire.IsSignalKey(key) && key != from.WaitKey
}

// Change is a row as it was read, and as it is to be.
type Change struct {
	From, To Row
	// Metadata is nil if that stays.
	Metadata message.Metadata
}

// Count is one more of a kind, in a tally. It is added once, by the commit that settles its lease.
type Count struct {
	// Name is that of the tally. No other tally's name or record's key starts with it and a slash.
	Name, Kind string
}

// MemberCount is the end of a batch's member in a state, or its replay.
func MemberCount(service, batch, kind string) *Count {
	return &Count{Name: wire.TallyName(service, batch), Kind: kind}
}

// The versions of the mark of a tx command.
const (
	// BegunMark is set as its transaction begins, and AnsweredMark with its outcome, if anyone may ask for that.
	BegunMark = iota + 1
	AnsweredMark
	// ToldMark has the outcome too, and no longer says that the callback is untold.
	ToldMark
	// EmptiedMark has lost that outcome again, since no erasure could find it once the row has gone.
	EmptiedMark
)

// doneKeep is how long a tx command is known to be done.
const doneKeep = 30 * 24 * time.Hour

// DoneMark returns the record which says that a service's tx command is done.
func DoneMark(service, id string, version int64) Record {
	return Record{Key: wire.DoneKey(service, id), Version: version, Owner: id, Keep: doneKeep}
}

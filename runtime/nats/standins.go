package nats

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// A worker retries a command by sending its successor, and then acking it. A stream that is full refuses the successor,
// and only acks make room, so workers that waited for room would wait for ever. The old message therefore stays, and
// stands in for its successor: the server delivers it again when the successor is due, and this process remembers what
// the successor's metadata were.
//
// Nothing is lost with that memory.
// Another process takes the delivery for a crash, and goes on from the attempt that it knows.

// standInKeep is how long past its due time a successor is remembered. Another process may have finished the command.
const standInKeep = time.Hour

// successor is a retry or a dead letter that found no room, less its payload.
type successor struct {
	stream   string
	metadata message.Metadata
	due      time.Time
}

// stored names a message on the server. A stream that is made again repeats its numbers, but not their times.
type stored struct {
	stream   string
	sequence uint64
	unixNano int64
}

// inHand is a message that has been delivered, and not yet settled.
type inHand struct {
	payload []byte
	// next is set if the message is to stand in for that.
	next *successor
}

type standIns struct {
	mu sync.Mutex
	// hands has the messages in hand, by their IDs.
	hands      map[string][]*inHand
	successors map[stored]*successor
	swept      time.Time
}

func newStandIns() *standIns {
	return &standIns{hands: map[string][]*inHand{}, successors: map[stored]*successor{}}
}

// take notes that a message is in hand until settle is called.
// That reports whether it is to stand in for a successor, and how soon that is due.
func (s *standIns) take(at stored, msg *message.Message) (settle func() (wait time.Duration, standsIn bool)) {
	id, hand := msg.UUID, &inHand{payload: msg.Payload}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hands[id] = append(s.hands[id], hand)
	return func() (time.Duration, bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.hands[id] = slices.DeleteFunc(s.hands[id], func(other *inHand) bool { return other == hand })
		if len(s.hands[id]) == 0 {
			delete(s.hands, id)
		}
		if hand.next == nil {
			return 0, false
		}
		s.successors[at] = hand.next
		return time.Until(hand.next.due), true
	}
}

// offer reports whether a message in hand will stand in for msg, which found no room in a stream.
func (s *standIns) offer(stream string, msg *message.Message) bool {
	// Its store has recorded this attempt, and another process would drop a message with an earlier one.
	// The outbox can wait for room.
	if msg.Metadata["async-tracked"] != "" {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Another language may repeat an ID, and then it is not known whose successor this is.
	hands := s.hands[msg.UUID]
	if len(hands) != 1 || !bytes.Equal(hands[0].payload, msg.Payload) {
		return false
	}
	now := time.Now()
	due, _ := time.Parse(time.RFC3339Nano, msg.Metadata["async-due"])
	if due.Before(now) {
		due = now
	}
	hands[0].next = &successor{stream, maps.Clone(msg.Metadata), due}
	if now.Sub(s.swept) > standInKeep {
		s.swept = now
		maps.DeleteFunc(s.successors, func(_ stored, old *successor) bool { return now.Sub(old.due) > standInKeep })
	}
	return true
}

// find returns the successor that a message stands in for, or nil.
func (s *standIns) find(at stored) *successor {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.successors[at]
	if now := time.Now(); next != nil && next.due.Before(now) {
		// The command is still this process's to remember.
		next.due = now
	}
	return next
}

func (s *standIns) forget(at stored) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.successors, at)
}

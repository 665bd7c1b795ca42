package memq

import (
	"bytes"
	"container/list"
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

type deadLetters struct{ q *Queue }

func (s deadLetters) matches(name string, m driver.Match) ([]*list.Element, error) {
	s.q.mu.Lock()
	defer s.q.mu.Unlock()
	var found []*list.Element
	for e := s.q.topic(name).ready.Front(); e != nil; e = e.Next() {
		if m == (driver.Match{}) || m.Has(e.Value.(*item).message()) {
			found = append(found, e)
		}
	}
	return found, context.Cause(s.q.life)
}

func (s deadLetters) Count(_ context.Context, name string, m driver.Match) (int, error) {
	found, err := s.matches(name, m)
	return len(found), err
}

func (s deadLetters) List(
	_ context.Context, name string, m driver.Match, after string, limit int,
) (driver.Page, error) {
	found, err := s.matches(name, m)
	var page driver.Page
	for _, e := range found {
		it := e.Value.(*item)
		page.Offer(driver.Entry{Cursor: fmt.Sprintf("%020d", it.sequence), Message: it.message()}, after, limit)
	}
	for _, entry := range page.Entries {
		entry.Message.Payload = bytes.Clone(entry.Message.Payload)
	}
	return page, err
}

func (s deadLetters) Remove(
	_ context.Context, name string, m driver.Match, first func(*message.Message) error,
) (int, error) {
	found, err := s.matches(name, m)
	removed := 0
	s.q.mu.Lock()
	defer s.q.mu.Unlock()
	for i := 0; err == nil && i < len(found); i++ {
		it := found[i].Value.(*item)
		if it.claimed {
			continue
		}
		// The lease lets a write take the letter's place.
		t := s.q.topic(name)
		l, msg := s.q.lease(t, it, false), it.message()
		it.claimed = true
		l.Begin(context.Background())
		msg.SetContext(l)
		if first != nil {
			s.q.mu.Unlock()
			err = first(msg)
			s.q.mu.Lock()
		}
		if it.claimed = err == nil || l.at < 0; !it.claimed {
			l.detach()
			continue
		}
		l.end(nil, nil)
		t.ready.Remove(found[i])
		removed++
	}
	return removed, err
}

package deadletters

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const topic = "t.dead"

// shelf is the dead letters of a store whose clock stands still, so that only their numbers order them.
type shelf struct {
	*testing.T
	stored
}

func newShelf(t *testing.T, ids ...string) shelf {
	now := time.Now()
	s := shelf{t, stored{store: memq.New(1000, func() time.Time { return now })}}
	s.add(ids...)
	return s
}

// add stores a letter for each ID, whose command is the ID's first letter.
func (s shelf) add(ids ...string) {
	for _, id := range ids {
		msg := message.NewMessage(id, nil)
		msg.Metadata[wire.Command] = id[:1]
		put := []driver.Envelope{{Topic: topic, Message: msg}}
		if err := s.store.Commit(s.Context(), driver.Write{Put: put}); err != nil {
			s.Error(err)
		}
	}
}

func (s shelf) list(m driver.Match) (ids []string) {
	const size = 7
	for cursor, more := "", true; more; {
		page, err := s.List(s.Context(), topic, m, cursor, size)
		if err != nil {
			s.Fatal(err)
		}
		for _, entry := range page.Entries {
			ids = append(ids, entry.Message.UUID)
			cursor = entry.Cursor
		}
		more = len(page.Entries) == size
	}
	return ids
}

// remove takes away each match for which first returns nil.
func (s shelf) remove(m driver.Match, first func(id string) error) (int, error) {
	return s.take(s.Context(), topic, m, func(lease *driver.Lease) error {
		if err := first(lease.Row.ID); err != nil {
			return err
		}
		return s.store.Commit(s.Context(), driver.Write{Settle: &driver.Settlement{Lease: lease}})
	})
}

func always(string) error { return nil }

func TestLettersArePagedAndRemovedOverSeveralPages(t *testing.T) {
	const each = 2*removeAtOnce + 1
	s := newShelf(t)
	var matching, others []string
	for n := range each {
		matching = append(matching, fmt.Sprint("a", n))
		others = append(others, fmt.Sprint("b", n))
		s.add(matching[n], others[n])
	}
	match := driver.Match{Command: "a"}
	if listed := s.list(match); !slices.Equal(listed, matching) {
		t.Errorf("listed %v", listed)
	}
	// The first of them dies again as soon as it is replayed.
	removed, err := s.remove(match, func(id string) error {
		if id == "a0" {
			s.add("again")
		}
		return nil
	})
	left := s.list(driver.Match{})
	if removed != each || err != nil || !slices.Equal(left, append(others, "again")) {
		t.Errorf("removed %d, %v, and left %s", removed, err, left)
	}
}

func TestARefusedLetterCanBeRemovedAtOnce(t *testing.T) {
	s, refused := newShelf(t, "a", "b", "c"), errors.New("refused")
	removed, err := s.remove(driver.Match{}, func(id string) error { return map[string]error{"b": refused}[id] })
	left := strings.Join(s.list(driver.Match{}), " ")
	if removed != 2 || !errors.Is(err, refused) || left != "b" {
		t.Errorf("removed %d, %v, and left %q", removed, err, left)
	}
	if removed, err := s.remove(driver.Match{ID: "b"}, always); removed != 1 || err != nil {
		t.Errorf("then removed %d, %v", removed, err)
	}
}

func TestTwoRemovalsShareNoLetter(t *testing.T) {
	s, inner := newShelf(t, "a", "b", "c"), 0
	outer, err := s.remove(driver.Match{ID: "a"}, func(string) (err error) {
		inner, err = s.remove(driver.Match{}, always)
		return err
	})
	if left := s.list(driver.Match{}); outer != 1 || inner != 2 || err != nil || left != nil {
		t.Errorf("they removed %d and %d, and left %q: %v", outer, inner, left, err)
	}
}

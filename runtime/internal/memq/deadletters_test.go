package memq

import (
	"errors"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

func TestRemoveKeepsARefusedLetterAndThoseAfterIt(t *testing.T) {
	withQueue(t, func(r rig) {
		r.publish(0, "a", "b", "c")
		dead, refused := r.q.Driver().DeadLetters, errors.New("refused")
		n, err := dead.Remove(r.Context(), "t", driver.Match{}, func(msg *message.Message) error {
			return map[string]error{"b": refused}[msg.UUID]
		})
		if n != 1 || !errors.Is(err, refused) {
			r.Errorf("removed %d, %v", n, err)
		}
		if n, err := dead.Remove(r.Context(), "t", driver.Match{ID: "b"}, nil); n != 1 || err != nil ||
			r.drain() != "c" {
			r.Errorf("then removed %d, %v", n, err)
		}
	})
}

func TestTwoRemovalsShareNoLetter(t *testing.T) {
	withQueue(t, func(r rig) {
		r.publish(0, "a", "b", "c")
		dead, inner := r.q.Driver().DeadLetters, 0
		outer, err := dead.Remove(r.Context(), "t", driver.Match{}, func(*message.Message) (err error) {
			inner, err = dead.Remove(r.Context(), "t", driver.Match{}, nil)
			// This one comes too late for both.
			r.publish(0, "d")
			return err
		})
		if left := r.drain(); outer != 1 || inner != 2 || err != nil || left != "d" {
			r.Errorf("they removed %d and %d, and left %q: %v", outer, inner, left, err)
		}
	})
}

package sqlq_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
)

func (r rig) listen(ctx context.Context) <-chan *message.Message {
	r.Helper()
	replies, err := r.Driver().Replies.Listen(ctx, "caller")
	r.Must(err)
	return replies
}

func (r rig) reply(id string) {
	r.Helper()
	r.Must(r.Driver().Replies.Reply(r.Context(), "caller", message.NewMessage(id, []byte("{}"))))
}

func TestRepliesOfAnotherProcessComeOnceAndAreDeleted(t *testing.T) {
	// These are more than two reads take, and those that follow are too few to be deleted at once.
	const waiting, later = 600, 3
	caller := newRig(t)
	worker := caller.beside()
	for n := range waiting {
		worker.reply(fmt.Sprint(n))
	}
	replies := caller.listen(t.Context())
	for n := range waiting + later {
		if n >= waiting {
			worker.reply(fmt.Sprint(n))
		}
		if got := backendtest.Receive(t, replies).UUID; got != fmt.Sprint(n) {
			t.Fatalf("reply %s came in place of %d", got, n)
		}
	}
	caller.Eventually("the replies are deleted", func() bool { return caller.stored() == "" })
	if len(replies) > 0 {
		t.Errorf("reply %s came again", (<-replies).UUID)
	}
}

func TestAReplyWithinOneProcessIsNotStored(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	replies := r.listen(ctx)
	tx, err := r.Begin(t.Context())
	r.Must(err)
	// With the write lock taken, no row can be inserted.
	r.reply("near")
	tx.Rollback()
	if got := backendtest.Receive(t, replies).UUID; got != "near" {
		t.Errorf("got %s", got)
	}
	r.beside().reply("far")
	cancel()
	for range replies {
		continue
	}
	if left := r.stored(); left != "" {
		t.Errorf("the caller has left %q", left)
	}
}

package transport

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

type replyPath struct {
	// Replies is nil where nothing can carry them.
	driver.Replies
	// store is the ID of the store that does, or empty if the backend does.
	store string
}

// CarriesReplies reports whether a call can wait for its answer.
func (t *Transport) CarriesReplies() bool { return t.replies.Replies != nil }

// Listen opens an address for replies, as [driver.Replies] says.
func (t *Transport) Listen(ctx context.Context, address string) (<-chan *message.Message, error) {
	replies, err := t.replies.Listen(ctx, address)
	return replies, redact.Error(err)
}

// AskForReply writes the way back into a call's metadata.
func (t *Transport) AskForReply(md message.Metadata, address string) {
	md[wire.ReplyTo] = address
	if t.replies.store != "" {
		md[wire.Store] = t.replies.store
	}
}

// CanReply reports whether a call's way back is this transport's.
func (t *Transport) CanReply(call *wire.Header) bool {
	return t.CarriesReplies() && (t.replies.store == "" || t.replies.store == call.Store)
}

// Reply answers a call.
func (t *Transport) Reply(ctx context.Context, address string, reply *message.Message) error {
	return redact.Error(t.replies.Reply(ctx, address, reply))
}

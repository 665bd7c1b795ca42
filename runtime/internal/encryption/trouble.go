package encryption

import (
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// troubleLasts is how long a failure to decrypt counts as a problem. Such a command comes again within that time.
const troubleLasts = time.Minute

// ErrDown matches a failure to decrypt of a cipher that cannot decrypt its own ciphertext either.
var ErrDown = errors.New("the cipher is not working")

// trouble is the last failure to decrypt a command that was to run.
type trouble struct {
	at   time.Time
	text string
}

// Arguments is Payload for a worker, whose failures [Box.Trouble] tells of.
// With diagnose, it finds out whether the error is an [ErrDown], or the cipher lacks a key.
func (b *Box) Arguments(msg *message.Message, diagnose bool) ([]byte, error) {
	payload, err := b.Payload(msg)
	switch {
	case err == nil || !diagnose || b.Cipher == nil:
	case b.isWorking():
		// It may have come back just now.
		payload, err = b.Payload(msg)
	default:
		err = &Error{fmt.Errorf("%w: %w", ErrDown, err)}
	}
	if err != nil {
		const maxText = 512
		b.lastTrouble.Store(&trouble{at: time.Now(), text: wire.Cut(redact.Text(guard.Text(err)), maxText)})
	}
	return payload, err
}

func (b *Box) isWorking() bool {
	secret, err := b.encrypt([]byte("{}"), ofCommands)
	if err == nil {
		_, err = b.decrypt(secret, ofCommands)
	}
	return err == nil
}

// Trouble returns why a worker could not decrypt a command in the last minute, or nothing.
func (b *Box) Trouble() string {
	if last := b.lastTrouble.Load(); last != nil && time.Since(last.at) < troubleLasts {
		return last.text
	}
	return ""
}

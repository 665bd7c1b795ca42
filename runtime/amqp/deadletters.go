package amqp

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// listDepth is how far into a queue a listing looks. AMQP cannot page, so each page reads all of that.
const listDepth = 10000

// deadLetters reads and removes dead letters, through a browser.
type deadLetters struct{ *Backend }

func (s deadLetters) Count(ctx context.Context, topic string, m driver.Match) (int, error) {
	count := 0
	err := s.browse(ctx, topic, func(b *browser) error {
		if m == (driver.Match{}) {
			count = b.size
			return nil
		}
		return b.each(ctx, b.size, m, func(matches []letter) (bool, error) {
			count += len(matches)
			return false, nil
		})
	})
	return count, err
}

func (s deadLetters) List(
	ctx context.Context, topic string, m driver.Match, after string, limit int,
) (driver.Page, error) {
	var page driver.Page
	err := s.browse(ctx, topic, func(b *browser) error {
		depth := b.size
		if m.ID == "" && depth > listDepth {
			depth, page.Partial = listDepth, true
		}
		return b.each(ctx, depth, m, func(matches []letter) (bool, error) {
			for _, l := range matches {
				// The queue's order changes with each look, so the cursor comes from the message.
				at := max(0, wire.ReadDeath(l.Metadata).At.UnixMicro())
				entry := driver.Entry{Cursor: fmt.Sprintf("%020d.%s", at, l.UUID), Message: l.Message}
				page.Offer(entry, after, m.Backward, limit)
			}
			return m.ID != "" && len(page.Entries) == limit, nil
		})
	})
	return page, err
}

func (s deadLetters) Remove(
	ctx context.Context, topic string, m driver.Match, first func(*message.Message) error,
) (int, error) {
	removed := 0
	err := s.browse(ctx, topic, func(b *browser) error {
		return b.each(ctx, b.size, m, func(matches []letter) (_ bool, failure error) {
			msgs := make([]*message.Message, len(matches))
			for i, l := range matches {
				msgs[i] = l.Message
			}
			var done []letter
			for i, err := range driver.Together(msgs, first) {
				if failure = cmp.Or(failure, err); err == nil {
					done = append(done, matches[i])
				}
			}
			b.remove(done)
			removed += len(done)
			return false, failure
		})
	})
	return removed, err
}

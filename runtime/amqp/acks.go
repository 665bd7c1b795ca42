package amqp

import (
	"math"

	"github.com/rabbitmq/amqp091-go"
)

// maxPendingAcks is how many acks the broker's channel has under way to a quorum
// queue. It holds back the rest until those are stored, and drops them if it is closed.
const maxPendingAcks = 32

// settlement is the end of one delivery.
type settlement struct {
	tag           uint64
	acked, nacked bool
	// dead has the broker make a dead letter of a nacked message.
	dead bool
}

// acks settles a channel's deliveries. Those that end together share one ack,
// which the broker then writes to its log once.
type acks struct {
	ch *amqp091.Channel
	// open has each tag that was delivered, and neither acked nor nacked.
	open map[uint64]struct{}
}

// send ignores errors: the channel is then gone, and the broker delivers the messages again.
func (a *acks) send(ended []settlement) {
	for _, s := range ended {
		if s.nacked {
			_ = a.ch.Nack(s.tag, false, !s.dead)
		}
		if s.acked || s.nacked {
			delete(a.open, s.tag)
		}
	}
	// An ack for several covers every lower tag, so it stops below the oldest that is still running.
	oldest, upTo := uint64(math.MaxUint64), uint64(0)
	for tag := range a.open {
		oldest = min(oldest, tag)
	}
	for _, s := range ended {
		if s.acked && s.tag < oldest {
			upTo = max(upTo, s.tag)
		} else if s.acked {
			_ = a.ch.Ack(s.tag, false)
		}
	}
	if upTo > 0 {
		_ = a.ch.Ack(upTo, true)
	}
}

package wire

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill"
)

// MainQueue is how configuration refers to the queue of commands with no queue= option.
const MainQueue = "main"

const (
	deadSuffix   = ".dead"
	outboxSuffix = ".outbox"
	// The next two have a dot inside, which no dedicated queue's name has.
	callbackSuffix  = ".outcome.callbacks"
	cancelledSuffix = ".backlog.cancelled"
	replyInfix      = ".reply."
	// maxQueueName leaves room, within AMQP's 255 bytes, for a dedicated queue's name and our suffixes.
	maxQueueName = 150
	maxAddress   = 255
)

// CheckQueue reports why name cannot be a bus's queue.
func CheckQueue(name string) error {
	switch {
	case name == "":
		return errors.New("a queue name is required")
	case len(name) > maxQueueName:
		return fmt.Errorf("the queue name has %d bytes, over the limit of %d", len(name), maxQueueName)
	case !isPlain(name):
		return fmt.Errorf("the queue name %q has a space or an unprintable character", name)
	case IsDead(name):
		return fmt.Errorf("the queue name %q ends in %s, which is kept for dead letters", name, deadSuffix)
	case strings.HasSuffix(name, outboxSuffix):
		return fmt.Errorf("the queue name %q ends in %s, which is kept for the outbox", name, outboxSuffix)
	}
	return nil
}

// Topic names the dedicated queue of base, or base itself.
func Topic(base, dedicated string) string {
	if dedicated == "" || dedicated == MainQueue {
		return base
	}
	return base + "." + dedicated
}

// DeadTopic names the place of a topic's dead letters, and of those of its callbacks.
func DeadTopic(topic string) string { return WorkTopic(topic) + deadSuffix }

// CallbackTopic names the place where a topic's callbacks wait for their first try, apart from its backlog.
func CallbackTopic(topic string) string { return topic + callbackSuffix }

// CancelledTopic names the place, in a store, where the cancelled commands of a topic and of its
// callbacks wait for a worker to settle them. That does not wait for a pause or a backlog.
// Those of flow topics have one of their own, since they must first give up their turns.
func CancelledTopic(topic string) string {
	if IsFlow(topic) {
		return WorkTopic(topic) + flowInfix + cancelledSuffix
	}
	return WorkTopic(topic) + cancelledSuffix
}

// IsCancelled reports whether topic holds cancelled commands.
func IsCancelled(topic string) bool { return strings.HasSuffix(topic, cancelledSuffix) }

// WorkTopic is the inverse of [CallbackTopic], [CancelledTopic], [AnchoredTopic] and the flow topics, and
// leaves any other topic as it is.
func WorkTopic(topic string) string {
	topic, _, _ = strings.Cut(topic, " ")
	return strings.TrimSuffix(strings.TrimSuffix(topic, callbackSuffix), cancelledSuffix)
}

// TakesDelays reports whether topic may have messages that are not due.
func TakesDelays(topic string) bool { return !IsDead(topic) && topic == WorkTopic(topic) }

// OutboxTopic names the place, in a store, of the messages that a service has yet to give its backend.
func OutboxTopic(base string) string { return base + outboxSuffix }

// IsDead reports whether topic holds dead letters.
func IsDead(topic string) bool { return strings.HasSuffix(topic, deadSuffix) }

// NewID returns a tracking number: a random UUID, which cannot be guessed.
func NewID() string { return watermill.NewUUID() }

// NewReplyAddress returns an address for the replies to one process.
func NewReplyAddress(base string) string { return base + replyInfix + NewID() }

// isReplyAddress keeps a received message from directing a reply into a work queue.
func isReplyAddress(s string) bool {
	return strings.Contains(s, replyInfix) && len(s) <= maxAddress && isPlain(s)
}

func isPlain(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
}

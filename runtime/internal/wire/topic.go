package wire

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"
)

// MainQueue is how configuration refers to the queue of commands with no queue= option.
const MainQueue = "main"

const (
	deadSuffix   = ".dead"
	outboxSuffix = ".outbox"
	// callbackSuffix has a dot inside, which no dedicated queue's name has.
	callbackSuffix = ".outcome.callbacks"
	replyInfix     = ".reply."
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

// QueueOf is the inverse of [Topic]. It returns [MainQueue] for base itself.
func QueueOf(base, topic string) string {
	if topic == base {
		return MainQueue
	}
	return strings.TrimPrefix(topic, base+".")
}

// BaseOf returns the base of which [Topic] has made topic, for a dedicated queue or none.
func BaseOf(topic, dedicated string) string { return strings.TrimSuffix(topic, Topic("", dedicated)) }

// DeadTopic names the place of a topic's dead letters, and of those of its callbacks.
func DeadTopic(topic string) string { return WorkTopic(topic) + deadSuffix }

// CallbackTopic names the place where a topic's callbacks wait for their first try, apart from its backlog.
func CallbackTopic(topic string) string { return topic + callbackSuffix }

// WorkTopic is the inverse of [CallbackTopic], and leaves any other topic as it is.
func WorkTopic(topic string) string { return strings.TrimSuffix(topic, callbackSuffix) }

// CutDead is the inverse of [DeadTopic]. It reports false for any other topic.
func CutDead(topic string) (string, bool) { return strings.CutSuffix(topic, deadSuffix) }

// TakesDelays reports whether topic may have messages that are not due.
func TakesDelays(topic string) bool { return !IsDead(topic) && topic == WorkTopic(topic) }

// OutboxTopic names the place, in a store, of the messages that a service has yet to give its backend.
func OutboxTopic(base string) string { return base + outboxSuffix }

// IsDead reports whether topic holds dead letters.
func IsDead(topic string) bool { return strings.HasSuffix(topic, deadSuffix) }

// NewID returns a tracking number: a UUID of version 7, so that indexes grow at one end.
// Its 62 random bits cannot be guessed.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// NewReplyAddress returns an address for the replies to one process.
func NewReplyAddress(base string) string { return base + replyInfix + NewID() }

// IsReplyAddressOf reports whether a topic is the address of one of a service's processes.
func IsReplyAddressOf(service, topic string) bool {
	return strings.HasPrefix(topic, service+replyInfix)
}

// isReplyAddress keeps a received message from directing a reply into a work queue.
func isReplyAddress(s string) bool {
	return strings.Contains(s, replyInfix) && len(s) <= maxAddress && isPlain(s)
}

func isPlain(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
}

// IsTopicOf reports whether topic may be one of a service's queues.
func IsTopicOf(service, topic string) bool {
	rest, ok := strings.CutPrefix(topic, service)
	return ok && (rest == "" || rest[0] == '.')
}

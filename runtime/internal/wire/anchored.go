package wire

import (
	"maps"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// An anchored command stays in the store from its send to its end, whatever the backend, so that it can be found, and
// its end can commit together with its count. The names of these topics have a space, as those of flow control do.
const anchoredSuffix, remindersSuffix = " anchored", " reminders"

// IsAnchored reports a member of a batch, the command that follows one, or a schedule's tick.
func IsAnchored(md message.Metadata) bool {
	return md[Batch] != "" || md[AfterBatch] != "" || md[Scheduled] != ""
}

// Unanchor makes an ordinary command of an anchored one.
func Unanchor(md message.Metadata) {
	delete(md, Batch)
	delete(md, AfterBatch)
	delete(md, Scheduled)
}

// AnchoredTopic has a queue's anchored commands, but for those under flow control.
func AnchoredTopic(topic string) string { return topic + anchoredSuffix }

// IsStoreOnly reports a topic that only a store has.
func IsStoreOnly(topic string) bool { return strings.Contains(topic, " ") || IsCancelled(topic) }

// RemindersTopic has each [Reminder] of a service.
func RemindersTopic(service string) string { return service + remindersSuffix }

// IsReminders reports whether topic is a [RemindersTopic].
func IsReminders(topic string) bool { return strings.HasSuffix(topic, remindersSuffix) }

// Reminder returns the message that has a worker look at a batch or a schedule, when it is due.
// kind is [Batch] or [Scheduled], and name is the batch's ID or the schedule's name.
func Reminder(id, kind, name string, due time.Time) *message.Message {
	msg := message.NewMessage(id, nil)
	msg.Metadata[kind] = name
	SetTime(msg.Metadata, Due, due)
	return msg
}

// Template is a command that is kept in a record, to be sent later.
type Template struct {
	Command string `json:"command"`
	// Queue is [MainQueue], or the name in queue=.
	Queue   string `json:"queue"`
	Payload string `json:"payload"`
	// Metadata has what its call has added, such as context values.
	Metadata map[string]string `json:"metadata,omitempty"`
}

// Equal reports whether both make the same commands.
func (t *Template) Equal(other *Template) bool {
	return t.Command == other.Command && t.Queue == other.Queue && t.Payload == other.Payload &&
		maps.Equal(t.Metadata, other.Metadata)
}

// Message returns a new command. A worker gives it any gates of flow control.
func (t *Template) Message(now time.Time) *message.Message {
	msg := message.NewMessage(NewID(), []byte(t.Payload))
	maps.Copy(msg.Metadata, t.Metadata)
	Stamp(msg.Metadata, t.Command, now)
	return msg
}

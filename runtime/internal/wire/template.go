package wire

import (
	"maps"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// remindersSuffix has a space, which no queue's name has.
const remindersSuffix = " reminders"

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
	// Metadata has what its call has added, such as context values and the format of the payload.
	Metadata map[string]string `json:"metadata,omitempty"`
}

// Equal reports whether both make the same commands.
func (t *Template) Equal(other *Template) bool {
	return t.Command == other.Command && t.Queue == other.Queue && t.Payload == other.Payload &&
		maps.Equal(t.Metadata, other.Metadata)
}

// Message returns a new command. A worker gives it any keys of flow control.
func (t *Template) Message(now time.Time) *message.Message {
	msg := message.NewMessage(NewID(), []byte(t.Payload))
	maps.Copy(msg.Metadata, t.Metadata)
	Stamp(msg.Metadata, t.Command, now)
	return msg
}

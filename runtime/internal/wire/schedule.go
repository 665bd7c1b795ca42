package wire

import (
	"net/url"
	"time"
)

// ScheduleKey names a [Schedule]. With no name it is the prefix of all.
func ScheduleKey(queue, name string) string { return key(queue, "schedule", name) }

// ScheduledPrefix starts the key of each record in the index of schedules by command.
func ScheduledPrefix(queue string) string { return key(queue, "scheduled", "") }

// ScheduledKey names an entry of that index.
// Its value is the schedule's name, or empty once that has another command or none.
func ScheduledKey(queue, command, name string) string {
	return key(queue, "scheduled", command) + "/" + url.PathEscape(name)
}

// Schedule is a timer that was made at run time.
// It commits together with each tick's commands, and with its [Reminder].
type Schedule struct {
	// Removed marks what is left for a while of one that has ended, so that its versions go on.
	Removed  bool     `json:"removed,omitempty"`
	Plan     Plan     `json:"plan,omitzero"`
	Template Template `json:"template,omitzero"`
	// These are as in a [Timer].
	Through time.Time `json:"through,omitzero"`
	Stopped bool      `json:"stopped,omitempty"`
	Skipped int       `json:"skipped,omitempty"`
	Last    time.Time `json:"last,omitzero"`
	// IDs has the commands of the last tick, and Topic is their queue.
	IDs   []string `json:"ids,omitempty"`
	Topic string   `json:"topic,omitempty"`
	// Reminder is the ID of the one that counts, which is due at RemindAt. Any other is dropped.
	Reminder string    `json:"reminder,omitempty"`
	RemindAt time.Time `json:"remind_at,omitzero"`
}

package wire

import (
	"net/url"
	"time"
)

// ScheduleKey names a [Schedule]. With no name it is the prefix of all.
func ScheduleKey(queue, name string) string { return key(queue, "schedule", name) }

// TimerKey names the [Schedule] of a command that is marked as a timer.
func TimerKey(queue, command string) string { return key(queue, "timer", command) }

// ScheduledPrefix starts the key of each record in the index of schedules by command.
func ScheduledPrefix(queue string) string { return key(queue, "scheduled", "") }

// ScheduledKey names an entry of that index.
// Its value is the schedule's name, or empty once that has another command or none.
func ScheduledKey(queue, command, name string) string {
	return key(queue, "scheduled", command) + "/" + url.PathEscape(name)
}

// Schedule is how far a timer has come. It commits together with each tick's commands.
// One that was made at run time also has its plan, its command and a [Reminder].
type Schedule struct {
	// Removed marks what is left for a while of one that has ended, so that its versions go on.
	Removed  bool     `json:"removed,omitempty"`
	Plan     Plan     `json:"plan,omitzero"`
	Template Template `json:"template,omitzero"`
	// Times describes those that a marked timer has last gone by.
	Times string `json:"schedule,omitempty"`
	// Through is the time up to which each tick is sent, skipped or passed over.
	// Last is that of the last that was sent.
	Through time.Time `json:"through,omitzero"`
	Stopped bool      `json:"stopped,omitempty"`
	Skipped int       `json:"skipped,omitempty"`
	Last    time.Time `json:"last,omitzero"`
	// IDs has the commands of the last tick.
	IDs []string `json:"ids,omitempty"`
	// Reminder is the ID of the one that counts, which is due at RemindAt. Any other is dropped.
	Reminder string    `json:"reminder,omitempty"`
	RemindAt time.Time `json:"remind_at,omitzero"`
}

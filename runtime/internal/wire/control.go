package wire

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ControlKey names a service's [Control].
func ControlKey(queue string) string { return key(queue, "control", "service") }

// TimerKey names a [Timer].
func TimerKey(queue, command string) string { return key(queue, "timer", command) }

// ProgressKey names the [Progress] of one of a timer's instances.
func ProgressKey(queue, command string, index int) string {
	return key(queue, "tick", command) + "/" + strconv.Itoa(index)
}

// Control is what all processes of a service follow.
type Control struct {
	// Modes has "inline" or "queued" for each command, service or "*" that was switched.
	Modes map[string]string `json:"modes,omitempty"`
	// Paused lists queues, by [MainQueue] or the name in queue=.
	Paused []string `json:"paused,omitempty"`
	// Commands is what the workers have registered, for processes that have no routes.
	Commands map[string]Listing `json:"commands,omitempty"`
}

// UnmarshalJSON also reads an earlier queue that was stored as a command of its own, named "<command> was on <queue>".
func (c *Control) UnmarshalJSON(data []byte) error {
	type plain Control
	err := json.Unmarshal(data, (*plain)(c))
	for _, key := range slices.Sorted(maps.Keys(c.Commands)) {
		name, queue, found := strings.Cut(key, " was on ")
		if !found {
			continue
		}
		delete(c.Commands, key)
		listing := c.Commands[name]
		if listing.Queue == "" {
			listing.Queue = queue
		} else {
			listing.WasQueues = strings.TrimSpace(listing.WasQueues + " " + queue)
		}
		c.Commands[name] = listing
	}
	return err
}

// Listing describes a registered command.
type Listing struct {
	Service string `json:"service,omitempty"`
	Queue   string `json:"queue"`
	Timer   Plan   `json:"timer,omitzero"`
	// Was has its earlier names, and WasQueues its earlier queues, with spaces between them.
	Was       string `json:"was,omitempty"`
	WasQueues string `json:"was_queues,omitempty"`
	// Flow says that its mark has flow control, and Keyless that this names no key.
	Flow    bool `json:"flow,omitempty"`
	Keyless bool `json:"keyless,omitempty"`
}

// Queues names each queue that may have the command's messages.
func (l Listing) Queues() []string { return append([]string{l.Queue}, strings.Fields(l.WasQueues)...) }

// HasKey reports whether the command's mark names a key.
func (l Listing) HasKey() bool { return l.Flow && !l.Keyless }

// Plan is a timer's settings, after Config.Timers.
type Plan struct {
	Every     time.Duration `json:"every,omitempty"`
	Cron      string        `json:"cron,omitempty"`
	Zone      string        `json:"zone,omitempty"`
	Instances int           `json:"instances"`
	Overlap   bool          `json:"overlap,omitempty"`
}

// Timer is how far a timer has come. It commits together with each tick's commands.
type Timer struct {
	// Through is the time up to which each tick of Schedule is sent, skipped or passed over.
	Through  time.Time `json:"through,omitzero"`
	Schedule string    `json:"schedule,omitempty"`
	Stopped  bool      `json:"stopped,omitempty"`
	Skipped  int       `json:"skipped,omitempty"`
	// Last is the time of the last tick that was sent, Sent when that happened, and Count its commands.
	Last  time.Time `json:"last,omitzero"`
	Sent  time.Time `json:"sent,omitzero"`
	Count int       `json:"count,omitempty"`
	// Lost counts the ticks in a row that were given up without having started.
	Lost int `json:"lost,omitempty"`
}

// Progress is the last command of a timer's instance that has started.
type Progress struct {
	Tick time.Time `json:"tick"`
	// Until is the time up to which it counts as unfinished. Its worker keeps moving that on, and clears it at the end.
	Until time.Time `json:"until,omitzero"`
	// Skipped is the last tick that a worker dropped because Tick was unfinished.
	Skipped time.Time `json:"skipped,omitzero"`
}

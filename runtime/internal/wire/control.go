package wire

import (
	"strings"
	"time"
)

// ControlKey names a service's [Control].
func ControlKey(queue string) string { return key(queue, "control", "service") }

// Control is what all processes of a service follow.
type Control struct {
	// Modes has "inline" or "queued" for each command, service or "*" that was switched.
	Modes map[string]string `json:"modes,omitempty"`
	// Paused lists queues, by [MainQueue] or the name in queue=.
	Paused []string `json:"paused,omitempty"`
	// Commands is what the workers have registered, for processes that have no routes.
	Commands map[string]Listing `json:"commands,omitempty"`
	// Limits has the numbers that were set at run time, by the name of a command or a group, and then by key.
	// The empty key stands for all.
	Limits map[string]map[string]Limits `json:"limits,omitempty"`
}

// Limits has the fields of async.LimitConfig.
type Limits struct {
	Limit int     `json:"limit,omitempty"`
	Rate  float64 `json:"rate,omitempty"`
	Burst int     `json:"burst,omitempty"`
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
	// Workflow and Signal say that its mark has that option.
	Workflow bool `json:"workflow,omitempty"`
	Signal   bool `json:"signal,omitempty"`
	// Indexes has the JSON pointer of each index by its name, as a URL query.
	Indexes string `json:"indexes,omitempty"`
	// Group is that of its mark. Limit and Rate describe those options.
	Group string `json:"group,omitempty"`
	Limit Bound  `json:"limit,omitzero"`
	Rate  Bound  `json:"rate,omitzero"`
	// Gather is the size of a run.
	Gather int `json:"gather,omitempty"`
}

// Bound says whether a mark has a limit or a rate, and whether that names a key.
type Bound struct {
	Set   bool `json:"set,omitempty"`
	Keyed bool `json:"keyed,omitempty"`
	// Number is that of a limit, or the burst of a rate, after Config.Limits.
	Number int `json:"number,omitempty"`
}

// Queues names each queue that may have the command's messages.
func (l Listing) Queues() []string { return append([]string{l.Queue}, strings.Fields(l.WasQueues)...) }

// HasKey reports whether the command's mark names a key.
func (l Listing) HasKey() bool { return l.Flow && !l.Keyless || l.Signal }

// Plan is a timer's settings, after Config.Timers.
type Plan struct {
	Every     time.Duration `json:"every,omitempty"`
	Cron      string        `json:"cron,omitempty"`
	Zone      string        `json:"zone,omitempty"`
	Instances int           `json:"instances"`
	Overlap   bool          `json:"overlap,omitempty"`
}

// Package report has the JSON forms of the admin API, which the bus fills in
// and asyncctl reads. Later releases may add keys, but a key never changes its meaning.
package report

import "time"

// The scopes of a figure.
const (
	Process = "process"
	Cluster = "cluster"
)

// Overview is the state of a service, as one of its processes sees it.
type Overview struct {
	// Service is Config.Queue.
	Service string `json:"service"`
	Backend string `json:"backend"`
	// Store is empty without one.
	Store    string    `json:"store"`
	Host     string    `json:"host"`
	Now      time.Time `json:"now"`
	ReadOnly bool      `json:"read_only"`
	Scopes   Scopes    `json:"scopes"`

	Queues []Queue `json:"queues"`
	// Outbox is set where the store is not the backend.
	Outbox   *Outbox   `json:"outbox,omitempty"`
	Commands []Command `json:"commands"`
	Timers   []Timer   `json:"timers"`
	// History covers all commands, oldest first.
	History []Sample `json:"history"`
	// Problems says why figures are missing, and which queues have commands but no worker.
	Problems []string `json:"problems"`
	// Outages has those of the problems that are a server's errors.
	Outages []string `json:"outages,omitempty"`
	// Switches has the mode of each command, service or "*" that has been switched.
	Switches map[string]string `json:"switches,omitempty"`
	// Cluster is the last hour of all processes, where a store keeps that.
	Cluster *Period `json:"cluster,omitempty"`
}

// Scopes says of each kind of figure whether it covers the [Process] or the [Cluster].
type Scopes struct {
	Queues string `json:"queues"`
	// Controls are the switches, pauses and timers.
	Controls string `json:"controls"`
	// Activity is the rates, durations and totals.
	Activity string `json:"activity"`
}

// Count is a number of messages. A nil one is unknown.
type Count struct {
	N int `json:"count"`
	// AtLeast says that there may be more.
	AtLeast bool `json:"at_least,omitempty"`
}

// Queue is the main queue, or a dedicated one.
type Queue struct {
	// Name is "main" or the name in queue=, and Topic the name on the backend.
	Name   string `json:"name"`
	Topic  string `json:"topic"`
	Paused bool   `json:"paused"`
	// Workers is the number that this process has for it.
	Workers int    `json:"workers"`
	Waiting *Count `json:"waiting"`
	// Ready counts the runs that could start now if there were free workers.
	// It leaves out what a pause, a sequence, a limit or a rate holds.
	Ready   *Count `json:"ready"`
	Delayed *Count `json:"delayed"`
	Running *Count `json:"running"`
	Dead    *Count `json:"dead"`
	// OldestSeconds is how long the oldest of those that wait has been due. It is null where the backend cannot tell.
	OldestSeconds *float64 `json:"oldest_seconds"`
	// Flow is set where a store has commands of the queue under flow control. The counts above include them.
	Flow *Flow `json:"flow,omitempty"`
}

// Flow says why commands wait that are due.
type Flow struct {
	// Order, Limit and Rate count those that wait for an earlier command of their sequence, for a limit or for a rate.
	// LimitAndRate counts those that have both, and wait behind another that does.
	Order        *Count `json:"order"`
	Limit        *Count `json:"limit"`
	Rate         *Count `json:"rate"`
	LimitAndRate *Count `json:"limit_and_rate"`
	// Held counts the sequences that a dead letter has stopped.
	Held *Count `json:"held"`
}

// Outbox is what the store has yet to give the backend.
type Outbox struct {
	Topic   string `json:"topic"`
	Waiting *Count `json:"waiting"`
	Delayed *Count `json:"delayed"`
}

// Command is a command's switch, and what this process has done with it.
type Command struct {
	Name    string `json:"name"`
	Service string `json:"service"`
	Queue   string `json:"queue"`
	// Mode is "inline" or "queued", or empty for a callback or another service's command, which have no switch.
	Mode string `json:"mode"`
	// Switched says that a switch, and not the configuration, decides Mode.
	Switched bool `json:"switched"`
	// Registered says that this process has the implementation. Without it, it queues whatever Mode says.
	Registered bool `json:"registered"`
	// AlwaysQueued says that its mark has flow control, so that no switch makes it inline.
	AlwaysQueued bool `json:"always_queued,omitempty"`

	// Total counts since the process began, and Recent over the last RecentSeconds.
	Total         Activity `json:"total"`
	Recent        Activity `json:"recent"`
	RecentSeconds float64  `json:"recent_seconds"`
}

// Activity counts calls, and tries by their end.
type Activity struct {
	Sent      int `json:"sent"`
	Succeeded int `json:"succeeded"`
	Rejected  int `json:"rejected"`
	Failed    int `json:"failed"`
	Snoozed   int `json:"snoozed,omitempty"`
	Dead      int `json:"dead"`
	// StayedQueued counts the calls among Sent that were queued although the command was inline.
	StayedQueued int `json:"stayed_queued,omitempty"`
	// Seconds is the time that the tries took together, and MaxSeconds the longest.
	Seconds    float64 `json:"seconds"`
	MaxSeconds float64 `json:"max_seconds"`
}

// Sample is the activity of a stretch of time.
type Sample struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	Activity
}

// Timer is a command that has a schedule.
type Timer struct {
	Name      string `json:"name"`
	Schedule  string `json:"schedule"`
	Instances int    `json:"instances"`
	// State is "running" or "stopped", or empty if the store cannot be read.
	State string `json:"state"`
	// Last is the time of the last tick that was sent.
	Last    time.Time `json:"last,omitzero"`
	Next    time.Time `json:"next,omitzero"`
	Skipped int       `json:"skipped"`
	// Problem says why its ticks do not run.
	Problem string `json:"problem,omitempty"`
}

// DeadPage is a page of dead letters.
type DeadPage struct {
	Letters  []DeadLetter `json:"letters"`
	Previous string       `json:"previous,omitempty"`
	Next     string       `json:"next,omitempty"`
	Partial  bool         `json:"partial,omitempty"`
}

// DeadLetter is a command that was given up.
type DeadLetter struct {
	ID      string `json:"id"`
	Command string `json:"command"`
	// Queue is the name on the backend, and QueueName "main" or the name in queue=.
	Queue     string `json:"queue"`
	QueueName string `json:"queue_name"`
	// Batch is the one that it is a member of, and Holds says that its sequence waits for it.
	Batch  string            `json:"batch,omitempty"`
	Holds  bool              `json:"holds,omitempty"`
	Keys   map[string]string `json:"keys,omitempty"`
	SentAt time.Time         `json:"sent_at,omitzero"`
	// Arguments is the payload as text, since it may not be JSON.
	Arguments string `json:"arguments"`
	// Cut says that a list has only the start of the arguments.
	Cut      bool      `json:"cut,omitempty"`
	Reason   string    `json:"reason"`
	Error    string    `json:"error"`
	Stack    string    `json:"stack,omitempty"`
	Attempts int       `json:"attempts"`
	Replays  int       `json:"replays"`
	DiedAt   time.Time `json:"died_at,omitzero"`
	Trail
}

// Trail is what any list tells of where a command has come from, and of how it has fared.
type Trail struct {
	// Parent is the tracking number of the command whose method has sent it.
	Parent string `json:"parent,omitempty"`
	// Indexes has its values, by the names of its indexes.
	Indexes  map[string]string `json:"indexes,omitempty"`
	Failures []Failure         `json:"failures,omitempty"`
	// Encrypted says that this process cannot decrypt its arguments or its result, which are then empty.
	Encrypted bool `json:"encrypted,omitempty"`
}

// Status is what is known of a tracking number.
type Status struct {
	ID         string    `json:"id"`
	Command    string    `json:"command"`
	State      string    `json:"state"`
	Arguments  string    `json:"arguments"`
	Result     string    `json:"result,omitempty"`
	Error      string    `json:"error,omitempty"`
	Attempts   int       `json:"attempts"`
	SentAt     time.Time `json:"sent_at,omitzero"`
	DueAt      time.Time `json:"due_at,omitzero"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`

	// Queue is "main" or the name in queue=. Keys has those of flow control, by the options of the mark.
	Queue string            `json:"queue,omitempty"`
	Keys  map[string]string `json:"keys,omitempty"`
	// WaitsFor completes the sentence "It waits for", and Behind is the tracking number of any command in its way.
	WaitsFor string  `json:"waits_for,omitempty"`
	Behind   string  `json:"behind,omitempty"`
	Batch    string  `json:"batch,omitempty"`
	Worker   *Worker `json:"worker,omitempty"`
	Trail
	// Steerable says that it can be cancelled.
	Steerable bool `json:"steerable,omitempty"`
	// Cut says that a list has only the start of the arguments.
	Cut bool `json:"cut,omitempty"`
}

// Change is the body of a POST. Each route uses some of the keys.
type Change struct {
	Name string `json:"name,omitempty"`
	Mode string `json:"mode,omitempty"`
	Filter
}

// Answer is the body after a change, a health check, or an error.
type Answer struct {
	Message string `json:"message,omitempty"`
	// Count is the number of dead letters or commands that were changed, or that would be.
	Count *int `json:"count,omitempty"`
	// ID is the tracking number of a command that was sent.
	ID    string `json:"id,omitempty"`
	Error string `json:"error,omitempty"`
}

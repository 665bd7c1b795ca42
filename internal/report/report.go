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
	// Problems says why figures are missing, and which queues have commands that no process consumes.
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
	// Workers is the number that this process has for it, and Busy how many of those run a method.
	Workers int `json:"workers"`
	Busy    int `json:"busy"`
	// Consumers is null where neither a store nor the broker tells of other processes.
	Consumers *Consumers `json:"consumers"`
	Waiting   *Count     `json:"waiting"`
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

// Consumers counts the processes that consume a queue, and their workers.
type Consumers struct {
	Processes int `json:"processes"`
	// Workers is left out where only a broker tells of the processes.
	Workers int `json:"workers,omitempty"`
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

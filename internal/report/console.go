package report

import (
	"net/url"
	"time"
)

// This file has the forms of the lists: what waits, what is in its way, and who works.

// Filter selects commands of the backlog or of the history, or dead letters. An empty key selects all.
type Filter struct {
	ID      string `json:"id,omitempty"`
	Command string `json:"command,omitempty"`
	// Key is a value of the Index, or without one a key of the command's flow control.
	Index string `json:"index,omitempty"`
	Key   string `json:"key,omitempty"`
	// Parent is the tracking number of the command whose method has sent them.
	Parent string `json:"parent,omitempty"`
	// State is not for dead letters, and Cause is only for them.
	Queue string `json:"queue,omitempty"`
	State string `json:"state,omitempty"`
	Batch string `json:"batch,omitempty"`
	Cause string `json:"cause,omitempty"`
}

func (f *Filter) fields() map[string]*string {
	return map[string]*string{
		"id":      &f.ID,
		"command": &f.Command,
		"queue":   &f.Queue,
		"state":   &f.State,
		"index":   &f.Index,
		"key":     &f.Key,
		"parent":  &f.Parent,
		"batch":   &f.Batch,
		"cause":   &f.Cause,
	}
}

// FilterOf asks get for each key.
func FilterOf(get func(key string) string) (f Filter) {
	for key, field := range f.fields() {
		*field = get(key)
	}
	return f
}

// Values is the inverse of [FilterOf].
func (f Filter) Values() url.Values {
	values := url.Values{}
	for key, field := range f.fields() {
		if *field != "" {
			values.Set(key, *field)
		}
	}
	return values
}

// BacklogPage is a page of the commands that have not finished.
type BacklogPage struct {
	Commands []Status `json:"commands"`
	// Total counts all that match, up to a bound.
	Total    *Count `json:"total"`
	Previous string `json:"previous,omitempty"`
	Next     string `json:"next,omitempty"`
	// Searching says that the page is short, or empty, since the search has stopped where Next goes on.
	Searching bool `json:"searching,omitempty"`
	// Partial says that a broker may hold more, which cannot be listed or changed.
	Partial bool `json:"partial,omitempty"`
}

// HistoryPage is a page of the commands that have ended, the latest end first.
type HistoryPage struct {
	Commands []Status `json:"commands"`
	Previous string   `json:"previous,omitempty"`
	Next     string   `json:"next,omitempty"`
	// Searching is as in a [BacklogPage].
	Searching bool `json:"searching,omitempty"`
}

// SearchPage is a page of what has a text as its tracking number, its ID, the value of an index, or a key.
type SearchPage struct {
	Commands []Status `json:"commands"`
	Batch    *Batch   `json:"batch,omitempty"`
	Next     string   `json:"next,omitempty"`
	// Searching is as in a [BacklogPage].
	Searching bool `json:"searching,omitempty"`
}

// Commands is a list that has no pages.
type Commands struct {
	Commands []Status `json:"commands"`
	// Partial says that there are more.
	Partial bool `json:"partial,omitempty"`
}

// Failure is a try that has failed.
type Failure struct {
	At      time.Time `json:"at"`
	Attempt int       `json:"attempt"`
	Error   string    `json:"error"`
	// Worker is the host and the process ID of the process that has run it.
	Worker string `json:"worker"`
}

// Causes is the dead letters, in groups. The largest comes first.
type Causes struct {
	Causes []Cause `json:"causes"`
	// Counting says that not all have been read yet, and that asking again goes on.
	// Partial says that some are in no group.
	Counting bool `json:"counting,omitempty"`
	Partial  bool `json:"partial,omitempty"`
}

// Cause is the dead letters of one command whose errors differ only in numbers and addresses.
type Cause struct {
	ID      string `json:"id"`
	Command string `json:"command"`
	Reason  string `json:"reason"`
	// Error has an ellipsis for each word that may differ.
	Error string    `json:"error"`
	Count int       `json:"count"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
}

// Gates is where flow control keeps commands waiting.
type Gates struct {
	// Held has the sequences that a dead letter has stopped, and Busy the limits and rates that have a line.
	Held []Gate `json:"held"`
	Busy []Gate `json:"busy"`
	// Partial says that there are more.
	Partial bool `json:"partial,omitempty"`
	// Limited names the commands and groups that have a limit or a rate. Changed has the numbers set at run time.
	Limited []string       `json:"limited"`
	Changed []ChangedLimit `json:"changed"`
}

// ChangedLimit has the numbers of a command or a group, for one key or with none for all.
type ChangedLimit struct {
	Name string `json:"name"`
	Key  string `json:"key,omitempty"`
	Numbers
}

// Gate is a sequence, a limit or a rate, for one key.
type Gate struct {
	// Kind is "order", "limit", "rate" or "limit and rate".
	Kind string `json:"kind"`
	// First is the dead letter in the way, or else the first command that waits.
	First   Status `json:"first"`
	Waiting *Count `json:"waiting"`
	// Running and Limit are set for a limit.
	Running int `json:"running,omitempty"`
	Limit   int `json:"limit,omitempty"`
}

// BatchPage is a page of batches, those that have not finished first.
type BatchPage struct {
	Batches []Batch `json:"batches"`
	Next    string  `json:"next,omitempty"`
}

// Batch counts its members by their states.
type Batch struct {
	ID string `json:"id"`
	// Then is the command that is to follow, until that is queued.
	Then       string    `json:"then,omitempty"`
	Total      int       `json:"total"`
	Pending    int       `json:"pending"`
	Succeeded  int       `json:"succeeded"`
	Rejected   int       `json:"rejected"`
	Dead       int       `json:"dead"`
	Cancelled  int       `json:"cancelled"`
	Expired    int       `json:"expired"`
	CreatedAt  time.Time `json:"created_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// Ended is the number of members that are in a final state.
func (b Batch) Ended() int { return b.Total - b.Pending }

// SchedulePage is a page of the timers that were made at run time.
type SchedulePage struct {
	Schedules []Schedule `json:"schedules"`
	Previous  string     `json:"previous,omitempty"`
	Next      string     `json:"next,omitempty"`
}

// Schedule is such a timer, and what it sends.
type Schedule struct {
	Timer
	Command   string `json:"command"`
	Arguments string `json:"arguments"`
}

// Workers is the processes that consume, the oldest first.
type Workers struct {
	Workers []Worker `json:"workers"`
}

// Worker is one of them.
type Worker struct {
	ID     string   `json:"id"`
	Host   string   `json:"host"`
	PID    int      `json:"pid"`
	Build  string   `json:"build"`
	Queues []string `json:"queues"`
	// Workers has its number for each of those queues.
	Workers map[string]int `json:"workers,omitempty"`
	// Silent says that it has not been heard from in time, so that what it runs is unknown.
	Silent bool `json:"silent,omitempty"`
	// Busy counts the commands that it runs, and Running has the oldest of them.
	Busy      int       `json:"busy"`
	Running   []Try     `json:"running,omitempty"`
	StartedAt time.Time `json:"started_at"`
	LastSeen  time.Time `json:"last_seen"`
}

// Try is a command that a process runs.
type Try struct {
	ID        string    `json:"id"`
	Command   string    `json:"command"`
	Queue     string    `json:"queue"`
	Attempt   int       `json:"attempt"`
	StartedAt time.Time `json:"started_at"`
}

// Period is what the whole cluster has done in the last hour or day.
type Period struct {
	// History has each minute of the hour, or each hour of the day. The last is under way.
	History []Sample `json:"history"`
	// Commands has those with any activity. Total covers the period, and Recent its last two samples.
	Commands []Command `json:"commands"`
}

// Recent is the time that the recent figures of its commands cover, for people.
func (p Period) Recent() string {
	last := len(p.History) - 1
	return Duration(p.History[last].To.Sub(p.History[last-1].From))
}

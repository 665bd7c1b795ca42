package wire

import (
	"slices"
	"time"
)

// WorkersPrefix starts the key of each [Worker] of a service. Its ID follows.
func WorkersPrefix(queue string) string { return key(queue, "worker", "") }

// Worker is what a started bus says of itself, again and again.
type Worker struct {
	ID    string `json:"id"`
	Host  string `json:"host"`
	PID   int    `json:"pid"`
	Build string `json:"build"`
	// Queues has those that it consumes, by [MainQueue] or their names.
	Queues []string `json:"queues"`
	// Workers has its number for each of those.
	Workers map[string]int `json:"workers,omitempty"`
	Started time.Time      `json:"started"`
	Seen    time.Time      `json:"seen"`
	// Silent is not stored. It says that the record is overdue, so the process may have been killed.
	Silent bool `json:"-"`
	// Callbacks has the queue of each callback that it has registered, by the name of the
	// command. Heard names the commands whose callbacks it queues for other workers.
	Callbacks map[string]string `json:"callbacks,omitempty"`
	Heard     []string          `json:"heard,omitempty"`
	// Commands has each name that it can run.
	Commands []string `json:"commands,omitempty"`
	// Stopped says that it has closed.
	Stopped bool `json:"stopped,omitempty"`
	// Busy counts the commands that it runs, and Running has the oldest of them.
	Busy    int   `json:"busy,omitempty"`
	Running []Try `json:"running,omitempty"`
	// Limited names the queues whose rates keep it from starting more.
	Limited []string `json:"limited,omitempty"`
	// Undecrypted is why it could not decrypt a command in the last minute, or empty.
	Undecrypted string `json:"undecrypted,omitempty"`
}

// Consumes reports whether it is known to consume a queue now.
func (w Worker) Consumes(queue string) bool { return !w.Silent && slices.Contains(w.Queues, queue) }

// Try is a command that a [Worker] runs.
type Try struct {
	ID      string    `json:"id"`
	Command string    `json:"command"`
	Queue   string    `json:"queue"`
	Attempt int       `json:"attempt"`
	Started time.Time `json:"started"`
}

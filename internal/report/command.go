package report

import "time"

// This file has the forms of single commands.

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
	// Replays counts how often it was replayed as a dead letter.
	Replays int `json:"replays"`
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
	WaitsFor string `json:"waits_for,omitempty"`
	Behind   string `json:"behind,omitempty"`
	Batch    string `json:"batch,omitempty"`
	// Worker is the process that runs it.
	Worker   *Worker   `json:"worker,omitempty"`
	Progress *Progress `json:"progress,omitempty"`
	Trail
	// Steerable says that it can be cancelled.
	Steerable bool `json:"steerable,omitempty"`
	// Cut says that a list has only the start of the arguments.
	Cut bool `json:"cut,omitempty"`
}

// Progress is what a method has last said of itself.
type Progress struct {
	Done   int64  `json:"done"`
	Total  int64  `json:"total"`
	Cursor string `json:"cursor,omitempty"`
}

// Story is the [Status] of one command, with what no list has.
type Story struct {
	Status
	// Reason is set while it has a dead letter, of which Stack and Holds tell too.
	Reason string `json:"reason,omitempty"`
	Stack  string `json:"stack,omitempty"`
	Holds  bool   `json:"holds,omitempty"`
	// Resendable says that the history has all that a new call of it needs.
	Resendable bool `json:"resendable,omitempty"`
	// Children has some of the commands that its method has sent. MoreChildren says that there may be others.
	Children     []Status `json:"children,omitempty"`
	MoreChildren bool     `json:"more_children,omitempty"`
	// Steps has the latest of a workflow, and EarlierSteps counts those before them.
	Steps        []Step `json:"steps,omitempty"`
	EarlierSteps int    `json:"earlier_steps,omitempty"`
	// Signals has those that wait, and whose key is an argument, a key or an index's value of an unfinished workflow.
	Signals []Status `json:"signals,omitempty"`
}

// Step is one that a workflow has recorded, as async.StepInfo describes it.
type Step struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// Command is the name of the command or the signal, if it has one.
	Command string `json:"command,omitempty"`
	State   string `json:"state"`
	ID      string `json:"id,omitempty"`
	Result  string `json:"result,omitempty"`
	Error   string `json:"error,omitempty"`
	// Cut says that Result is only the start, and Encrypted that this process cannot decrypt it.
	Cut       bool `json:"cut,omitempty"`
	Encrypted bool `json:"encrypted,omitempty"`
	// Diverged marks the step at which the workflow has differed from its record.
	Diverged  bool      `json:"diverged,omitempty"`
	StartedAt time.Time `json:"started_at,omitzero"`
	DueAt     time.Time `json:"due_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
}

package async

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// WorkerInfo is a started bus, as it last described itself.
type WorkerInfo struct {
	// ID is random, and differs with each start.
	ID   string
	Host string
	PID  int
	// Build is the program's package path, with its version or commit if the compiler knew them.
	Build string
	// Queues has the queues that the process consumes, each as [MainQueue] or the name in a queue= option.
	Queues []string
	// Busy counts the commands that the process is running, and Running has the oldest hundred of them.
	Busy    int
	Running []RunningCommand

	StartedAt, LastSeen time.Time
}

// RunningCommand is a try that a worker has under way.
type RunningCommand struct {
	// ID is the tracking number, and Command the command's name. Queue is [MainQueue], or the name in a queue= option.
	ID, Command, Queue string
	// Attempt is the number of the try, as in [Info].
	Attempt   int
	StartedAt time.Time
}

// Workers lists the service's processes that consume, the oldest first. It needs a store, and no Start. The commands
// that it shows are up to a second old. A process that closes leaves the list at once. A process that is killed shows
// no commands after 8 s, and leaves the list within a minute.
func (b *Bus) Workers(ctx context.Context) ([]WorkerInfo, error) {
	var found []wire.Worker
	err := b.checkUse(ctx)
	if err == nil {
		found, err = b.service.roster.List(ctx, b.queue)
	}
	if err != nil {
		return nil, fmt.Errorf("async: list workers: %w", err)
	}
	var list []WorkerInfo
	for _, w := range found {
		info := WorkerInfo{
			ID:        w.ID,
			Host:      w.Host,
			PID:       w.PID,
			Build:     w.Build,
			Queues:    slices.Clone(w.Queues),
			Busy:      w.Busy,
			StartedAt: w.Started,
			LastSeen:  w.Seen,
		}
		for _, try := range w.Running {
			info.Running = append(info.Running, RunningCommand{
				ID:        try.ID,
				Command:   try.Command,
				Queue:     try.Queue,
				Attempt:   try.Attempt,
				StartedAt: try.Started,
			})
		}
		list = append(list, info)
	}
	return list, nil
}

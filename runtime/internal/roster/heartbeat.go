package roster

import (
	"context"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// maxListed bounds the running commands in a record.
	maxListed = 100
	// lastWrite is how long a closing bus tries to say so.
	lastWrite = time.Second
)

// Worker is the consuming half of a bus.
type Worker interface {
	Queues() []string
	// Workers has its number for each of those.
	Workers() map[string]int
	Running() []wire.Try
	Limited() []string
	Undecrypted() string
	// Broken ends when it has stopped consuming for good.
	Broken() context.Context
}

// inProcess has the *self of each bus of this process that works.
// Those are asked directly, so a store in memory needs no heartbeat.
var inProcess sync.Map

// self is a bus as a worker.
type self struct {
	Worker
	peers          *Peers
	store, service string
	fixed          wire.Worker
}

func (s *self) report(now time.Time) wire.Worker {
	w, running := s.fixed, s.Running()
	w.Seen, w.Busy, w.Running = now, len(running), running[:min(len(running), maxListed)]
	w.Limited = s.Limited()
	w.Undecrypted = s.Undecrypted()
	w.Stopped = s.Broken().Err() != nil
	w.Heard = s.peers.heard()
	return w
}

// Join puts this process on the list until Life ends.
// It returns once it has tried its first write, or interrupt has closed.
func (r *Roster) Join(w Worker, peers *Peers, interrupt <-chan struct{}) {
	store := r.cfg.Transport.Store
	if store == nil {
		return
	}
	s := &self{
		w,
		peers,
		store.ID(),
		r.cfg.Queue,
		wire.Worker{ID: r.cfg.ID, PID: os.Getpid(), Build: build(), Queues: w.Queues(), Started: r.cfg.Transport.Now()},
	}
	s.fixed.Host, _ = os.Hostname()
	s.fixed.Workers = w.Workers()
	s.fixed.Callbacks = peers.ownCallbacks()
	s.fixed.Commands = peers.ownCommands()
	r.self.Store(s)
	inProcess.Store(s, nil)
	written, markWritten := context.WithCancel(context.Background())
	defer markWritten()
	if !r.inBackground(func() { r.keepBeating(s, markWritten) }) {
		return
	}
	select {
	case <-written.Done():
	case <-interrupt:
	}
}

// keepBeating logs no failure: the next beat makes up for one, and the store's other users tell of an outage.
func (r *Roster) keepBeating(s *self, written func()) {
	t := r.cfg.Transport
	var version int64
	write := func(ctx context.Context, w *wire.Worker, timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		version++
		return t.Store.Commit(ctx, driver.Write{
			Set: []driver.Record{
				{Key: wire.WorkersPrefix(r.cfg.Queue) + w.ID, Version: version, Value: wire.Marshal(w), Keep: keep},
			},
		})
	}
	var last wire.Worker
	working, stop := driver.Either(r.cfg.Life, s.Broken())
	defer stop()
	if !t.Store.Driver().Durable {
		written()
		<-working.Done()
	}
	for ; working.Err() == nil; driver.Sleep(look, working.Done()) {
		w := s.report(t.Now())
		same := w.Busy == last.Busy && slices.Equal(w.Running, last.Running) && slices.Equal(w.Limited, last.Limited) &&
			slices.Equal(w.Heard, last.Heard) && (w.Undecrypted == "") == (last.Undecrypted == "")
		if (!same || w.Seen.Sub(last.Seen) >= beatOf(&w)) && write(r.cfg.Life, &w, r.cfg.Timeout) == nil {
			last = w
		}
		written()
	}
	written()
	last = s.report(t.Now())
	last.Stopped = true
	_ = write(context.Background(), &last, lastWrite)
}

// build names the program, and its version or commit as far as the compiler knew them.
func build() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	parts := []string{info.Path, info.Main.Version}
	for _, setting := range info.Settings {
		commit := setting.Value[:min(12, len(setting.Value))]
		if setting.Key == "vcs.revision" && !strings.Contains(info.Main.Version, commit) {
			parts = append(parts, commit)
		}
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

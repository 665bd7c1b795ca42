package testserver

import (
	"os"
	"os/exec"
	"sync"
	"testing"
)

// Process is a child process and its descendants. None outlives the test, even if that is killed.
type Process struct {
	cmd      *exec.Cmd
	lifeline *os.File
	exited   chan struct{}
	err      error
	killOnce sync.Once
}

// Spawn starts cmd in a process group of its own.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	shell := Program(t, "a POSIX shell", "sh")
	// A watcher kills the group once our end of the pipe closes.
	watched, lifeline, err := os.Pipe()
	must(t, err)
	defer func() { _ = watched.Close() }()
	cmd.Args = append([]string{
		shell, "-c", `(read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@"`, "sh", cmd.Path,
	}, cmd.Args[1:]...)
	cmd.Path, cmd.ExtraFiles = shell, []*os.File{watched}
	ownGroup(cmd)
	must(t, cmd.Start())
	p := &Process{cmd: cmd, lifeline: lifeline, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(p.Kill)
	return p
}

// Exited closes when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Interrupt asks the process to stop, and returns how it ended.
func (p *Process) Interrupt() error {
	_ = p.cmd.Process.Signal(os.Interrupt)
	<-p.exited
	p.Kill()
	return p.err
}

// Kill sends SIGKILL to the whole group, and waits for the process.
func (p *Process) Kill() {
	p.killOnce.Do(func() {
		p.killGroup()
		_ = p.lifeline.Close()
	})
	<-p.exited
}

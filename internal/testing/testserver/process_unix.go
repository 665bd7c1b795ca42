//go:build unix

package testserver

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const canSignal = true

func ownGroup(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid = true
}

// signal reaches the group, and on Linux also children that have left it, as PostgreSQL's do.
func (p *Process) signal(sig syscall.Signal) {
	children := p.children()
	_ = syscall.Kill(-p.cmd.Process.Pid, sig)
	for _, child := range children {
		_ = syscall.Kill(child, sig)
	}
}

// nobody is the user of a server that refuses to run as root.
const nobody = 65534

// unprivileged has cmd run as another user than root, who gets dir.
func unprivileged(cmd *exec.Cmd, dir string) *exec.Cmd {
	if os.Geteuid() == 0 && os.Chown(dir, nobody, nobody) == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	cmd.Dir = dir
	return cmd
}

func (p *Process) killGroup() { p.signal(syscall.SIGKILL) }

func (p *Process) freeze() (thaw func()) {
	// On a busy machine, threads go on serving for a while after the signal is sent.
	for p.signal(syscall.SIGSTOP); p.awake(); p.signal(syscall.SIGSTOP) {
		time.Sleep(time.Millisecond)
	}
	return func() { p.signal(syscall.SIGCONT) }
}

// awake reports whether a thread of the group or of a child has yet to stop. Only Linux tells.
func (p *Process) awake() bool {
	pid := strconv.Itoa(p.cmd.Process.Pid)
	threads, _ := filepath.Glob("/proc/[0-9]*/task/*/stat")
	return slices.ContainsFunc(threads, func(file string) bool {
		stat, _ := os.ReadFile(file)
		var state, parent, group string
		_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &group)
		return (parent == pid || group == pid) && (state == "R" || state == "S")
	})
}

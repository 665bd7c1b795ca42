//go:build unix

package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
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
	pid := p.cmd.Process.Pid
	var children []byte
	if !p.Ended() {
		children, _ = os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	}
	_ = syscall.Kill(-pid, sig)
	for field := range strings.FieldsSeq(string(children)) {
		if child, err := strconv.Atoi(field); err == nil {
			_ = syscall.Kill(child, sig)
		}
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
	p.signal(syscall.SIGSTOP)
	return func() { p.signal(syscall.SIGCONT) }
}

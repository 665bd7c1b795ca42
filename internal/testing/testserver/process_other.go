//go:build !unix

package testserver

import "os/exec"

// Without process groups, Program skips each test that needs a server, so the rest is never called.
const canSignal = false

func ownGroup(*exec.Cmd) {}

func (p *Process) killGroup() { _ = p.cmd.Process.Kill() }

func (p *Process) freeze() (thaw func()) { panic("testserver: freezing needs a Unix system") }

func unprivileged(cmd *exec.Cmd, _ string) *exec.Cmd { return cmd }

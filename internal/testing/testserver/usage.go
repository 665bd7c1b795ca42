package testserver

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// ProcessorTime returns how much of that the process and its children have used. Only Linux tells.
func (p *Process) ProcessorTime(t testing.TB) (used time.Duration) {
	for i, pid := range append([]int{p.cmd.Process.Pid}, p.children()...) {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if i > 0 && err != nil {
			// The child has ended, and so counts in its parent's.
			continue
		}
		must(t, err)
		// These are the user's and the system's, and the same of the children that have
		// ended, in hundredths of a second.
		for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[11:15] {
			ticks, err := strconv.Atoi(field)
			must(t, err)
			used += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return used
}

// children returns none on any system but Linux.
func (p *Process) children() (pids []int) {
	if p.Ended() {
		return nil
	}
	list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.cmd.Process.Pid))
	for field := range strings.FieldsSeq(string(list)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

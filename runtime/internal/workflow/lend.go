package workflow

import (
	"sync/atomic"
	"time"
)

// A workflow spends most of its time in commits. If it lends its worker meanwhile, more steps share each commit.
// That pays only while those who borrow the worker are quick too.
const (
	// maxLenders bounds the workflows that a process holds beyond its workers in that way.
	maxLenders = 256
	// After a workflow has waited longer than lendPatience to get its worker back, none lends for lendRest.
	lendPatience, lendRest = 50 * time.Millisecond, 10 * time.Second
)

// lending is that of one process.
type lending struct {
	lenders atomic.Int64
	// notBefore is in nanoseconds since 1970.
	notBefore atomic.Int64
}

// lend gives up the worker for a commit, until resume. The wait in resume does not count for timeout=.
func (p *Pass) lend() (resume func()) {
	l := &p.lending
	if !p.Durable || p.isTest() || time.Now().UnixNano() < l.notBefore.Load() {
		return func() {}
	}
	if l.lenders.Add(1) > maxLenders {
		return func() { l.lenders.Add(-1) }
	}
	reclaim := p.yield()
	return func() {
		defer l.lenders.Add(-1)
		began, wasRunning := time.Now(), p.timer.Stop()
		reclaim()
		waited := time.Since(began)
		if waited > lendPatience {
			l.notBefore.Store(time.Now().Add(lendRest).UnixNano())
		}
		if wasRunning {
			p.deadline = p.deadline.Add(waited)
			p.timer.Reset(time.Until(p.deadline))
		}
	}
}

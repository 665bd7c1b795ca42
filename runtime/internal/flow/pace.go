package flow

import (
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A command that is taken in before a worker is free has to move again, once or twice. That is the price of seeing what
// is behind it. For commands that have a sequence and nothing else, it is not paid where it would gain nothing: while
// they are of many keys, and the workers keep finishing. They then stay in the sent topic, and start from there in the
// order in which they were sent.

const (
	// The keys are many if sampleSize commands in a row have manyKeys.
	sampleSize, manyKeys = 400, 200
	// idleAfter is how long after the last start the workers count as stuck.
	idleAfter = 50 * time.Millisecond
	// minIntake keeps the sent topic moving while other commands have all the workers.
	minIntake = 4
)

// pace chooses how many commands a feed's rounds take from the sent topic.
type pace struct {
	// keys has those of the commands that were seen since the last sample was full, and many is what that showed.
	keys map[wire.Gate]bool
	seen int
	many bool
	// lazy says that the next round may leave some, and ready is how many commands the last one
	// has left waiting for a worker.
	lazy      bool
	ready     int
	lastStart time.Time
}

// patience is how much longer the sent topic may be left as it is.
func (p *pace) patience() time.Duration {
	if !p.lazy {
		return 0
	}
	return max(0, idleAfter-time.Since(p.lastStart))
}

func (p *pace) intake(workers int) int {
	if p.patience() == 0 {
		return batchSize
	}
	return min(max(workers-p.ready, minIntake), batchSize)
}

func (p *pace) learn(v *verdict) {
	for _, key := range v.sentKeys {
		if p.keys == nil {
			p.keys = map[wire.Gate]bool{}
		}
		p.keys[key] = true
		p.seen++
		if p.seen == sampleSize {
			p.many, p.seen, p.keys = len(p.keys) >= manyKeys, 0, nil
		}
	}
	if len(v.started) > 0 {
		p.lastStart = time.Now()
	}
	p.lazy, p.ready = p.many && !v.heldUp, v.ready[wire.Normal]
}

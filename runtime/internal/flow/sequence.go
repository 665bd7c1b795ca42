package flow

import (
	"cmp"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// nextOf returns the row whose turn it is in a sequence, or nil.
//
// The holder comes first. The rows that were not delayed go by their numbers, and so by no clock. The delayed rows go
// by the times that they were sent for, and each before the first of the others that was sent after it had fallen due.
func (r *round) nextOf(k *key) *row {
	if k.reordered {
		return nil
	}
	var sent, delayed *row
	for _, c := range k.rows {
		switch {
		case c.gone || c.Order != k.name:
		case c.Turn <= 0:
			if sent == nil || byTurn(c, sent) < 0 {
				sent = c
			}
		case delayed == nil || byTurn(c, delayed) < 0:
			delayed = c
		}
	}
	if delayed == nil || delayed.StartAt > r.now && delayed.State != driver.Blocked {
		return sent
	}
	if sent == nil || sent.Turn != driver.Holds && delayed.StartAt <= sent.Sent {
		return delayed
	}
	return sent
}

func byTurn(a, b *row) int { return cmp.Or(cmp.Compare(a.Turn, b.Turn), cmp.Compare(a.Seq, b.Seq)) }

// holdsInVain reports a dead letter whose mark no longer has it stop its sequence.
func (c *row) holdsInVain() bool {
	return c.State == driver.Dead && c.Token == 0 && c.rule != nil && (!c.rule.Order || c.rule.SkipDead)
}

// isDeadInLine reports a dead letter that has died before its turn, as one of an unknown command can.
func (c *row) isDeadInLine() bool {
	return c.State == driver.Dead && c.Token == 0 && c.Turn != driver.Holds
}

// serveSequence unblocks the row whose turn it is.
func (r *round) serveSequence(k *key) {
	switch next := r.nextOf(k); {
	case next == nil:
	case next.holdsInVain() && next.Locked:
		next.Order = ""
		next.Turn = 0
		r.revisit(k.name, 0)
	case next.isDeadInLine() && next.Locked:
		next.Standing = driver.Standing{Turn: driver.Holds}
	case next.State != driver.Blocked || next.Line != k.name:
	case !next.Locked:
		r.revisit(k.name, busyPause)
	default:
		next.Line = ""
		if r.unblock(next) {
			r.advance(next)
		}
	}
}

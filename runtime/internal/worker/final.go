package worker

import (
	"cmp"
	"log/slog"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has the fates that end a command. Like all of [decide], they only compute.

// end is the fate of a command whose try gave its final state.
func (f *facts) end(state string, line command.LogLine) fate {
	end := fate{state: state, log: line}
	var o *wire.Outcome
	if f.outcomeWanted() {
		o = f.outcome(state, f.result.reply, f.now)
		end.write, end.reply = f.finalBatch(o, f.now), f.replyOf(&o.Reply)
	}
	if f.route.Tx && state != wire.Dead {
		end.write.Set = append(end.write.Set, f.doneRecord(1, o))
	}
	return end
}

// failCall gives the error of a call that waits to its caller, in place of a dead letter.
func (f *facts) failCall() fate {
	if f.mayHaveEnded() {
		return fate{action: lookUp}
	}
	return f.end(wire.Dead, f.line(slog.LevelError, "async: call failed"))
}

// drop ends a call whose caller has given up.
func (f *facts) drop() fate {
	if f.mayHaveEnded() {
		return fate{action: lookUp}
	}
	const why = "its caller's deadline passed before it started"
	drop := fate{state: wire.Dead, log: command.LogLine{Level: slog.LevelWarn, Text: "async: call dropped", Error: why}}
	if f.outcomeWanted() {
		o := f.outcome(wire.Dead, wire.Reply{Error: &wire.Failure{Text: why}}, f.now)
		o.Dropped = true
		drop.write = f.finalBatch(o, f.now)
	}
	return drop
}

// cancel ends a command that was cancelled, and has come to no result.
func (f *facts) cancel() fate {
	switch {
	case f.oversized() || f.badMetadata != "":
		// It may be anyone's, whatever its ID says.
		return fate{state: wire.CancelledState, log: cancelledLine}
	case (f.route == nil || f.foreignStore) && !f.heldTooLong():
		// Another worker may have its callback, or its store.
		return f.holdOn(command.LogLine{})
	case f.mayHaveEnded():
		return fate{action: lookUp}
	}
	end := fate{state: wire.CancelledState, log: cancelledLine}
	if f.msg.Metadata[wire.Superseded] != "" {
		end.log = command.LogLine{Level: slog.LevelDebug, Text: "async: command superseded"}
	}
	if f.outcomeWanted() {
		o := f.outcome(wire.CancelledState, wire.Reply{Error: outcomes.Cancellation()}, f.now)
		end.write, end.reply = f.finalBatch(o, f.now), f.replyOf(&o.Reply)
	}
	// A call that waits has a key only if it is tracked.
	if r := f.freed; r.Key != "" && (f.tracked || !f.waits()) {
		// This record must not decide whether the others are written.
		r.Version = f.now.UnixMicro()
		end.write.Set = append(end.write.Set, r)
	}
	return end
}

var cancelledLine = command.LogLine{Level: slog.LevelInfo, Text: "async: command cancelled"}

func (f *facts) deadLetter(reason, why string) fate {
	// A malformed message may be anyone's, whatever its ID says.
	if reason != wire.Malformed && f.mayHaveEnded() {
		return fate{action: lookUp}
	}
	r := &f.result
	dead := fate{state: wire.Dead, reason: reason, log: deadLine(reason, why)}
	if f.outcomeWanted() && len(f.msg.UUID) <= wire.MaxID {
		failure := &wire.Failure{Text: why}
		if why == r.text {
			failure = cmp.Or(r.reply.Error, failure)
		}
		o := f.outcome(wire.Dead, wire.Reply{Error: failure}, f.now)
		dead.write, dead.reply = f.finalBatch(o, f.now), f.replyOf(&o.Reply)
		if r.kind == unreadable || r.kind == malformed || wire.Size(f.msg.Metadata) > wire.MaxMetadata {
			// A callback could not be given the command.
			dead.write.Put = nil
		}
	}
	death := wire.Death{Reason: reason, At: f.now, Attempts: f.head.Attempt - 1, Error: why, Stack: r.stack}
	if r.ran() {
		death.Attempts++
	}
	if r.detail != "" {
		// A dead letter has the arguments anyway, so it may quote them.
		death.Error += " (" + r.detail + ")"
	}
	death.Error = redact.Text(death.Error)
	letter := wire.DeadLetter(f.msg, death)
	if f.holdsSequence() {
		letter.Metadata[wire.Holds] = "true"
		dead.log.More = append(dead.log.More, slog.Bool("holds_sequence", true))
	}
	dead.write.Put = append(dead.write.Put, driver.Envelope{Topic: wire.DeadTopic(f.topic), Message: letter})
	return dead
}

// holdsSequence reports whether the command's dead letter is to stop its sequence. That of an unknown command does.
func (f *facts) holdsSequence() bool {
	return f.lane == transport.Controlled && wire.GatesIn(f.msg.Metadata).Order != "" &&
		(f.route == nil || f.route.Flow.Order && !f.route.Flow.SkipDead)
}

func deadLine(reason, why string) command.LogLine {
	return command.LogLine{
		Level: slog.LevelError,
		Text:  "async: command is a dead letter",
		Error: why,
		More:  []slog.Attr{slog.String("reason", reason)},
	}
}

// mayHaveEnded reports a command that must not be called dead before the store is
// asked, since its last worker may have died between its commit and its ack.
func (f *facts) mayHaveEnded() bool {
	return !f.lookedUp && (f.route != nil && f.route.Tx || f.tracked && !f.result.ran())
}

// repeat is the fate of a command that another delivery has taken further.
func (f *facts) repeat() fate {
	repeat := fate{repeated: true}
	if f.prior.done {
		repeat.state = wire.Succeeded
	}
	if f.prior.outcome == nil || !f.prior.outcome.Final() {
		return repeat
	}
	o := *f.prior.outcome
	repeat.state, repeat.reply = o.State, f.replyOf(&o.Reply)
	if f.prior.done && f.tracked {
		// After a replay the outcome record has moved on, and only the done record knows the outcome.
		o.Arguments = codec.Embeddable(f.msg.Payload)
		repeat.write.Set = []driver.Record{f.outcomeRecord(&o, f.now)}
	}
	return repeat
}

// replyOf is nil if nobody waits.
func (f *facts) replyOf(reply *wire.Reply) *wire.Reply {
	if !f.waits() {
		return nil
	}
	return reply
}

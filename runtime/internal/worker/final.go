package worker

import (
	"cmp"
	"log/slog"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has the fates that end a command. Like all of [decide], they only compute.

// ending is the fate that gives the command a final state, and tells its caller and its callback.
func (f *facts) ending(state string, reply wire.Reply, line command.LogLine) fate {
	o := f.outcome(state, reply, f.now)
	end := fate{state: state, outcome: o, reply: f.replyOf(&o.Reply), log: line}
	end.write.Put = f.callbackOf(o, f.now)
	return end
}

// end is the fate of a command whose try gave its final state.
func (f *facts) end(state string, line command.LogLine) fate {
	end := f.ending(state, f.result.reply, line)
	if f.route.Tx && state != wire.Dead && !f.isAlone() {
		o := end.outcome
		if f.isIndexed() {
			o = nil
		}
		end.write.Set = []driver.Record{f.doneMark(driver.BegunMark, o)}
	}
	return end
}

// committed is the fate of a tx command whose transaction has committed. One with no row has told its callback in that.
func (f *facts) committed() fate {
	if f.result.untold {
		return f.ending(wire.Succeeded, f.result.reply, command.LogLine{})
	}
	o := f.outcome(wire.Succeeded, f.result.reply, f.now)
	return fate{state: o.State, outcome: o, reply: f.replyOf(&o.Reply)}
}

// failCall gives the error of a call that waits to its caller, in place of a dead letter.
func (f *facts) failCall() fate {
	if f.mayHaveEnded() {
		return fate{action: lookUp}
	}
	return f.end(wire.Dead, f.line(slog.LevelError, "async: call failed"))
}

// drop ends a call whose caller has given up, or gone.
func (f *facts) drop(why string) fate {
	if f.mayHaveEnded() {
		return fate{action: lookUp}
	}
	line := command.LogLine{Level: slog.LevelWarn, Text: "async: call dropped", Error: why}
	drop := f.ending(wire.Dead, wire.Reply{Error: &wire.Failure{Text: why, Dropped: true}}, line)
	drop.reply = nil
	return drop
}

const (
	tooLate  = "its caller's deadline passed before it started"
	deserted = "the method that had called it has gone"
)

// cancel ends a command that was cancelled, and has come to no result.
func (f *facts) cancel() fate {
	line := command.LogLine{Level: slog.LevelInfo, Text: "async: command cancelled"}
	switch {
	case f.row != nil && f.row.HasExpired():
		return f.expire()
	case f.row != nil && f.row.Replaced:
		line = command.LogLine{Level: slog.LevelDebug, Text: "async: command superseded"}
	}
	return f.giveUp(wire.CancelledState, wire.Cancellation(), line)
}

// giveUp ends a command in a state that leaves no dead letter.
func (f *facts) giveUp(state string, why *wire.Failure, line command.LogLine) fate {
	isMalformed := f.oversized() || f.badMetadata != ""
	switch {
	case isMalformed:
	case (f.route == nil || f.foreignStore) && !f.erased && !f.heldTooLong():
		// Another worker may have its callback, or its store.
		return f.holdOn(command.LogLine{})
	case f.mayHaveEnded():
		return fate{action: lookUp}
	}
	end := f.ending(state, wire.Reply{Error: why}, line)
	if isMalformed {
		// It may be anyone's, whatever its ID says.
		end.write.Put = nil
		end.reply = nil
	}
	return end
}

func (f *facts) deadLetter(reason, why string) fate {
	// A malformed message may be anyone's, whatever its ID says.
	if reason != wire.Malformed && f.mayHaveEnded() {
		return fate{action: lookUp}
	}
	r := &f.result
	failure := &wire.Failure{Text: why}
	if why == r.text {
		failure = cmp.Or(r.reply.Error, failure)
	}
	dead := f.ending(wire.Dead, wire.Reply{Error: failure}, deadLine(reason, why))
	if f.isAwaited() {
		dead.log.Text = "async: call failed"
		return dead
	}
	dead.reason = reason
	if r.kind == unreadable || r.kind == malformed || f.oversized() {
		// A callback could not be given the command.
		dead.write.Put = nil
	}
	if len(f.msg.UUID) > wire.MaxID {
		dead.reply = nil
	}
	death := wire.Death{Reason: reason, At: f.now, Attempts: f.head.Attempt - 1, Error: why, Stack: r.stack}
	if r.ran() {
		death.Attempts++
	}
	if r.detail != "" && f.head.Version != wire.Encrypted {
		// A plain dead letter has the arguments anyway, so it may quote them.
		death.Error += " (" + r.detail + ")"
	}
	death.Error = redact.Text(death.Error)
	letter := driver.Envelope{Topic: wire.DeadTopic(f.topic), Message: wire.DeadLetter(f.msg, death), Successor: true}
	f.noteFailure(letter.Message.Metadata, r, f.now)
	if f.holdsSequence() {
		letter.Message.Metadata[wire.Holds] = "true"
		dead.log.More = append(dead.log.More, slog.Bool("holds_sequence", true))
	}
	dead.write.Put = append(dead.write.Put, letter)
	return dead
}

// holdsSequence reports whether the command's dead letter is to stop its sequence. That of an unknown command does.
func (f *facts) holdsSequence() bool {
	return f.row != nil && f.row.Order != "" && (f.route == nil || f.route.Flow.Order && !f.route.Flow.SkipDead)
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
func (f *facts) mayHaveEnded() bool { return !f.lookedUp && f.route != nil && f.route.Tx }

// repeat is the fate of a command that another delivery has taken further.
func (f *facts) repeat() fate {
	repeat := fate{repeated: true, outcome: f.prior.outcome}
	switch {
	case repeat.outcome != nil:
		repeat.reply = f.replyOf(&repeat.outcome.Reply)
		if o := *repeat.outcome; o.Untold {
			o.Untold = false
			o.Arguments = codec.Embeddable(f.msg.Payload)
			repeat.write.Put = f.callbackOf(&o, f.now)
		}
	case f.prior.done:
		repeat.outcome = f.outcome(wire.Succeeded, wire.Reply{}, f.now)
	default:
		return repeat
	}
	repeat.state = repeat.outcome.State
	return repeat
}

// replyOf is nil if nobody waits.
func (f *facts) replyOf(reply *wire.Reply) *wire.Reply {
	if !f.waits() {
		return nil
	}
	return reply
}

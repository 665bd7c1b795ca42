package worker

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

const (
	// maxCrashes make a command a dead letter, and from suspectCrashes it may be their cause.
	maxCrashes, suspectCrashes = 10, 3
	// crashSpread, times the count of crashes, is the time over which their commands return.
	crashSpread = 400 * time.Millisecond
	// A command that waits for something to pass is looked at again after half the time that this
	// has lasted, within these bounds.
	minRecheck, maxRecheck = 500 * time.Millisecond, 24 * time.Second
	// storePause comes before giving a message back for want of the store, since most
	// backends deliver it again at once.
	storePause = time.Second
)

// facts is all that a delivery's fate depends on.
type facts struct {
	job
	// now is by the backend's clock.
	now         time.Time
	holdTimeout time.Duration

	// badMetadata is why the metadata cannot be read, or empty.
	badMetadata string
	// unnamed says that it came with no ID, and redelivered that its last worker vanished.
	unnamed, redelivered bool
	// foreignStore says that it needs a store which this process does not have.
	foreignStore bool
	// untilDeadline is the time that its caller will still wait, if it has a deadline.
	untilDeadline time.Duration
	// drained says that the drain has ended the tries.
	drained   bool
	leaseLost bool
	// cancelled says that someone has asked for the command's end.
	cancelled bool
	// encrypted says that its arguments have yet to be decrypted, and unindexed that it lacks an index of its mark.
	encrypted, unindexed bool
	// misfit says that its row lacks the keys of this worker's mark.
	misfit bool
	// needsRow says that it has come through a broker, and has to wait in the store. intake is then its envelope.
	needsRow bool
	intake   *driver.Envelope
	// lacksProgress says that the command's progress has yet to be read.
	lacksProgress bool
	// hasNoted says that its try may have stored steps or progress.
	hasNoted bool
	// parking is set for a signal, once it is known how that is to stay.
	parking *workflow.Parking

	// result is zero until it has been run.
	result result
	// lookedUp says that the store was asked whether another delivery has ended it, and prior is the answer.
	lookedUp bool
	prior    *prior
	// lookUpError is why the store could not be asked, or empty.
	lookUpError string
}

func (f *facts) expired() bool {
	return !f.head.Deadline.IsZero() && f.untilDeadline <= 0 && !f.isWorkflow
}

func (f *facts) oversized() bool {
	return wire.Size(f.msg.Metadata) > wire.MaxMetadata || len(f.msg.UUID) > wire.MaxID
}

// prior is another delivery of the same command, which has come further.
type prior struct {
	// outcome is nil if nobody asked for it.
	outcome *wire.Outcome
	// done says that a done mark tells of it. Otherwise the store has its row, or its end.
	done bool
}

// fate is what becomes of a delivery.
type fate struct {
	action action
	// pause comes before a release. paced is set where a successor may come straight back.
	pause time.Duration
	paced bool
	write driver.Write
	// reply is for a caller that waits.
	reply *wire.Reply
	log   command.LogLine

	// state is the command's from now on, or empty if it stays. reason is that of a dead letter.
	state, reason string
	// due is the time of a retry.
	due time.Time
	// outcome is set with a final state.
	outcome *wire.Outcome
	// repeated says that an earlier delivery has told of that state.
	repeated bool
}

type action int

const (
	// ack follows the write and the reply.
	ack action = iota
	// release gives the message back as it came, costing neither an attempt nor a crash.
	release
	// The others gather more facts, to decide again.
	run
	readArguments
	readJournal
	readProgress
	park
	takeIn
	checkKeys
	lookUp
)

// decide gives a delivery's fate. It is pure: it reads only f, and changes nothing.
func decide(f *facts) fate {
	switch {
	case f.prior != nil:
		return f.repeat()
	case f.lookUpError != "":
		return fate{
			action: release,
			log: command.LogLine{
				Level: slog.LevelError,
				Text:  "async: command's state cannot be read, and it will be delivered again",
				Error: f.lookUpError,
			},
		}
	case f.lacksProgress && !f.erased:
		return fate{action: readProgress}
	case f.result.kind == 0:
		return f.onArrival()
	}
	return f.afterRun()
}

func (f *facts) onArrival() fate {
	switch {
	case f.unindexed && !f.erased:
		// Whatever becomes of it, an erasure must find that.
		return fate{action: readArguments}
	case f.flight != nil && !f.flight.isRead && !f.erased:
		return fate{action: readJournal}
	case f.cancelled:
		return f.cancel()
	case f.isWorkflow && f.row != nil && !f.row.Cancelling && f.isCancelled():
		// It has to compensate. This lease has neither a worker nor its turn.
		next := wire.Successor(f.msg)
		delete(next.Metadata, wire.Due)
		return f.stay(next, "", 0)
	case f.oversized():
		return f.deadLetter(wire.Malformed, fmt.Sprintf("the metadata is over %d bytes or the ID over %d, "+
			"and the excess was dropped", wire.MaxMetadata, wire.MaxID))
	case f.badMetadata != "" && f.head.Version <= wire.Version:
		return f.deadLetter(wire.Malformed, f.badMetadata)
	case f.expired():
		return f.drop(tooLate)
	case f.row != nil && f.row.Nested:
		return f.drop(deserted)
	case f.intake != nil:
		return fate{write: driver.Write{Put: []driver.Envelope{*f.intake}}}
	case f.needsRow && !f.redelivered:
		return fate{action: takeIn}
	case f.isOverdueAt(f.now):
		return f.expire()
	case f.head.Due.After(f.now):
		return fate{write: f.put(wire.Successor(f.msg)), paced: true}
	case f.redelivered:
		return f.afterCrash()
	case f.head.Version > wire.Version:
		return f.hold(fmt.Sprintf("the message has format %d, and this release reads up to %d",
			f.head.Version, wire.Version))
	case f.encrypted:
		return fate{action: readArguments}
	case f.route == nil:
		if bad := codec.Check(f.arguments); bad != nil {
			return f.with(undecoded(bad)).deadLetter(wire.Malformed, bad.Error())
		}
		return f.hold("no such command is registered")
	case f.foreignStore:
		return f.hold("its outcome or reply goes to a store that this worker does not have; " +
			"give it the sender's Config.Store")
	case f.isWorkflow && !f.route.Workflow:
		return f.hold("it is a workflow, and this worker's mark does not say so")
	case f.misfit:
		return fate{action: checkKeys}
	case f.unnamed && (f.route.Tx || f.isWorkflow):
		// The done mark and the steps need an ID that a redelivery has too.
		return fate{write: f.put(wire.Successor(f.msg))}
	case f.parking != nil:
		return f.parked()
	case f.route.IsSignal():
		return fate{action: park}
	}
	return fate{action: run}
}

func (f *facts) afterRun() fate {
	r := &f.result
	switch {
	case r.kind == succeeded:
		return f.end(wire.Succeeded, command.LogLine{})
	case r.kind == committed:
		return f.committed()
	case r.kind == rejected:
		return f.end(wire.Rejected, f.line(slog.LevelInfo, "async: command rejected"))
	case f.erased || (f.cancelled || r.givesUp) && !f.leaseLost:
		return f.cancel()
	case r.kind == putAside:
		return f.aside()
	case r.kind == diverged:
		return f.deadLetter(wire.Diverged, r.text)
	case r.kind == malformed:
		return f.deadLetter(wire.Malformed, r.text)
	case r.kind == unreadable:
		return f.hold(r.text)
	case r.kind == undecrypted && !f.expired():
		return f.awaitKey()
	case r.kind == late || r.kind == undecrypted:
		return f.drop(tooLate)
	case r.kind == behindSuspect:
		return f.requeue(wire.Successor(f.msg), f.jitter(time.Second), command.LogLine{})
	case r.kind == runsElsewhere:
		// The backend may forget the first delivery at this one's ack, so a copy has to
		// outlast the worker that runs it.
		next := wire.Successor(f.msg)
		next.Metadata[wire.Copy] = "true"
		return f.requeue(next, r.wait, command.LogLine{
			Level: slog.LevelDebug,
			Text:  "async: command delivered again while it runs",
		})
	case r.kind == crashed:
		return f.afterCrash()
	case r.kind == repeat:
		return fate{
			log: command.LogLine{
				Level: slog.LevelDebug,
				Text:  "async: command delivered again after its try, and skipped",
			},
		}
	case r.kind == overlapping:
		return fate{log: f.line(slog.LevelWarn, "async: tick skipped")}
	case r.kind == interrupted && f.isOverdueAt(f.now) && !f.leaseLost:
		return f.expire()
	case r.kind == interrupted:
		return fate{action: release}
	case (r.kind == alreadyDone || r.kind == inDoubt && f.waits()) && !f.lookedUp:
		return fate{action: lookUp}
	case f.drained:
		return f.giveBack(f.line(slog.LevelWarn, "async: command interrupted by shutdown"))
	case f.leaseLost:
		return fate{
			action: release,
			log:    f.line(slog.LevelWarn, "async: command interrupted, since its lease was lost"),
		}
	case r.kind == locked:
		return f.requeue(wire.Successor(f.msg), f.recheckAfter(r.wait),
			f.line(slog.LevelWarn, "async: command steps aside for another delivery of itself"))
	case !r.ran():
		return fate{
			action: release,
			pause:  storePause,
			log:    f.line(slog.LevelError, "async: command could not be settled, and will be delivered again"),
		}
	case r.kind == snoozed:
		return f.again(r.wait)
	case f.mayRetry():
		return f.again(f.backoff())
	case f.isCall():
		return f.failCall()
	case r.permanent:
		return f.deadLetter(wire.Permanent, r.text)
	}
	return f.deadLetter(wire.Exhausted, r.text)
}

// giveBack releases a message whose try was interrupted. It puts back one whose metadata has to tell of that try.
func (f *facts) giveBack(line command.LogLine) fate {
	if f.hasNoted {
		return fate{write: f.put(wire.Successor(f.msg)), log: line}
	}
	return fate{action: release, log: line}
}

// mayRetry reports whether the command has a try left after one that failed.
func (f *facts) mayRetry() bool {
	return f.result.hasFailed() && !f.result.permanent && f.head.Attempt < f.maxAttempts()
}

// backoff is the time until the next try of a command that has failed.
func (f *facts) backoff() time.Duration {
	switch marked := f.route.Backoff; {
	case f.result.waitSet:
		return f.result.wait
	case len(marked) > 0:
		return marked[min(f.head.Attempt, len(marked))-1]
	}
	// This spreads the default twenty attempts over about eight hours.
	return f.jitter(min(time.Second<<min(f.head.Attempt-1, 12), time.Hour))
}

// again has the command tried after wait. A failure has spent an attempt, and a snooze has not.
func (f *facts) again(wait time.Duration) fate {
	wait = min(max(wait, 0), command.MaxDelay)
	if f.isCall() && !f.head.Deadline.IsZero() && wait >= f.untilDeadline {
		return f.failCall()
	}
	if f.isOverdueAt(f.now.Add(wait)) {
		return f.expire()
	}
	next := wire.Successor(f.msg)
	md := next.Metadata
	wire.SetCount(md, wire.Attempt, f.head.Attempt+f.head.Snoozes+1)
	// The method read the message and returned, which clears it of both suspicions.
	delete(md, wire.Redeliveries)
	delete(md, wire.HeldSince)
	line := f.line(slog.LevelWarn, "async: command failed and will be retried")
	snoozes := 0
	if f.result.kind == snoozed {
		line = command.LogLine{Level: slog.LevelDebug, Text: "async: command snoozed"}
		snoozes = 1
	} else if f.stored && wire.Size(md) < wire.MaxMetadata-2*wire.MaxLastError {
		md[wire.LastError] = wire.Cut(f.result.text, wire.MaxLastError)
	}
	f.noteFailure(md, &f.result, f.now)
	delete(md, wire.Snoozes)
	if f.head.Snoozes+snoozes > 0 {
		wire.SetCount(md, wire.Snoozes, f.head.Snoozes+snoozes)
	}
	again := f.requeue(next, wait, line)
	again.state = wire.Retrying
	again.due = f.now.Add(wait)
	return again
}

// hold keeps a message that a newer worker may be able to read.
func (f *facts) hold(why string) fate {
	if f.heldTooLong() {
		return f.deadLetter(wire.Unknown, why)
	}
	return f.holdOn(command.LogLine{
		Level: slog.LevelWarn,
		Text:  "async: command held back for a newer worker",
		Error: why,
	})
}

// awaitKey keeps a message that this worker cannot decrypt, for as long as it takes.
func (f *facts) awaitKey() fate {
	next := wire.Successor(f.msg)
	since := cmp.Or(wire.Time(next.Metadata, wire.UndecryptedSince), f.now)
	wire.SetTime(next.Metadata, wire.UndecryptedSince, since)
	line := f.line(slog.LevelError, "async: command waits, since it cannot be decrypted")
	return f.requeue(next, f.recheckAfter(f.now.Sub(since)), line)
}

func (f *facts) heldSince() time.Time {
	if since := f.head.HeldSince; !since.IsZero() && since.Before(f.now) {
		return since
	}
	return f.now
}

func (f *facts) heldTooLong() bool { return f.now.Sub(f.heldSince()) >= f.holdTimeout }

func (f *facts) holdOn(line command.LogLine) fate {
	next, held := wire.Successor(f.msg), f.now.Sub(f.heldSince())
	wire.SetTime(next.Metadata, wire.HeldSince, f.heldSince())
	return f.requeue(next, min(f.recheckAfter(held), f.holdTimeout-held), line)
}

// afterCrash stores the count before the command runs again, since it may kill this process too.
func (f *facts) afterCrash() fate {
	count := f.head.Redeliveries + 1
	why := fmt.Sprintf("its worker died or lost the backend, %d of %d times", count, maxCrashes)
	if count >= maxCrashes {
		return f.deadLetter(wire.Crashed, why)
	}
	next := wire.Successor(f.msg)
	wire.SetCount(next.Metadata, wire.Redeliveries, count)
	wait := time.Duration(driver.Chance(f.msg.UUID, f.now) * float64(time.Duration(count)*crashSpread))
	return f.requeue(next, wait, command.LogLine{
		Level: slog.LevelWarn,
		Text:  "async: command delivered again",
		Error: why,
	})
}

// requeue puts a successor in the message's place, to be delivered after wait.
func (f *facts) requeue(next *message.Message, wait time.Duration, line command.LogLine) fate {
	wire.SetTime(next.Metadata, wire.Due, f.now.Add(wait))
	line.More = append([]slog.Attr{slog.Duration("retry_in", wait)}, line.More...)
	return fate{write: f.put(next), log: line}
}

func (f *facts) put(next *message.Message) driver.Write {
	successor := driver.Envelope{Topic: f.topic, Message: next, Successor: true, Cancelled: f.cancelled}
	if f.row != nil && (wire.IsSignalKey(f.row.WaitKey) || f.route != nil && f.route.IsSignal()) {
		successor.WaitKey = f.row.WaitKey
		wire.SetTime(next.Metadata, wire.Arrived, workflow.ArrivalOf(f.row, f.msg.Metadata))
	}
	return driver.Write{Put: []driver.Envelope{successor}}
}

func (f *facts) jitter(d time.Duration) time.Duration {
	return driver.Jitter(d, driver.Chance(f.msg.UUID, f.now))
}

// recheckAfter supposes that the longer something has lasted, the less likely it is to end soon.
func (f *facts) recheckAfter(lasted time.Duration) time.Duration {
	return f.jitter(min(max(lasted/2, minRecheck), maxRecheck))
}

// line tells of the run's error, and of where it panicked.
func (f *facts) line(level slog.Level, text string) command.LogLine {
	return f.result.line(level, text)
}

func (r *result) line(level slog.Level, text string) command.LogLine {
	line := command.LogLine{Level: level, Text: text, Error: r.text}
	if r.stack != "" {
		line.More = []slog.Attr{slog.String("stack", r.stack)}
	}
	return line
}

// with returns a copy of f that has another result.
func (f facts) with(r result) *facts {
	f.result = r
	return &f
}

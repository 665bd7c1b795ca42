package worker

import (
	"cmp"
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const defaultAttempts = 20

// job is one command in the hands of this process, from a queue or from its caller. Its methods only compute.
type job struct {
	// service is the service's queue, and topic the one that the command belongs to.
	service, topic string
	msg            *message.Message
	head           wire.Header
	// arguments is the message's payload, once that is decrypted.
	arguments []byte
	// amended says that the metadata has gained what its row lacks.
	// erased says that nothing of the command may be stored.
	amended, erased bool
	// process names this one, for the command's failures.
	process string
	// route is nil for a command that is not registered, and callback for one that has no OnOutcome.
	route, callback *command.Route
	// callbackID is the tracking number for that callback.
	callbackID string
	// foreignCallback says that only other workers can run the callback, whose route here has just its name and queue.
	foreignCallback bool
	// stored says that there is a store, and tracked that the command has a ticket there.
	stored, tracked bool
	retention       outcomes.Retention
	// lease and its row are nil unless the store has the command.
	lease *driver.Lease
	row   *driver.Row
	// leased ends when the server takes a delivered message back.
	leased context.Context
	// isWorkflow says that it is one. flight is then its run, if the store has it.
	isWorkflow bool
	flight     *flight
	// progress is what its tries have set, as it is stored, or nil. earlier is that for its next try.
	progress *wire.Progress
	earlier  progress.Progress
	// gathered has the calls that it stands for, if it is a run of several.
	gathered []*job
	// started is the start of its try, or zero.
	started time.Time
	origin  origin
	// caller is set for one that runs within a method.
	caller *try
}

// origin is where a job has come from.
type origin int

const (
	// delivered is a message from a queue.
	delivered origin = iota
	// nestedCall is a call that a method waits for, and inlineCall one that the switch has made inline.
	nestedCall
	inlineCall
)

func (j *job) takeLease(l *driver.Lease) {
	j.lease = l
	j.row = &l.Row
	if l.IsErased() {
		j.erase()
	}
}

// erase takes in that the command has been erased.
func (j *job) erase() {
	j.erased = true
	j.tracked = false
}

// isIndexed reports a command that an erasure can find in its row.
func (j *job) isIndexed() bool { return j.row != nil && (j.erased || wire.IsIndexed(j.msg.Metadata)) }

// calls returns those that a try of the job ends.
func (j *job) calls() []*job {
	if j.gathered == nil {
		return []*job{j}
	}
	return j.gathered
}

// keep is the keep= of the command's mark.
func (j *job) keep() time.Duration {
	if j.route == nil {
		return 0
	}
	return j.route.Keep
}

// isRemembered reports whether the history will get the command's end.
func (j *job) isRemembered() bool {
	keep, _ := j.retention.Of(j.msg.Metadata, j.keep(), j.tracked)
	return j.row != nil && keep > 0
}

// noteFailure adds the try that has just failed to the metadata of the command, or of its successor.
func (j *job) noteFailure(md message.Metadata, r *result, now time.Time) {
	if r.hasFailed() {
		try := wire.FailedTry{At: now.UTC(), Attempt: j.head.Attempt, Error: redact.Text(r.text), Worker: j.process}
		wire.AddFailure(md, try)
	}
}

// isCancelled reports a row that was cancelled before it was leased.
func (j *job) isCancelled() bool { return j.erased || j.row.Flagged || j.row.State == driver.Cancelled }

// waits reports whether a caller waits for a reply.
func (j *job) waits() bool { return j.head.ReplyTo != "" }

// isCall reports a command that has the tries of a call that waits, and whose failure goes to its caller.
func (j *job) isCall() bool { return j.waits() && !j.isWorkflow }

// isAwaited reports a command that has the tries of a send, and whose failure goes to the workflow that has called it.
func (j *job) isAwaited() bool { return j.msg.Metadata[wire.Awaited] != "" && !j.isWorkflow }

// isAskedFor reports whether a caller, a ticket or a workflow is to have the outcome.
func (j *job) isAskedFor() bool { return j.waits() || j.tracked || j.msg.Metadata[wire.Answers] != "" }

// outcomeWanted reports whether a worker must tell of the outcome, which is otherwise not worth encoding.
func (j *job) outcomeWanted() bool { return j.isAskedFor() || j.callback != nil }

func (j *job) maxAttempts() int {
	switch {
	case j.origin != delivered:
		return 1
	case j.isWorkflow:
	case j.waits() || !j.head.Tick.IsZero() && j.head.Schedule == "":
		return cmp.Or(j.route.Attempts, 1)
	}
	return cmp.Or(j.route.Attempts, defaultAttempts)
}

func (j *job) subject() observe.Subject {
	s := observe.Subject{Topic: j.topic, Inline: j.origin != delivered}
	if j.route != nil {
		s.Command = j.route.Name
	}
	return s
}

// outcome is the job's final one.
func (j *job) outcome(state string, reply wire.Reply, now time.Time) *wire.Outcome {
	o := &wire.Outcome{
		ID:       j.msg.UUID,
		Command:  j.head.Command,
		State:    state,
		Attempts: j.head.Attempt,
		Snoozes:  j.head.Snoozes,
		Sent:     j.head.Sent,
		Started:  j.started,
		Finished: now,
		Reply:    reply,
		Progress: j.progress,
	}
	if j.callback != nil {
		o.Arguments = codec.Embeddable(j.msg.Payload)
	}
	if j.started.IsZero() {
		o.Attempts--
	}
	return o
}

// callbackOf returns the command that tells the job's callback of an outcome, or nil.
func (j *job) callbackOf(o *wire.Outcome, now time.Time) []driver.Envelope {
	if j.callback == nil || o.Arguments == nil || j.erased {
		return nil
	}
	msg := message.NewMessage(j.callbackID, wire.Marshal(o))
	msg.Metadata = wire.Inherited(j.msg.Metadata)
	msg.Metadata[wire.Parent] = j.msg.UUID
	if j.head.Version == wire.Encrypted || o.Encrypted != "" {
		wire.SetCount(msg.Metadata, wire.FormatVersion, wire.Encrypted)
	}
	wire.Stamp(msg.Metadata, j.callback.Name, now)
	return []driver.Envelope{{
		Topic:   wire.CallbackTopic(wire.Topic(j.service, j.callback.Queue)),
		Message: msg,
		// It has the arguments, so an erasure must reach it.
		Own: j.stored && (wire.IsIndexed(msg.Metadata) || j.keep() > 0),
	}}
}

// doneMark says that a tx command is done.
// It keeps the outcome for a delivery that has to answer in this one's place.
func (j *job) doneMark(version int64, o *wire.Outcome) driver.Record {
	r := driver.DoneMark(j.service, j.msg.UUID, version)
	if o != nil {
		brief := *o
		brief.Arguments = nil
		r.Value = wire.Marshal(&brief)
	}
	return r
}

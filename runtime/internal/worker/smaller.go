package worker

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// shortText is what a dead letter that must shrink keeps of an error, and at last of its payload.
const shortText = 512

// smaller returns the next fate to try where the backend will never take the first message of
// one, or false if there is none. Each step gives up as little as it can, and says why. It is pure.
// An outage looks like a refusal, so arguments are given up only if the backend has said tooLarge.
//
//	a message that has failed tries ─▶ without those
//	a retry, or any other successor ─▶ the command's dead letter
//	a callback                      ─▶ the callback's dead letter
//	a dead letter                   ─▶ with a short error and no stack
//	                                ─▶ for a callback, with no result
//	                                ─▶ with only the start of its payload
func smaller(f *facts, refused fate, why string, tooLarge bool) (next fate, ok bool) {
	if len(refused.write.Put) == 0 {
		return next, false
	}
	why = wire.Cut(redact.Text(why), shortText)
	e := refused.write.Put[0]
	md := e.Message.Metadata
	death, isCallback := wire.ReadDeath(md), e.Message.UUID != f.msg.UUID || f.route != nil && f.route.IsCallback()
	note := func(what string) {
		death.Error = fmt.Sprintf("%s (%s, since the backend refused the whole dead letter: %s)",
			wire.Cut(death.Error, shortText), what, why)
	}
	msg := e.Message.Copy()
	switch {
	case tooLarge && md[wire.Failures] != "":
		delete(msg.Metadata, wire.Failures)
		next = refused
		next.write.Put = slices.Clone(refused.write.Put)
		next.write.Put[0].Message = msg
		next.log = command.LogLine{}
		return next, true
	case !wire.IsDead(e.Topic) && e.Message.UUID == f.msg.UUID:
		if f.prior != nil {
			return f.repeat(), true
		}
		if why = "the backend refused to take it back: " + why; f.result.text != "" {
			why += "; its last error was: " + f.result.text
		}
		// The letter goes first.
		// If the answer to that is lost and the retry is then taken after all, no callback has told of a death.
		next = f.deadLetter(wire.Refused, why)
		slices.Reverse(next.write.Put)
		return next, true
	case !wire.IsDead(e.Topic):
		death = wire.Death{Reason: wire.Refused, At: f.now, Error: "the backend refused the callback: " + why}
	case death.Stack != "" || len(death.Error) > 3*shortText:
		note("cut short")
		death.Stack = ""
		delete(msg.Metadata, wire.DeadStack)
	case isCallback && dropResult(&msg.Payload, why):
		note("it has lost the result")
	case tooLarge && len(msg.Payload) > 2*shortText:
		// What is left is not JSON, so a replay cannot run it with other arguments.
		note(fmt.Sprintf("it has only the first %d of its payload's %d bytes", shortText, len(msg.Payload)))
		msg.Payload = msg.Payload[:shortText]
		wire.SetCount(msg.Metadata, wire.FormatVersion, wire.Plain)
	default:
		return next, false
	}
	next = refused
	next.write.Put = slices.Clone(refused.write.Put)
	next.write.Put[0] = driver.Envelope{
		Topic:   wire.DeadTopic(f.topic),
		Message: wire.DeadLetter(msg, death),
		Own:     e.Own,
		// A row keeps its payload.
		Successor: e.Successor && len(msg.Payload) == len(f.msg.Payload),
	}
	next.log = deadLine(death.Reason, "the backend refused a larger message: "+why)
	return next, true
}

// dropResult takes the result out of a callback's payload, which can then still be replayed, and
// reports whether there was one.
func dropResult(payload *message.Payload, why string) bool {
	var o wire.Outcome
	if json.Unmarshal(*payload, &o) != nil || len(o.Result)+len(o.Encrypted) <= shortText {
		return false
	}
	o.Reply = withoutResult(o.Command, o.Reply, why)
	*payload = wire.Marshal(&o)
	return true
}

func withoutResult(command string, reply wire.Reply, why string) wire.Reply {
	if reply.Error == nil {
		return wire.Unreturnable(command, why)
	}
	return wire.Reply{Error: &wire.Failure{Text: wire.Cut(reply.Error.Text, wire.MaxError), Known: reply.Error.Known}}
}

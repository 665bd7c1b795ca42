package worker

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// fact changes the facts of a plain command with three attempts, which has just arrived.
type fact func(*facts)

func meta(key, value string) fact {
	return func(f *facts) {
		f.msg.Metadata[key] = value
		var err error
		if f.head, err = wire.Read(f.msg.Metadata); err != nil {
			f.badMetadata = err.Error()
		}
	}
}

func after(k kind) fact {
	return func(f *facts) {
		f.result = result{kind: k, text: "oops", reply: wire.Reply{Error: &wire.Failure{Text: "oops"}}}
		if f.result.ran() {
			f.started = noon
		}
	}
}

func waitsFor(left time.Duration) fact {
	return func(f *facts) {
		meta(wire.ReplyTo, "q.reply.1")(f)
		meta(wire.Deadline, noon.Add(left).Format(time.RFC3339))(f)
		f.untilDeadline = left
	}
}

func asksFor(wait time.Duration) fact {
	return func(f *facts) { f.result.wait, f.result.waitSet = wait, true }
}

func ended(state string, done bool) fact {
	return func(f *facts) { f.prior = &prior{outcome: &wire.Outcome{ID: "id", State: state}, done: done} }
}

func isTx(f *facts)        { f.route.Tx = true }
func isTracked(f *facts)   { meta(wire.Tracked, "true")(f); f.tracked = true }
func hasCallback(f *facts) { f.callback, f.callbackID = &command.Route{Spec: f.route.Callback()}, "cb" }
func lookedUp(f *facts)    { f.lookedUp = true }
func unknown(f *facts)     { f.route = nil }
func redelivered(f *facts) { f.redelivered = true }
func needsRow(f *facts)    { f.needsRow = true }
func hasRow(f *facts)      { f.row = &driver.Row{Once: true} }
func drained(f *facts)     { f.drained = true }
func cancelled(f *facts)   { f.cancelled = true }
func permanent(f *facts)   { f.result.permanent = true }

func factsOf(given []fact) *facts {
	f := &facts{now: noon, holdTimeout: time.Hour}
	f.job = job{
		service:   "q",
		topic:     "q",
		msg:       message.NewMessage("id", []byte(`{}`)),
		arguments: []byte(`{}`),
		route:     &command.Route{Spec: command.Spec{Name: "do", Attempts: 3}},
	}
	for _, change := range append([]fact{meta(wire.Command, "do")}, given...) {
		change(f)
	}
	return f
}

// String gives a fate as: the action, what it writes, its reply, the state, and the level and text of its log.
func (f fate) String() string {
	parts := []string{
		[...]string{
			"ack", "release", "run", "read arguments", "read journal", "read progress", "park", "take in", "check keys",
			"look up",
		}[f.action],
	}
	for _, e := range f.write.Put {
		md, put := e.Message.Metadata, "put "+e.Topic
		for _, key := range []string{
			wire.Command, wire.Attempt, wire.Snoozes, wire.Redeliveries, wire.DeadReason, wire.DeadAttempts,
		} {
			if md[key] != "" && md[key] != "do" {
				put += " " + strings.TrimPrefix(key, "async-") + "=" + md[key]
			}
		}
		if e.Cancelled {
			put += " cancelled"
		}
		if due := wire.DueTime(md); due.After(noon) {
			put += " later"
		}
		parts = append(parts, put)
	}
	for _, r := range f.write.Set {
		parts = append(parts, "set "+strings.Split(r.Key, "/")[1])
	}
	if f.reply != nil {
		parts = append(parts, "reply")
	}
	if f.state != "" {
		parts = append(parts, map[bool]string{false: "now ", true: "was "}[f.repeated]+f.state)
	}
	if f.log.Text != "" {
		parts = append(parts, fmt.Sprint(f.log.Level, strings.TrimPrefix(f.log.Text, "async:")))
	}
	return strings.Join(parts, "; ")
}

func TestDecide(t *testing.T) {
	const (
		deadLetter = "; now dead; ERROR command is a dead letter"
		held       = "ack; put q attempt=1 later; WARN command held back for a newer worker"
		retried    = "; now retrying; WARN command failed and will be retried"
		withdrawn  = "; now cancelled; INFO command cancelled"
		malformedM = "ack; put q.dead dead-reason=malformed dead-attempts=0" + deadLetter
	)
	for _, tt := range []struct {
		name  string
		given []fact
		want  string
	}{
		{"new", nil, "run"},
		{"bad metadata", []fact{meta(wire.Sent, "soon")}, malformedM},
		{"too much metadata", []fact{meta("x", strings.Repeat("x", wire.MaxMetadata)), hasCallback}, malformedM},
		{"newer format", []fact{meta(wire.FormatVersion, "3"), meta(wire.Sent, "a newer form")}, held},
		{"unknown name", []fact{unknown}, held},
		{"unknown, and not JSON", []fact{unknown, func(f *facts) { f.arguments = []byte("{") }}, malformedM},
		{
			"unknown for too long",
			[]fact{unknown, meta(wire.HeldSince, "2030-01-01T11:00:00Z")},
			"ack; put q.dead dead-reason=unknown dead-attempts=0" + deadLetter,
		},
		{"of another store", []fact{func(f *facts) { f.foreignStore = true }}, held},
		{"early", []fact{meta(wire.Due, "2030-01-02T00:00:00Z")}, "ack; put q attempt=1 later"},
		{
			"another delivery runs it",
			[]fact{after(runsElsewhere), func(f *facts) { f.result.wait = time.Second }},
			"ack; put q attempt=1 later; DEBUG command delivered again while it runs",
		},
		{
			"its lease has run out",
			[]fact{after(crashed)},
			"ack; put q attempt=1 redeliveries=1 later; WARN command delivered again",
		},
		{
			"its tenth lease has run out",
			[]fact{after(crashed), meta(wire.Redeliveries, "9")},
			"ack; put q.dead redeliveries=9 dead-reason=crashed dead-attempts=0" + deadLetter,
		},
		{
			"its try has ended",
			[]fact{after(repeat), hasCallback},
			"ack; DEBUG command delivered again after its try, and skipped",
		},
		{"tx with no ID", []fact{isTx, func(f *facts) { f.unnamed = true }}, "ack; put q attempt=1"},

		{
			"after a crash",
			[]fact{redelivered},
			"ack; put q attempt=1 redeliveries=1 later; WARN command delivered again",
		},
		{
			"after ten",
			[]fact{redelivered, meta(wire.Redeliveries, "9")},
			"ack; put q.dead redeliveries=9 dead-reason=crashed dead-attempts=0" + deadLetter,
		},
		{"tx after ten", []fact{isTx, redelivered, meta(wire.Redeliveries, "9")}, "look up"},
		{"beside another suspect", []fact{after(behindSuspect)}, "ack; put q attempt=1 later"},

		{"expired", []fact{waitsFor(0)}, "ack; now dead; WARN call dropped"},
		{
			"expired while waiting",
			[]fact{waitsFor(0), after(late), hasCallback},
			"ack; put q.outcome.callbacks command=do#outcome; now dead; WARN call dropped",
		},
		{"expired tx", []fact{waitsFor(0), isTx}, "look up"},
		{"expired with a ticket", []fact{waitsFor(0), isTracked, hasRow}, "ack; now dead; WARN call dropped"},
		{
			"expired tx that never ran",
			[]fact{waitsFor(0), isTx, isTracked, lookedUp},
			"ack; now dead; WARN call dropped",
		},
		{
			"expired tx that committed",
			[]fact{waitsFor(0), isTx, hasCallback, ended(wire.Succeeded, true)},
			"ack; reply; was succeeded",
		},
		{"expired, and the store is down", []fact{waitsFor(0), isTx, func(f *facts) { f.lookUpError = "down" }},
			"release; ERROR command's state cannot be read, and it will be delivered again"},

		{"success", []fact{after(succeeded)}, "ack; now succeeded"},
		{"late success", []fact{after(succeeded), drained}, "ack; now succeeded"},
		{
			"success that others are told of",
			[]fact{waitsFor(time.Hour), isTracked, hasCallback, after(succeeded)},
			"ack; put q.outcome.callbacks command=do#outcome; reply; now succeeded",
		},
		{"listed error", []fact{after(rejected), drained}, "ack; now rejected; INFO command rejected"},
		{"listed error of a tx", []fact{isTx, after(rejected)}, "ack; set done; now rejected; INFO command rejected"},
		{
			"listed error of a tx that cannot come again",
			[]fact{isTx, hasRow, after(rejected)},
			"ack; now rejected; INFO command rejected",
		},
		{"payload that does not fit", []fact{after(unreadable)}, held},
		{"payload that is not JSON", []fact{hasCallback, isTx, after(malformed)}, malformedM},

		{"failure", []fact{meta(wire.Redeliveries, "4"), after(failed)}, "ack; put q attempt=2 later" + retried},
		{
			"failure with a ticket",
			[]fact{isTracked, after(failed), asksFor(-time.Second)},
			"ack; put q attempt=2" + retried,
		},
		{"last failure", []fact{meta(wire.Attempt, "3"), hasCallback, after(failed)},
			"ack; put q.outcome.callbacks command=do#outcome; " +
				"put q.dead attempt=3 dead-reason=exhausted dead-attempts=3" + deadLetter},
		{
			"permanent failure",
			[]fact{after(failed), permanent},
			"ack; put q.dead dead-reason=permanent dead-attempts=1" + deadLetter,
		},
		{
			"failure of a call",
			[]fact{waitsFor(time.Hour), after(failed), permanent},
			"ack; reply; now dead; ERROR call failed",
		},
		{
			"call with time for a retry",
			[]fact{waitsFor(time.Hour), after(failed), asksFor(time.Minute)},
			"ack; put q attempt=2 later" + retried,
		},
		{
			"call with none",
			[]fact{waitsFor(time.Hour), after(failed), asksFor(time.Hour)},
			"ack; reply; now dead; ERROR call failed",
		},
		{"failure at shutdown", []fact{after(failed), drained}, "release; WARN command interrupted by shutdown"},
		{
			"failure with no lease",
			[]fact{after(failed), func(f *facts) { f.leaseLost = true }},
			"release; WARN command interrupted, since its lease was lost",
		},

		{
			"commit",
			[]fact{isTx, isTracked, hasCallback, waitsFor(time.Hour), after(committed)},
			"ack; reply; now succeeded",
		},
		{"call whose commit is in doubt", []fact{isTx, waitsFor(time.Minute), after(inDoubt)}, "look up"},
		{
			"last commit in doubt",
			[]fact{isTx, after(inDoubt), func(f *facts) { f.head.Attempt = f.maxAttempts() }},
			"look up",
		},
		{"commit that failed", []fact{isTx, after(inDoubt)}, "ack; put q attempt=2 later" + retried},
		{"done before", []fact{isTx, after(alreadyDone)}, "look up"},
		{
			"done before its replay",
			[]fact{isTx, isTracked, after(alreadyDone), ended(wire.Rejected, true)},
			"ack; was rejected",
		},
		{
			"behind another copy",
			[]fact{isTracked, waitsFor(time.Hour), needsRow, func(f *facts) { f.prior = new(prior) }},
			"ack",
		},
		{
			"locked",
			[]fact{isTx, after(locked)},
			"ack; put q attempt=1 later; WARN command steps aside for another delivery of itself",
		},
		{
			"store down",
			[]fact{isTx, after(storeDown)},
			"release; ERROR command could not be settled, and will be delivered again",
		},

		{"snooze", []fact{meta(wire.Attempt, "3"), isTracked, after(snoozed), asksFor(time.Hour)},
			"ack; put q attempt=4 snoozes=1 later; now retrying; DEBUG command snoozed"},
		{
			"failure after snoozes",
			[]fact{meta(wire.Attempt, "7"), meta(wire.Snoozes, "5"), after(failed)},
			"ack; put q attempt=8 snoozes=5 later" + retried,
		},
		{
			"snooze past a deadline",
			[]fact{waitsFor(time.Hour), after(snoozed), asksFor(time.Hour)},
			"ack; reply; now dead; ERROR call failed",
		},

		{
			"cancelled",
			[]fact{cancelled, hasCallback, meta(wire.Due, "2030-01-02T00:00:00Z")},
			"ack; put q.outcome.callbacks command=do#outcome" + withdrawn,
		},
		{"cancelled call", []fact{cancelled, waitsFor(time.Hour)}, "ack; reply" + withdrawn},
		{"cancelled tx", []fact{cancelled, isTx}, "look up"},
		{"cancelled tx that committed", []fact{cancelled, isTx, ended(wire.Succeeded, true)}, "ack; was succeeded"},
		{"cancelled ticket", []fact{cancelled, isTracked, lookedUp}, "ack" + withdrawn},
		{"cancelled and unknown", []fact{cancelled, unknown}, "ack; put q attempt=1 cancelled later"},
		{
			"cancelled and unknown for too long",
			[]fact{cancelled, unknown, meta(wire.HeldSince, "2030-01-01T11:00:00Z")},
			"ack" + withdrawn,
		},
		{"cancelled, and fails", []fact{cancelled, after(failed), permanent}, "ack" + withdrawn},
		{"cancelled, and snoozes", []fact{cancelled, after(snoozed)}, "ack" + withdrawn},
		{"cancelled, and succeeds", []fact{cancelled, after(succeeded)}, "ack; now succeeded"},
		{"cancelled, and is rejected", []fact{cancelled, after(rejected)}, "ack; now rejected; INFO command rejected"},
		{"cancelled, with its commit in doubt", []fact{cancelled, isTx, after(inDoubt)}, "look up"},

		{"without a row", []fact{needsRow}, "take in"},
		{
			"given a row",
			[]fact{needsRow, func(f *facts) {
				f.intake = &driver.Envelope{Topic: "q", Message: wire.Successor(f.msg)}
			}},
			"ack; put q attempt=1",
		},
		{"without its keys", []fact{hasRow, func(f *facts) { f.misfit = true }}, "check keys"},
		{"with a nil on the way to its key", []fact{needsRow, after(malformed)}, malformedM},
		{
			"replaced",
			[]fact{cancelled, hasRow, func(f *facts) { f.row.Replaced = true }},
			"ack; now cancelled; DEBUG command superseded",
		},
		{"deserted", []fact{hasRow, func(f *facts) { f.row.Nested = true }}, "ack; now dead; WARN call dropped"},

		{"paused", []fact{after(interrupted)}, "release"},
		{"overlapping tick", []fact{after(overlapping)}, "ack; WARN tick skipped"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := factsOf(tt.given)
			before, metadata := *f, maps.Clone(f.msg.Metadata)
			got, again := decide(f), decide(f)
			if got.String() != tt.want {
				t.Errorf("got  %s\nwant %s", got, tt.want)
			}
			if !reflect.DeepEqual(*f, before) || !maps.Equal(f.msg.Metadata, metadata) {
				t.Error("it changed its facts")
			}
			for i, e := range got.write.Put {
				if !e.Message.Equals(again.write.Put[i].Message) {
					t.Errorf("the same facts gave %v and %v", e.Message.Metadata, again.write.Put[i].Message.Metadata)
				}
			}
		})
	}
}

func TestTheMarksBackoffRepeatsItsLastWait(t *testing.T) {
	marked := func(f *facts) { f.route.Attempts, f.route.Backoff = 9, []time.Duration{time.Second, time.Minute} }
	for want, given := range map[time.Duration][]fact{
		time.Second: {meta(wire.Attempt, "4"), meta(wire.Snoozes, "3"), after(failed)},
		time.Minute: {meta(wire.Attempt, "8"), after(failed)},
		time.Hour:   {after(failed), asksFor(time.Hour)},
	} {
		if got := decide(factsOf(append(given, marked))).due.Sub(noon); got != want {
			t.Errorf("it waits %v, want %v", got, want)
		}
	}
}

func TestSmallerEndsAndNeverGrows(t *testing.T) {
	large := func(f *facts) {
		f.msg.Payload = fmt.Appendf(nil, `{"text":%q}`, strings.Repeat("x", 9000))
		f.result.stack, f.result.reply.Result = strings.Repeat("s", 9000), []byte(f.msg.Payload[8:9010])
	}
	for name, tt := range map[string]struct {
		given []fact
		steps int
	}{
		"retry":       {[]fact{after(failed), large}, 5},
		"dead letter": {[]fact{after(failed), permanent, large}, 3},
		"callback":    {[]fact{hasCallback, after(succeeded), large}, 3},
		"small":       {[]fact{after(failed), permanent}, 1},
	} {
		f := factsOf(tt.given)
		form, steps := decide(f), 0
		for next, ok := smaller(f, form, "too large", true); ok &&
			steps < 10; next, ok = smaller(f, form, "too large", true) {
			was, is := form.write.Put[0], next.write.Put[0]
			size := func(msg *message.Message) int { return len(msg.Payload) + wire.Size(msg.Metadata) }
			expected := is.Topic == "q.dead" && strings.Contains(is.Message.Metadata[wire.DeadError], "too large")
			if was.Message.Metadata[wire.Failures] != "" {
				expected = is.Topic == was.Topic && is.Message.Metadata[wire.Failures] == ""
			}
			if !expected || is.Message.UUID != was.Message.UUID ||
				was.Topic == is.Topic && size(is.Message) >= size(was.Message) {
				t.Errorf("%s: step %d gave %s, of %d bytes after %d",
					name, steps, next, size(is.Message), size(was.Message))
			}
			form, steps = next, steps+1
		}
		if steps != tt.steps {
			t.Errorf("%s: %d steps, want %d", name, steps, tt.steps)
		}
	}
}

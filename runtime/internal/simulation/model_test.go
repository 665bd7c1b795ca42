package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has the rules. A feature adds its own here, or as flow_test.go and many_test.go do.
//
//  1. A command that was accepted ends, and its callback is told. One that was refused never runs.
//  2. It ends once. Only a broker, for a command with no record, may add an end for each duplicate.
//  3. It ends in a state that one of its tries gave, and its caller and its ticket say the same.
//  4. No try has a number over the mark's, and none is repeated but for a crash or a broker's duplicate.
//  5. A tx method's writes happen once if it succeeded, and otherwise never.
//  6. A process runs no more methods at once than it has workers.
//  7. It ends as cancelled only if someone asked, or a twin has superseded it.
//  Once a cancellation has succeeded, no later delivery starts it.
//  8. A snooze spends no attempt.
//
// They hold over a Watermill pair too, where the first is the rule of leases: no message is dropped as a
// repeat before its try has ended.

// note is the command that a tx method sends.
const note = "text"

// behaviour is what one try does.
type behaviour int

const (
	succeeds behaviour = iota
	fails
	panics
	givesUp
	rejects
	snoozes
	behaviours
)

func (b behaviour) String() string {
	return [...]string{"succeeds", "fails", "panics", "gives up", "rejects", "snoozes"}[b]
}

type traits struct {
	attempts           int
	waits, tracked, tx bool
	flowTraits
}

// command is what is known of one call.
type command struct {
	traits
	flowFacts
	n  int
	id string
	// script has the behaviour of each attempt.
	script  []behaviour
	callErr error
	ticket  *async.Ticket[struct{}]
	// cancelledAt is when a cancellation first returned success.
	cancelAsked        bool
	cancelledAt        time.Time
	snoozes, callbacks int

	// runs counts the starts of each attempt, and possible has the states that the tries so far could end it in.
	runs     map[int]int
	possible map[string]bool
	// duplicates counts the crashes that it was in, and the copies that lost answers made.
	// refusals counts its writes that failed.
	duplicates, refusals int
	// ends has the state in each callback that was stored, by the callback's ID.
	// told says that one of them has run, or is a dead letter.
	ends map[string]string
	told bool
	// lastEnd is the newest of those, and follows the batch that it comes after, or nil.
	lastEnd     string
	follows     *batch
	deadLetters int
	// notes has the ID of each note that was stored.
	notes map[string]bool
}

type model struct {
	commands  []*command
	processes []*process
	// calling counts the calls that have not returned.
	calling int
	running map[*process]int
	// live has the tries that run, and rated the starts of each key that has a rate.
	live      []liveTry
	rated     map[string][]time.Time
	batches   []*batch
	schedules [schedules]schedule
	broken    []string
}

func (m *model) violate(format string, args ...any) {
	m.broken = append(m.broken, fmt.Sprintf(format, args...))
}

func (m *model) add() *command {
	c := &command{
		n:        len(m.commands),
		runs:     map[int]int{},
		possible: map[string]bool{},
		ends:     map[string]string{},
		notes:    map[string]bool{},
	}
	m.commands = append(m.commands, c)
	return c
}

var number = regexp.MustCompile(`"n":(\d+)`)

func numberOf(msg *message.Message) int {
	n, _ := strconv.Atoi(string(number.FindSubmatch(msg.Payload)[1]))
	return n
}

func describe(msg *message.Message) string {
	md := msg.Metadata
	if isWake(msg) {
		return "wake " + md[wire.Row] + md[wire.Batch] + md[wire.Scheduled]
	}
	return fmt.Sprintf("%s#%d(%.8s,%s,%s)",
		md[wire.Command], numberOf(msg), msg.UUID, md[wire.Attempt], md[wire.Redeliveries])
}

func isWake(msg *message.Message) bool { return msg.Metadata[wire.Command] == "" }

// own returns the command that msg is, or nil for its callback, its note, a tick, or a wake or reminder.
func (m *model) own(msg *message.Message) *command {
	name := msg.Metadata[wire.Command]
	if name == note || isWake(msg) || isTick(msg) || strings.HasSuffix(name, wire.OutcomeSuffix) {
		return nil
	}
	return m.commands[numberOf(msg)]
}

func (m *model) interrupted(msg *message.Message) {
	if c := m.own(msg); c != nil {
		c.duplicates++
	}
}

// writeFailed is told of each message whose write failed.
// copied says that it was stored, and nothing can tell a second write of that.
func (m *model) writeFailed(msg *message.Message, copied bool) {
	if c := m.own(msg); c != nil {
		c.refusals++
		if copied {
			c.duplicates++
		}
	}
}

func (m *model) stored(topic string, msg *message.Message) {
	if isWake(msg) || isTick(msg) {
		return
	}
	c := m.commands[numberOf(msg)]
	switch own := m.own(msg) != nil; {
	case own:
		if c.id = msg.UUID; wire.IsDead(topic) {
			c.deadLetters++
		}
		if c.follows != nil {
			m.storedToFollow(c.follows, msg)
		}
		if c.storedAt.IsZero() {
			c.storedAt = time.Now()
		}
		if replays := wire.Count(msg.Metadata, wire.Replays); replays > c.replays {
			// It begins again, and may end again.
			c.replays, c.duplicates, c.cancelledAt, c.runs = replays, c.duplicates+1, time.Time{}, map[int]int{}
		}
	case msg.Metadata[wire.Command] == note:
		c.notes[msg.UUID] = true
	default:
		var o wire.Outcome
		if err := json.Unmarshal(msg.Payload, &o); err != nil {
			m.violate("#%d: its callback cannot be read: %v", c.n, err)
		}
		if _, known := c.ends[msg.UUID]; !known {
			c.lastEnd = o.State
		}
		c.ends[msg.UUID], c.told = o.State, c.told || wire.IsDead(topic)
	}
}

func (m *model) started(c *command, p *process, info async.Info) {
	if m.running == nil {
		m.running = map[*process]int{}
	}
	m.running[p]++
	if m.running[p] > workers {
		m.violate("%s runs %d methods at once", p.name, m.running[p])
	}
	c.runs[info.Attempt]++
	if info.Attempt > c.attempts {
		m.violate("#%d: try %d of %d", c.n, info.Attempt, c.attempts)
	}
}

func (m *model) returned(ctx context.Context, c *command, p *process, info async.Info, did behaviour) {
	m.running[p]--
	m.live = slices.DeleteFunc(m.live, func(t liveTry) bool { return t.ctx == ctx })
	last := info.Attempt == c.attempts
	switch did {
	case succeeds:
		// Its commit may fail.
		c.possible[wire.Succeeded], c.possible[wire.Dead] = true, c.possible[wire.Dead] || c.tx && last
	case rejects:
		c.possible[wire.Rejected] = true
	case snoozes:
	default:
		c.possible[wire.Dead] = c.possible[wire.Dead] || last || did == givesUp
	}
}

// check holds each command against the rules, once nothing is left to do.
func (w *world) check(bus *async.Bus) {
	for _, c := range w.model.commands {
		ticket := ""
		if c.tracked && c.id != "" {
			ticket = w.ticketState(bus, c)
		}
		w.mu.Lock()
		for _, broken := range c.check(w.wiring, ticket) {
			w.model.violate("#%d %s: %+v, %v, tries %v, ends %v, %d duplicates",
				c.n, broken, c.traits, c.callErr, c.runs, c.ends, c.duplicates)
		}
		w.mu.Unlock()
	}
	w.checkBatches(bus)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkFlow()
}

func (w *world) ticketState(bus *async.Bus, c *command) string {
	track := async.Track[testjobs.JobsThriceCommand]
	if c.tx {
		track = async.Track[testjobs.AtomicDoCommand]
	} else if c.sequence != "" {
		track = async.Track[testjobs.FlowOrderedCommand]
	}
	ticket, err := track(w.t.Context(), bus, c.id)
	if err != nil {
		return err.Error()
	}
	status, err := ticket.Status(w.t.Context())
	if err != nil {
		return err.Error()
	}
	return string(status.State)
}

func (c *command) check(wiring wiring, ticket string) (broken []string) {
	require := func(holds bool, otherwise string) {
		if !holds {
			broken = append(broken, otherwise)
		}
	}
	_, failedRemotely := errors.AsType[*async.RemoteError](c.callErr)
	answered := c.waits && (c.callErr == nil || failedRemotely || errors.Is(c.callErr, async.ErrCancelled) ||
		errors.Is(c.callErr, testjobs.ErrDeclined))
	if accepted := c.callErr == nil || answered; !accepted {
		require(c.id == "" || errors.Is(c.callErr, async.ErrMayRun), "was queued, though its call said that it was not")
		if c.id == "" {
			return broken
		}
	}
	if c.deletedByHand {
		return broken
	}
	require(len(c.ends) > 0 && c.told, "never ended")

	states := map[string]int{}
	for _, state := range c.ends {
		states[state]++
		// Besides by its tries, it can die of its caller's deadline, of crashes, or of a
		// backend that will not take it back.
		require(c.possible[state] || state == wire.CancelledState && (c.cancelAsked || c.twins != "") ||
			state == wire.Dead && (c.waits || c.duplicates >= 10 || c.refusals > 0),
			"ended as "+state+", which no try gave")
	}
	switch {
	case wiring == store:
		require(len(c.ends) <= 1+c.replays && c.deadLetters <= 1+c.replays, "ended more than once")
	case c.tracked || c.tx:
		// Of two copies that run at once, one may come to a result after the other has died.
		require(states[wire.Succeeded]+states[wire.Rejected] <= 1 && (c.duplicates > 0 || len(c.ends) <= 1) &&
			states[wire.Dead] <= 1+c.duplicates, "ended more than once")
	default:
		require(len(c.ends) <= 1+c.duplicates, "ended more often than it was duplicated")
	}
	// A broker takes the callback and the dead letter one by one.
	// After a crash between them, the command goes on to another end.
	wentOn := wiring != store && c.duplicates > 0 && len(c.ends) > states[wire.Dead]
	require(c.waits || states[wire.Dead] == 0 || c.deadLetters > 0 || wentOn, "is dead, and left no dead letter")
	require(!c.tracked || states[ticket] > 0, "has a ticket that says "+ticket)
	require(!answered || c.callErr != nil || c.possible[wire.Succeeded], "gave its caller a success that no try had")
	require(!errors.Is(c.callErr, async.ErrCancelled) || states[wire.CancelledState] > 0,
		"told its caller of a cancellation that did not end it")

	for attempt, runs := range c.runs {
		require(runs <= 1+c.duplicates+c.snoozes, fmt.Sprintf("ran try %d more often than it was duplicated", attempt))
	}
	if c.tx {
		require(len(c.notes) == min(1, states[wire.Succeeded]), "did not write exactly once for its success")
	}
	return broken
}

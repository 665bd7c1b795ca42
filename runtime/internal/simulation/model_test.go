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
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has the rules. A feature adds its own here, or as flow_test.go and many_test.go do.
//
//  1. A command that was accepted ends, and its callback is told. One that was refused never runs.
//  2. It ends once. Only a broker, for a command with no record, may add an end for each copy.
//  3. It ends in a state that one of its tries gave, and its caller and its ticket say the same.
//  4. No try has a number over the mark's, and none is repeated but for a crash or a broker's copy.
//  5. A tx method's writes happen once if it succeeded, and otherwise never.
//  6. A process runs no more methods at once than it has workers.
//  7. It ends as cancelled only if someone asked, or a duplicate has replaced it.
//     Once a cancellation has succeeded, no later delivery starts it.
//  8. A snooze spends no attempt.
//
// They hold over a Watermill pair too, where the first is the rule of leases: no message is dropped as a
// repeat before its try has ended.
//
// The rules of erasure, the history and encryption follow those of the other files.
// A command that is erased needs no end, callback or ticket. Its sequence and its batch keep their rules, and go on.
//
//  21. Once Erase has returned, the store has no argument, result, error or index of a command that was accepted
//     before Erase began. Only the mark of a tx command may have its outcome, until a worker has ended its row.
//  22. No later delivery starts such a command, or tells its callback.
//  23. The history has one entry for each command that has ended and is remembered, with its state and its
//     failed tries. Its pages and its count agree.
//  24. With a cipher, no plain argument or result is stored. While the cipher fails, all other rules hold.

// note is the command that a tx method sends.
const note = "text"

type traits struct {
	attempts           int
	waits, tracked, tx bool
	flowTraits
}

// command is what is known of one call.
type command struct {
	traits
	flowFacts
	erasureFacts
	n  int
	id string
	// script has the behaviour of each attempt.
	script  []behaviour
	callErr error
	ticket  *async.Ticket[struct{}]
	// cancelledAt is when a cancellation first returned success.
	cancelAsked bool
	cancelledAt time.Time
	snoozes     int
	// callbackNames has what the simulation calls each of its callbacks, by the tracking number that the bus has drawn.
	callbackNames map[string]string

	// runs counts the starts of each attempt, and possible has the states that the tries so far could end it in.
	runs     map[int]int
	possible map[string]bool
	// copies counts the crashes that it was in, and the copies that lost answers made.
	// refusals counts its writes that failed.
	copies, refusals int
	// unencrypted counts the tries of a tx method that may have rolled back, since the cipher was down.
	unencrypted int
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

func (c *command) callReturned(err error) {
	c.callErr = err
	if err == nil {
		c.returned = time.Now()
	}
}

type model struct {
	flowModel
	workflowModel
	commands []*command
	// calling counts the calls that have not returned.
	calling   int
	batches   []*batch
	bulk      []*bulkCall
	schedules [schedules]schedule
	broken    []string
	// erasures counts the customers that were picked. dumpIsDue says that the next step is to search the store.
	erasures  int
	dumpIsDue bool
}

func newModel() model {
	return model{flowModel: newFlowModel(), workflowModel: newWorkflowModel()}
}

func (m *model) violate(format string, args ...any) {
	m.broken = append(m.broken, fmt.Sprintf(format, args...))
}

func (m *model) add() *command {
	c := &command{
		n:             len(m.commands),
		runs:          map[int]int{},
		possible:      map[string]bool{},
		ends:          map[string]string{},
		notes:         map[string]bool{},
		callbackNames: map[string]string{},
	}
	m.commands = append(m.commands, c)
	return c
}

var number = regexp.MustCompile(`"n":(\d+)`)

// numberOf returns -1 for a message that has been erased.
func numberOf(msg *message.Message) int {
	payload := []byte(msg.Payload)
	if wire.IsEncrypted(msg.Metadata) {
		payload = revealed(payload)
	}
	found := number.FindSubmatch(payload)
	if found == nil {
		return -1
	}
	n, _ := strconv.Atoi(string(found[1]))
	return n
}

// subjectOf returns the command that msg is, or is the callback or the note of.
// It is nil for a tick, a reminder, a call that is gathered, and all that belongs to a workflow.
func (m *model) subjectOf(msg *message.Message) *command {
	if isReminder(msg) || isTick(msg) || isOfWorkflow(msg) || isBulk(msg) {
		return nil
	}
	if n := numberOf(msg); n >= 0 {
		return m.commands[n]
	}
	return m.withID(msg.UUID)
}

// withID returns the command that has an ID, or whose callback has.
func (m *model) withID(id string) *command {
	return m.commands[slices.IndexFunc(m.commands, func(c *command) bool { return c.id == id || c.ends[id] != "" })]
}

func describe(msg *message.Message) string {
	md := msg.Metadata
	if isReminder(msg) {
		return "reminder " + short(msg.UUID) + " " + md[wire.Scheduled]
	}
	return fmt.Sprintf("%s#%d(%s,%s,%s)",
		md[wire.Command], numberOf(msg), short(msg.UUID), md[wire.Attempt], md[wire.Redeliveries])
}

// short returns the end of a tracking number, since the start is only the time.
func short(id string) string { return id[max(0, len(id)-8):] }

func isReminder(msg *message.Message) bool { return msg.Metadata[wire.Command] == "" }

func isCallback(msg *message.Message) bool {
	return strings.HasSuffix(msg.Metadata[wire.Command], wire.OutcomeSuffix)
}

// own returns the command that msg is, or nil for its callback, its note, a tick or a reminder.
func (m *model) own(msg *message.Message) *command {
	if msg.Metadata[wire.Command] == note || isCallback(msg) {
		return nil
	}
	return m.subjectOf(msg)
}

func (m *model) interrupted(msg *message.Message) {
	c := m.own(msg)
	if c != nil {
		c.copies++
	}
}

// writeFailed is told of each write that failed.
// copied says that it was stored, and nothing can tell a second write of that.
func (m *model) writeFailed(write driver.Write, copied bool) {
	for _, e := range envelopesOf(write) {
		c := m.own(e.Message)
		if c != nil {
			c.refusals++
			if copied {
				c.copies++
			}
		}
	}
}

// replayedAgain counts the replay of a second dead letter of one command. Beside a broker, each copy may leave one.
func (m *model) replayedAgain(write driver.Write) {
	if write.Settle.Lease.Row.State != driver.Dead || len(write.Put) == 0 {
		return
	}
	c := m.own(write.Put[0].Message)
	if c != nil && c.replays > 0 {
		c.copies++
	}
}

func (m *model) stored(topic string, msg *message.Message) {
	if isOfWorkflow(msg) {
		m.storedForWorkflow(topic, msg)
	}
	if isBulk(msg) {
		m.storedBulk(topic, msg)
	}
	c := m.subjectOf(msg)
	if c == nil {
		return
	}
	m.dumpIsDue = m.dumpIsDue || !c.erasedAt.IsZero()
	switch own := m.own(msg) != nil; {
	case own:
		c.id = msg.UUID
		if wire.IsDead(topic) {
			c.deadLetters++
		}
		if c.follows != nil {
			m.storedToFollow(c.follows, msg)
		}
		if c.storedAt.IsZero() {
			c.storedAt = time.Now()
		}
		replays := wire.Count(msg.Metadata, wire.Replays)
		if replays > c.replays {
			// It begins again, and may end again.
			c.replays = replays
			c.copies++
			c.cancelledAt = time.Time{}
			clear(c.runs)
		}
	case msg.Metadata[wire.Command] == note:
		c.notes[msg.UUID] = true
	default:
		var o wire.Outcome
		if err := json.Unmarshal(msg.Payload, &o); err != nil {
			m.violate("#%d: its callback cannot be read: %v", c.n, err)
		}
		_, known := c.ends[msg.UUID]
		if !known {
			c.lastEnd = o.State
		}
		c.ends[msg.UUID] = o.State
		c.told = c.told || wire.IsDead(topic)
	}
}

func (m *model) started(c *command, info async.Info) {
	c.runs[info.Attempt]++
	if info.Attempt > c.attempts {
		m.violate("#%d: try %d of %d", c.n, info.Attempt, c.attempts)
	}
}

func (m *model) returned(ctx context.Context, c *command, info async.Info, did behaviour) {
	m.live = slices.DeleteFunc(m.live, func(t liveTry) bool { return t.ctx == ctx })
	last := info.Attempt == c.attempts
	switch did {
	case succeeds:
		// Its commit may fail.
		c.possible[wire.Succeeded] = true
		c.possible[wire.Dead] = c.possible[wire.Dead] || c.tx && last
	case rejects:
		c.possible[wire.Rejected] = true
	case snoozes:
	default:
		c.possible[wire.Dead] = c.possible[wire.Dead] || last || did == givesUp
	}
}

// checkEnds holds each command against the rules, once nothing is left to do.
func (w *world) checkEnds() {
	w.step()
	w.open = true
	defer func() { w.open = false }()
	w.cipher.downUntil.Store(0)
	w.checkDump()
	bus := w.live[0].bus
	for _, c := range w.model.commands {
		ticket := ""
		if c.tracked && c.id != "" {
			w.unlocked(func() { ticket = w.ticketState(bus, c) })
		}
		for _, broken := range c.check(w.wiring, ticket) {
			w.model.violate("#%d %s: %+v, %v, tries %v, ends %v, %d copies",
				c.n, broken, c.traits, c.callErr, c.runs, c.ends, c.copies)
		}
	}
	w.checkBatches(bus)
	w.checkHistory(bus)
	w.checkWorkflows(bus)
	w.model.checkBulk()
	w.model.checkDuplicates()
}

// checkDump searches all that the store has.
func (w *world) checkDump() {
	w.model.dumpIsDue = false
	if w.erases || w.encrypts {
		dump := w.memory.Dump()
		w.checkErased(dump)
		w.checkEncrypted(dump)
	}
}

func (w *world) ticketState(bus *async.Bus, c *command) string {
	track := async.Track[testjobs.JobsThriceCommand]
	switch {
	case c.customer != "" && c.tx:
		track = async.Track[personal[struct{}, testjobs.AtomicDoCommand]]
	case c.customer != "":
		track = async.Track[personal[struct{}, testjobs.JobsThriceCommand]]
	case c.tx:
		track = async.Track[testjobs.AtomicDoCommand]
	case c.sequence != "":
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
	// A caller that cannot decrypt its reply before its deadline is told that the command ran.
	isUnread := errors.Is(c.callErr, errCipherDown) && strings.Contains(c.callErr.Error(), "it ran")
	accepted := c.callErr == nil || answered || isUnread
	if !accepted {
		require(c.id == "" || errors.Is(c.callErr, async.ErrMayRun), "was queued, though its call said that it was not")
		if c.id == "" {
			return broken
		}
	}
	if c.deletedByHand {
		return broken
	}
	// What follows a batch may be erased before it has a row.
	isErased := c.lostRow || c.mayBeErased && c.id == ""
	require(isErased || len(c.ends) > 0 && c.told, "never ended")

	states := map[string]int{}
	for _, state := range c.ends {
		states[state]++
		// Besides by its tries, it can die of its caller's deadline, of crashes, or of a
		// backend that will not take it back.
		require(c.possible[state] || state == wire.CancelledState && (c.cancelAsked || c.unique != "") ||
			state == wire.Dead && (c.waits || c.copies >= 10 || c.refusals > 0),
			"ended as "+state+", which no try gave")
	}
	switch {
	case wiring == storeOnly:
		require(len(c.ends) <= 1+c.replays && c.deadLetters <= 1+c.replays, "ended more than once")
	case c.tracked || c.tx:
		// Of two copies that run at once, one may come to a result after the other has died.
		require(states[wire.Succeeded]+states[wire.Rejected] <= 1 && (c.copies > 0 || len(c.ends) <= 1) &&
			states[wire.Dead] <= 1+c.copies, "ended more than once")
	default:
		require(len(c.ends) <= 1+c.copies, "ended more often than it was copied")
	}
	// A broker takes the callback and the dead letter one by one.
	// After a crash between them, the command goes on to another end.
	wentOn := wiring != storeOnly && c.copies > 0 && len(c.ends) > states[wire.Dead]
	require(c.waits || states[wire.Dead] == 0 || c.deadLetters > 0 || wentOn, "is dead, and left no dead letter")
	require(!c.tracked || states[ticket] > 0 || c.mayBeErased, "has a ticket that says "+ticket)
	require(!answered || c.callErr != nil || c.possible[wire.Succeeded], "gave its caller a success that no try had")
	require(!errors.Is(c.callErr, async.ErrCancelled) || states[wire.CancelledState] > 0 || isErased,
		"told its caller of a cancellation that did not end it")

	for attempt, runs := range c.runs {
		require(runs <= 1+c.copies+c.snoozes+c.unencrypted,
			fmt.Sprintf("ran try %d more often than it was copied", attempt))
	}
	if c.tx {
		require(len(c.notes) == min(1, states[wire.Succeeded]) || isErased && len(c.notes) == 1,
			"did not write exactly once for its success")
	}
	return broken
}

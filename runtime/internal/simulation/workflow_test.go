package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The rules of workflows. Their commands and signals keep only these.
//
//  25. No send of a workflow is queued twice or lost, and no tx command that it calls takes effect twice.
//  26. It is never told two things about one step, but for a failure that a replay makes again.
//     No outage is a step's error.
//  27. A signal is taken once, or stays. No Await times out while a signal stays that was stored in time,
//     and none waits for long beside its signal.
//  28. A charge that has succeeded leads to the notice or to the refund, whenever a cancellation comes.
//  29. A worker that has lost its lease records nothing.
//  30. All that holds while an old and a new build take turns, and no call diverges.

// A workflow's commands differ in their number.
const (
	greeting = iota
	notice
	// refundWrite stands for the writes of the refund.
	refundWrite
)

// expired is longer than any signal waits.
const expired = 31 * 24 * time.Hour

// workflow is what is known of one. Two of them share the key of their signal.
type workflow struct {
	key, signalKey, id string
	timeout            time.Duration
	// script has the behaviour of each attempt of its charge.
	script  []behaviour
	callErr error

	// told has what each step has returned, and queued the IDs that each of its commands was stored under.
	told   map[string]string
	queued map[string]map[string]bool
	// ran has the commands whose methods have been called.
	ran                  map[string]bool
	charged, cancelAsked bool
	// end is the state in which it has last ended.
	end     string
	replays int
}

// signal is one that was stored.
type signal struct {
	id, key  string
	storedAt time.Time
	takenBy  *workflow
}

type workflowModel struct {
	workflows []*workflow
	// signals goes by the parcel. parcels counts those that were sent.
	signals map[string]*signal
	parcels int
	// lastLease goes by the number of the row.
	lastLease map[int64]*lease
}

func newWorkflowModel() workflowModel {
	return workflowModel{signals: map[string]*signal{}, lastLease: map[int64]*lease{}}
}

// isOfWorkflow reports a workflow, one of its commands, or a signal.
func isOfWorkflow(msg *message.Message) bool {
	return slices.Contains([]string{"plan", "charge", "refund", "notify", "tell", "packed"}, msg.Metadata[wire.Command])
}

var keyAndParcel = regexp.MustCompile(`"key":"(\w+)"(?:,"parcel":"(\w+)")?`)

func argumentsOf(msg *message.Message) (key, parcel string) {
	found := keyAndParcel.FindSubmatch(revealed(msg.Payload))
	return string(found[1]), string(found[2])
}

// workflowWith returns nil for the key of a signal.
func (m *workflowModel) workflowWith(key string) *workflow {
	at := slices.IndexFunc(m.workflows, func(f *workflow) bool { return f.key == key })
	if at < 0 {
		return nil
	}
	return m.workflows[at]
}

func (m *workflowModel) workflowOf(msg *message.Message) *workflow {
	if !isOfWorkflow(msg) {
		return nil
	}
	key, _ := argumentsOf(msg)
	return m.workflowWith(key)
}

// steerWorkflows starts one, signals or cancels one of the last, or freezes one.
func (w *world) steerWorkflows() {
	m, bus := &w.model, w.anyBus()
	recent := m.workflows[max(0, len(m.workflows)-3):]
	switch n := w.random.IntN(8); {
	case n < 2 || len(recent) == 0:
		w.startWorkflow(bus)
	case n < 4:
		w.signal(bus)
	case n < 5:
		w.cancelWorkflow(bus, pick(w, recent))
	case n < 6:
		w.freezeWorkflow()
	default:
		w.hurry(nil)
	}
}

// hurry makes many moves with no crash among them, since a workflow takes many to get anywhere.
// It leaves out a gate, which may be nil.
func (w *world) hurry(frozen *gate) {
	for range 40 {
		w.step()
		w.workAmong(slices.DeleteFunc(slices.Clone(w.gates), func(g *gate) bool { return g == frozen }))
	}
}

// freezeWorkflow takes the lease from one that is about to record a step, and gives others time to claim its row.
func (w *world) freezeWorkflow() {
	for _, l := range w.leases {
		at := slices.IndexFunc(w.gates, func(g *gate) bool {
			return l.given != nil && strings.Contains(g.label+" ", fmt.Sprintf("entries for row %d ", l.given.Row.Seq))
		})
		if at >= 0 {
			w.takeBack(l)
			w.hurry(w.gates[at])
			return
		}
	}
}

// signal prefers a workflow that has come to its Await. It may also be for the next, which has yet to start.
func (w *world) signal(bus *async.Bus) {
	m := &w.model
	key := fmt.Sprint("s", max(0, len(m.workflows)-w.random.IntN(3))/2)
	awaiting := slices.DeleteFunc(slices.Clone(m.workflows), func(f *workflow) bool {
		return !f.charged || f.told["await"] != ""
	})
	if len(awaiting) > 0 {
		key = pick(w, awaiting).signalKey
	} else if !w.oneIn(3) {
		return
	}
	m.parcels++
	cmd := testjobs.EventsPackedCommand{Key: key, Parcel: fmt.Sprint("p", m.parcels)}
	w.log("signal %+v", cmd)
	w.calling(func() func() {
		_ = async.Send(context.Background(), bus, cmd)
		return func() {}
	})
}

func (w *world) startWorkflow(bus *async.Bus) {
	n := len(w.model.workflows)
	f := &workflow{
		key: fmt.Sprint("w", n), signalKey: fmt.Sprint("s", n/2), timeout: time.Millisecond << (2 * w.random.IntN(11)),
		told: map[string]string{}, queued: map[string]map[string]bool{}, ran: map[string]bool{},
	}
	for range 3 {
		f.script = append(f.script, pick(w, []behaviour{succeeds, succeeds, succeeds, fails, givesUp, rejects}))
	}
	w.model.workflows = append(w.model.workflows, f)
	w.log("start %s, script %v, timeout %v", f.key, f.script, f.timeout)
	w.calling(func() func() {
		_, err := async.Submit(context.Background(), bus, testjobs.PlansRunCommand{Key: f.key})
		return func() { f.callErr = err }
	})
}

func (w *world) cancelWorkflow(bus *async.Bus, f *workflow) {
	if f.id == "" {
		return
	}
	w.log("cancel %s", f.key)
	f.cancelAsked = true
	id := f.id
	w.calling(func() func() {
		_, _ = bus.Backlog().Cancel(context.Background(), async.BacklogQuery{ID: id})
		return func() {}
	})
}

// undoneByNobody is the error of a workflow that is cancelled soon after the other build has made its last step.
var undoneByNobody = regexp.MustCompile(`cancelled before it came to the step "(added|removed)" again`)

// storedForWorkflow is told of each form of a message that has committed.
func (m *model) storedForWorkflow(topic string, msg *message.Message) {
	key, parcel := argumentsOf(msg)
	switch f, name := m.workflowWith(key), msg.Metadata[wire.Command]; name {
	case "packed":
		m.signals[parcel] = cmp.Or(m.signals[parcel], &signal{id: msg.UUID, key: key, storedAt: time.Now()})
	case "plan":
		f.id = msg.UUID
		f.replays = wire.Count(msg.Metadata, wire.Replays)
		if wire.IsDead(topic) {
			f.end = wire.Dead
		}
		isLeftToAPerson := undoneByNobody.MatchString(msg.Metadata[wire.DeadError])
		if msg.Metadata[wire.DeadReason] == wire.Diverged && !isLeftToAPerson {
			m.violate("%s has diverged: %v", key, msg.Metadata)
		}
	default:
		step := commandOf(name, numberOf(msg))
		if f.queued[step] == nil {
			f.queued[step] = map[string]bool{}
		}
		f.queued[step][msg.UUID] = true
		if len(f.queued[step]) > 1 {
			m.violate("%s has queued %s twice", key, step)
		}
	}
}

func commandOf(name string, n int) string {
	if name == "notify" || name == "tell" {
		return [...]string{"greeting", "notice", "refund's write"}[n]
	}
	return name
}

func (m *model) settledForWorkflow(s *driver.Settlement) {
	f := m.workflowOf(s.Lease.Message)
	if f == nil || s.Ending == nil {
		return
	}
	switch s.Lease.Row.Command {
	case "plan":
		f.end = s.Ending.State
	case "charge":
		f.charged = f.charged || s.Ending.State == wire.Succeeded
	}
}

// noted is rule 29. A lease that has run out still counts until the row has another.
func (w *world) noted(note *driver.Note) {
	if held := note.Lease.Keeper.(*lease); w.model.lastLease[note.Lease.Row.Seq] != held {
		w.model.violate("%s has recorded a step after it lost %s", held.process.name, held.name)
	}
}

// tell holds what a step has returned against rule 26.
func (p *process) tell(f *workflow, step string, result any, err error) {
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	told := fmt.Sprint(result, " ", err)
	_, hasFailed := errors.AsType[*async.RemoteError](err)
	switch {
	case hasFailed:
		told = fmt.Sprint(failure, err)
	case errors.Is(err, async.ErrCancelled) && f.cancelAsked:
		// Its text has the command's name, which differs between the builds.
		told = "cancelled"
	case err == nil, errors.Is(err, testjobs.ErrDeclined), errors.Is(err, async.ErrNoSignal):
	default:
		w.model.violate("%s was told of the step %s: %v", f.key, step, err)
	}
	before, wasTold := f.told[step]
	if wasTold && before != told && (f.replays == 0 || !strings.HasPrefix(before, failure)) {
		w.model.violate("%s was told two things about the step %s: %s, and %s", f.key, step, before, told)
	}
	f.told[step] = told
	if parcel, _ := result.(string); step == "await" && err == nil {
		w.model.taken(f, w.model.signals[parcel])
	}
}

// failure starts what a workflow is told of one.
const failure = "failed: "

func (m *model) taken(f *workflow, s *signal) {
	if s.takenBy = cmp.Or(s.takenBy, f); s.takenBy != f || s.key != f.signalKey {
		m.violate("%s has taken a signal of %s, or of another key", f.key, s.takenBy.key)
	}
}

// waitsBesideItsSignal reports a workflow that nothing is going to wake.
func waitsBesideItsSignal(r *driver.Row, rows []driver.Found) bool {
	return r.IsWaiting() && slices.ContainsFunc(rows, func(other driver.Found) bool {
		digest := strings.TrimPrefix(other.WaitKey, wire.SignalKey(""))
		return wire.IsSignalKey(other.WaitKey) && r.WaitKey == wire.AwaitKey(digest)
	})
}

// checkWorkflows holds each against the rules, once only signals are left.
func (w *world) checkWorkflows(bus *async.Bus) {
	m, rows := &w.model, w.rows()
	for _, f := range m.workflows {
		for _, broken := range f.check() {
			m.violate("%s %s: %+v", f.key, broken, *f)
		}
	}
	for parcel, s := range m.signals {
		stays := slices.ContainsFunc(rows, func(r driver.Found) bool { return r.ID == s.id })
		if stays == (s.takenBy != nil) && !m.mayBeTakenUnseen(s) {
			m.violate("the signal %s was taken (%t), and stays (%t)", parcel, s.takenBy != nil, stays)
		}
		if stays {
			w.checkTimeouts(bus, s)
		}
	}
}

// mayBeTakenUnseen reports a signal whose workflow may have died of crashes before it was told.
func (m *model) mayBeTakenUnseen(s *signal) bool {
	return s.takenBy == nil && slices.ContainsFunc(m.workflows, func(f *workflow) bool {
		return f.signalKey == s.key && f.end == wire.Dead && f.charged && f.told["await"] == ""
	})
}

func (w *world) checkTimeouts(bus *async.Bus, stayed *signal) {
	for _, f := range w.model.workflows {
		if f.signalKey != stayed.key || f.id == "" {
			continue
		}
		var steps []async.StepInfo
		w.unlocked(func() { steps, _ = bus.Steps(w.t.Context(), f.id) })
		for _, step := range steps {
			if step.State == async.StateExpired && stayed.storedAt.Before(step.DueAt) {
				w.model.violate("%s has timed out, though a signal was stored in time", f.key)
			}
		}
	}
}

func (f *workflow) check() (broken []string) {
	require := func(holds bool, otherwise string) {
		if !holds {
			broken = append(broken, otherwise)
		}
	}
	has := func(step string) bool { return len(f.queued[step]) > 0 }
	require(f.end != "" || f.id == "" && f.callErr != nil, "never ended")
	require(f.end != wire.CancelledState || f.cancelAsked, "was cancelled, though nobody asked")
	for step := range f.queued {
		isCall := step == "charge" || step == "refund"
		require(f.ran[step] || isCall, "has queued a command that never ran: "+step)
	}
	for _, step := range []string{"greeting", "notice"} {
		require(f.told[step] == "" || has(step) == strings.HasSuffix(f.told[step], "<nil>"), "was misinformed of "+step)
	}
	if refund := f.told["refund"]; refund != "" && f.end != wire.Dead {
		require(has("refund's write") && strings.HasSuffix(refund, "<nil>"), "has ended without its refund")
	}
	require(!has("notice") || !has("refund"), "has both a notice and a refund")
	require(!f.charged || has("notice") || has("refund") || f.end == wire.Dead, "has kept a charge")
	require(f.charged || !has("notice") && !has("refund"), "has gone on with no charge")
	return broken
}

func (l *storeLink) Entries(ctx context.Context, journal string, from, limit int) ([]driver.JournalEntry, error) {
	label := fmt.Sprint("entries of ", journal, " from ", from)
	return ask(ctx, l.process, label, func() ([]driver.JournalEntry, error) {
		return l.world.memory.Entries(ctx, journal, from, limit)
	})
}

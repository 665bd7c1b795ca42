package flow

import (
	"slices"
	"strconv"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// batchSize is the number of arrivals, of cancellations and of wakes that one round takes in.
	batchSize = 1000
	// maxReads is how often a round goes back to the store for more of its lines, before it leaves them to the next.
	maxReads = 4
)

// request is what a process brings to a round.
type request struct {
	// topic is the queue's.
	topic string
	ended []ending
	// room is how many may start at most, and take gets a worker for one of them.
	room int
	take func(wire.Level) bool
	// workers is how many the process has, and intake how many commands to take from the sent topic.
	workers, intake int
	// call is the row of a nested call that this process waits in, or 0. With callPaused, that must not start yet.
	call       int64
	callPaused bool
	// sweep, if set, is where to go on with the search for what nobody has told of.
	sweep *sweep
}

// ending is a delivery that has been settled.
type ending struct {
	seq, token int64
	gates      wire.Gates
	level      wire.Level
	acked      bool
}

// verdict is what a round has found, besides its changes.
type verdict struct {
	// changed says that it has written something, and started has what it has leased.
	changed bool
	started []delivery
	// windows has the time in which each claim with a rate may start, and crashed the claims that have taken no worker.
	// Both are by row.
	windows map[int64]window
	crashed map[int64]bool
	// ready counts, up to a bound, the commands that wait only for a worker.
	ready [wire.Levels]int
	// again says that work is left for another round, and stuck that some of it was locked.
	again, stuck bool
	// sentKeys has those of the commands from the sent topic, and sentLeft says that this may have more.
	// With heldUp, another command waits for those to be read.
	sentKeys         []wire.Gate
	sentLeft, heldUp bool
	// unsettled has the endings whose rows were locked.
	unsettled []ending
	// callGone says that the nested call has been cancelled.
	callGone bool
	sweep    sweep
}

// round is one transaction's decisions. It only computes, and reads through its view.
type round struct {
	view
	request
	verdict
	// onlyEndings says that other transactions have been in the way again and again.
	onlyEndings bool
	// inboxFull says that the inbox may have more than this round has read, and behind
	// that it or the cancellations may.
	inboxFull, behind bool
	woken             []*gate
	// runnable has, by level, the commands that have passed their gates.
	runnable [wire.Levels][]*row
	// readyUpTo is how far the ready topic of each level was read.
	readyUpTo [wire.Levels]place
	// unread has the lines that could not be served without the store.
	unread []*line
}

// The first heads of a round's first query. The ready topics follow.
const (
	inboxHead = iota
	sentHead
	cancelledHead
	wakeHead
	expiredHead
	readyHeads
)

// readySize is how many of each level's ready commands are read.
func (j *round) readySize() int { return min(j.room, j.workers) }

func (j *round) firstQuery() (q driver.Query, gates []wire.Gate) {
	inbox := wire.InboxTopic(j.topic)
	q.Heads = []driver.Head{
		inboxHead:     {Topic: inbox, Limit: batchSize, DueOnly: true},
		sentHead:      {Topic: wire.SentTopic(j.topic), Limit: j.intake, DueOnly: true},
		cancelledHead: {Topic: wire.CancelledTopic(inbox), Limit: batchSize},
		wakeHead:      {Topic: wire.WakeTopic(j.topic), Limit: batchSize, DueOnly: true},
		expiredHead:   {Topic: wire.RunningTopic(j.topic), DueOnly: true},
	}
	for l := range wire.Levels {
		q.Heads = append(q.Heads, driver.Head{
			Topic:    wire.ReadyTopic(j.topic, l),
			Limit:    j.readySize(),
			Unlocked: j.verdict.stuck,
		})
	}
	// What the endings will wake is read with them, which saves a busy key a round trip for each command.
	freed := map[string]int{}
	for _, e := range j.ended {
		q.Seqs, gates = append(q.Seqs, e.seq), append(gates, e.gates.All()...)
		for _, g := range []wire.Gate{e.gates.Order, e.gates.Limit} {
			if g != "" {
				topic := lineFor(g, wire.Line{Queue: j.topic, Level: e.level}).Topic(g)
				if freed[topic] == 0 {
					freed[topic], q.Heads = len(q.Heads), append(q.Heads, driver.Head{Topic: topic, Limit: 1})
				}
				// A limit looks at one more than it has room for.
				if g != e.gates.Order {
					q.Heads[freed[topic]].Limit++
				}
			}
		}
	}
	if j.call != 0 {
		q.Seqs = append(q.Seqs, j.call)
	}
	if s := j.request.sweep; s != nil {
		q.Heads[expiredHead].Limit = batchSize
		s.ask(&q, j.flow.cfg.Service, j.topic)
	}
	return q, gates
}

// decide runs the round.
func (j *round) decide() (driver.Changes, error) {
	heads, found, err := j.load(j.firstQuery())
	if err != nil {
		return driver.Changes{}, err
	}
	j.inboxFull = len(heads[inboxHead]) == batchSize
	j.behind = j.inboxFull || len(heads[cancelledHead]) == batchSize
	j.again = j.behind || len(heads[wakeHead]) == batchSize
	swept := j.sweptGates(found)
	if err := j.loadHolders(heads, swept); err != nil {
		return driver.Changes{}, err
	}

	arrivals := j.settle()
	if j.onlyEndings {
		for _, g := range j.woken {
			j.wakeAt(g, j.clock.now)
		}
		return j.changes(), nil
	}
	for _, wake := range heads[wakeHead] {
		j.wakeUp(wake)
	}
	j.check(swept, found.NextTopic)
	for l, rows := range heads[readyHeads : readyHeads+wire.Levels] {
		j.readyUpTo[l] = readUpTo(rows, j.readySize())
		for _, r := range rows {
			j.reconsider(r)
		}
	}
	j.takeIn(arrivals, heads[inboxHead], heads[sentHead])
	for _, r := range heads[cancelledHead] {
		j.takeCancelled(r)
	}
	j.reclaim(heads[expiredHead])
	j.resumeCall()
	if err := j.startAll(); err != nil {
		return driver.Changes{}, err
	}
	for l, rows := range j.runnable {
		rows = slices.DeleteFunc(rows, func(r *row) bool { return r.to != wire.ReadyTopic(j.topic, wire.Level(l)) })
		if j.ready[l] = len(rows); len(rows) > 0 {
			// A rate has only its next command ready, though it may have room for as many as it has just started.
			j.ready[l] += len(j.windows)
		}
		if j.readyUpTo[l] != everything {
			j.ready[l] = max(j.ready[l], j.workers)
		}
	}
	j.callGone = j.call != 0 && (j.rows[j.call] == nil || !j.rows[j.call].isUnfinished())
	c := j.changes()
	if j.room == 0 && slices.ContainsFunc(c.Moves, func(m driver.Move) bool { return !m.Claim }) {
		// This process is not going to start them.
		c.Tell = append(c.Tell, wire.InboxTopic(j.topic))
	}
	return c, nil
}

// loadHolders reads the gates of the rows, and then the rows that are to be checked or superseded, with their gates.
func (j *round) loadHolders(heads [][]*row, swept []wire.Gate) error {
	if err := j.loadGates(swept...); err != nil {
		return err
	}
	var q driver.Query
	for _, r := range slices.Concat(heads[inboxHead], heads[cancelledHead]) {
		if r.gates.Unique != "" {
			swept = append(slices.Clip(swept), r.gates.Unique)
		}
	}
	for _, name := range swept {
		for _, h := range j.gates[name].Holders {
			q.Seqs = append(q.Seqs, h.Row)
		}
	}
	for _, wake := range heads[wakeHead] {
		if seq := rowIn(wake); seq != 0 {
			q.Seqs = append(q.Seqs, seq)
		}
	}
	q.Seqs = slices.Compact(slices.Sorted(slices.Values(q.Seqs)))
	if _, _, err := j.load(q, nil); err != nil {
		return err
	}
	return j.loadGates()
}

func rowIn(wake *row) int64 {
	seq, _ := strconv.ParseInt(wake.Metadata[wire.Row], 10, 64)
	return seq
}

// settle deletes the rows that were acked, and returns those that were given back.
func (j *round) settle() (back []*row) {
	for _, e := range j.ended {
		switch r := j.rows[e.seq]; {
		case r == nil:
			j.checkHolder(e.seq, e.gates.All())
		case r.Token != e.token:
			// A commit has put it back, or another worker has it.
		case r.stuck:
			j.unsettled = append(j.unsettled, e)
		case e.acked:
			r.deleted = true
			j.leave(r, r.gates.All()...)
		default:
			r.to, r.due, r.Leased = wire.InboxTopic(j.topic), j.clock.now, false
			back = append(back, r)
		}
	}
	return back
}

func (j *round) wakeUp(wake *row) {
	if wake.stuck {
		return
	}
	wake.deleted = true
	j.checkHolder(rowIn(wake), wake.gates.All())
	for _, name := range wake.gates.All() {
		j.wake(j.gates[name])
	}
}

// readUpTo returns the place up to which a topic has no rows but those that were read.
func readUpTo(rows []*row, limit int) place {
	if len(rows) < limit || limit == 0 {
		return everything
	}
	return place{rows[limit-1].Due, rows[limit-1].Seq}
}

// takeIn judges arrivals in the order in which they were sent, or fell due.
// None joins a sequence ahead of a row that was not read.
func (j *round) takeIn(back, inbox, sent []*row) {
	inboxUpTo, sentUpTo := readUpTo(inbox, batchSize), readUpTo(sent, j.intake)
	j.sentLeft = sentUpTo != everything
	for _, r := range sent {
		if r.to == r.Topic && r.place().compare(inboxUpTo) <= 0 {
			r.to, j.sentKeys = wire.InboxTopic(j.topic), append(j.sentKeys, r.gates.Order)
		}
	}
	arrivals := slices.DeleteFunc(slices.Concat(back, inbox, sent), func(r *row) bool {
		return r.to != wire.InboxTopic(j.topic)
	})
	for _, r := range arrivals {
		j.arrive(r)
	}
	for _, r := range arrivals {
		r.due = max(r.due, dueOf(r))
	}
	slices.SortFunc(arrivals, byPlace)
	for _, r := range arrivals {
		switch joins := r.gates.Order != "" && !j.holds(r, r.gates.Order); {
		case r.to != wire.InboxTopic(j.topic):
		case r.due > j.clock.now:
			j.sleep(r)
		case joins && r.place().compare(sentUpTo) > 0:
			j.heldUp = true
		case !joins || r.place().compare(inboxUpTo) <= 0:
			j.advance(r)
		}
	}
}

// arrive looks at what a command has been through outside the rounds.
func (j *round) arrive(r *row) {
	if r.stuck || !r.isUnfinished() {
		return
	}
	if g := j.gates[r.gates.Limit]; g != nil {
		if h := g.holder(r); h != nil && h.Running {
			j.leave(r, g.name)
		}
	}
	if r.Cancelled || j.isDeserted(r) {
		j.cancel(r)
	} else {
		j.meetTwins(r)
	}
}

// sleep leaves a command in the inbox until it is due. Meanwhile it keeps only a sequence in which it has started.
func (j *round) sleep(r *row) {
	if r.stuck {
		return
	}
	j.leave(r, r.gates.Both, r.gates.Limit, r.gates.Rate)
	if dueOf(r) > j.clock.now && r.Metadata[wire.Row] != strconv.FormatInt(r.Seq, 10) {
		// It was made later, and no worker has put it back.
		j.leave(r, r.gates.Order)
	}
}

// reconsider takes in a command that an earlier round has found ready.
func (j *round) reconsider(r *row) {
	if r.stuck || r.to != r.Topic {
		return
	}
	// Its queue is at work, so it keeps its precedence.
	for _, name := range [...]wire.Gate{r.gates.Both, r.gates.Limit, r.gates.Rate} {
		if j.holds(r, name) && j.gates[name].holder(r).Since < j.clock.now-precedence/3 {
			j.gates[name].holder(r).Since = j.clock.now
		}
	}
	j.advance(r)
}

// takeCancelled passes a cancelled command on to the workers, who tell of its end.
func (j *round) takeCancelled(r *row) {
	// Until the inbox is empty, a twin may be waiting there that this one has superseded.
	if r.stuck || r.to != r.Topic || r.gates.Unique != "" && j.inboxFull {
		return
	}
	j.supersedeOlder(r)
	j.cancel(r)
}

func (j *round) cancel(r *row) {
	r.to, r.due = wire.CancelledTopic(r.line.Queue), j.clock.now
	j.tell = append(j.tell, r.to)
	j.leave(r, r.gates.All()...)
}

// reclaim leases the commands whose workers have vanished.
// They do not run: a worker counts the crash, and puts them back.
func (j *round) reclaim(expired []*row) {
	for _, r := range expired {
		if r.stuck || r.Leased || r.deleted || r.to != r.Topic || len(j.crashed) == maxReclaimed {
			continue
		}
		r.Metadata[wire.Redelivered], j.crashed[r.Seq] = "true", true
		j.claim(r)
	}
	if len(j.crashed) == maxReclaimed {
		j.verdict.sweep.hurry = true
	}
}

// maxReclaimed bounds the deliveries of one round that need no worker.
const maxReclaimed = 32

func (j *round) claim(r *row) {
	r.to, r.claimed, j.claims = wire.RunningTopic(j.topic), true, append(j.claims, r)
}

// startAll serves the gates and starts commands, until neither leads to more of the other.
func (j *round) startAll() error {
	for reads := 0; ; reads++ {
		for j.serveWoken(); len(j.unread) == 0 || reads == maxReads; j.serveWoken() {
			j.startRunnable()
			if len(j.woken) == 0 {
				break
			}
		}
		if len(j.unread) == 0 || reads == maxReads {
			break
		}
		if err := j.readLines(); err != nil {
			return err
		}
	}
	for _, l := range j.unread {
		_, name, _ := wire.LineOf(l.topic)
		j.wakeAt(j.gates[name], j.clock.now)
	}
	return nil
}

// readLines reads on in the lines that need it, four times as far as before.
func (j *round) readLines() error {
	var q driver.Query
	seen := map[*line]bool{}
	for _, l := range j.unread {
		if !seen[l] {
			seen[l], q.Heads = true, append(q.Heads, driver.Head{Topic: l.topic, Limit: max(2, 4*l.asked)})
			_, name, _ := wire.LineOf(l.topic)
			j.wake(j.gates[name])
		}
	}
	j.unread = nil
	if _, _, err := j.load(q, nil); err != nil {
		return err
	}
	return j.loadGates()
}

func (j *round) startRunnable() {
	for l := range wire.Levels {
		topic, left := wire.ReadyTopic(j.topic, l), j.runnable[l][:0]
		slices.SortStableFunc(j.runnable[l], byPlace)
		for _, r := range j.runnable[l] {
			if r.to == topic && (r.Seq == j.call || r.place().compare(j.readyUpTo[l]) <= 0) {
				j.start(r)
			}
			if r.to == topic {
				left = append(left, r)
			}
		}
		j.runnable[l] = left
	}
}

// start leases a command that has passed its gates, if there is a worker for it. It may have done so rounds ago.
func (j *round) start(r *row) {
	isCall := r.Seq == j.call
	if isCall && j.callPaused || !isCall && len(j.claims)-len(j.crashed) >= j.room || j.behind && r.gates.Unique != "" {
		return
	}
	// The store's clock may be ahead of this one's.
	if early := wire.DueTime(r.Metadata).Sub(j.flow.cfg.Now()); early > 0 {
		r.to, r.due = wire.InboxTopic(j.topic), j.clock.now+max(early, time.Millisecond).Microseconds()
		j.leave(r, r.gates.Both, r.gates.Limit, r.gates.Rate)
		return
	}
	if limit := j.gateOf(r, r.gates.Limit); limit != nil && limit.running() >= r.mark.Limit {
		j.park(r, limit)
		return
	}
	if !j.hasToken(r) || !isCall && !j.take(r.line.Level) {
		return
	}
	j.spendToken(r)
	j.leave(r, r.gates.Both, r.gates.Rate)
	j.startTwin(r)
	for _, name := range [...]wire.Gate{r.gates.Unique, r.gates.Limit} {
		if g := j.gates[name]; g != nil && g.holder(r) != nil {
			*g.holder(r) = wire.Holder{Row: r.Seq, Running: true}
		}
	}
	j.claim(r)
}

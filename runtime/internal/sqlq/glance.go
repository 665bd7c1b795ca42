package sqlq

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// A glance comes after a quarter of the time since this process last sent to itself in a transaction, within these bounds.
	minGlance, maxGlance = 2 * time.Millisecond, 50 * time.Millisecond
	// longTx is how long after such a send a commit may be its transaction's.
	longTx = time.Minute
)

// glancer takes the place of notices. A query that locks nothing asks which of this process's topics have a row that is due.
//
// It goes back no further than [NoticeHorizon], since an old snapshot keeps each deleted row in the index. The poll finds the rest.
type glancer struct {
	*Engine
	hurried signal
	// lastSend is the time of that send, or nil.
	lastSend atomic.Pointer[time.Time]
}

func (g *glancer) run() {
	for misses := 0; driver.Sleep(minGlance, g.open.Done()); {
		began := time.Now()
		err := g.glance()
		if g.report(listening, err); err != nil {
			driver.Pause(g.open, misses)
			misses++
			continue
		}
		misses = 0
		select {
		case <-time.After(min(g.sinceSend()/4, maxGlance) - time.Since(began) - minGlance):
		case <-g.hurried:
		case <-g.open.Done():
		}
	}
}

// glance finds one topic with each query, since a search for more would read all of a backlog.
func (g *glancer) glance() error {
	ctx, cancel := bounded(g.open, statementTimeout)
	defer cancel()
	for topics := g.topics(); len(topics) > 0; {
		places, args := make([]string, len(topics)), []any{NoticeHorizon.Microseconds()}
		for i, topic := range topics {
			args = append(args, topic)
			places[i] = "$" + strconv.Itoa(len(args))
		}
		var n Notice
		if err := g.db.Query(ctx, g.dialect.SQL(`SELECT topic, due FROM {messages} {by due} WHERE topic IN (`+strings.Join(places, ", ")+`)
			AND due BETWEEN {now} - $1 AND {now} ORDER BY topic, due, seq LIMIT 1`), args,
			func(row Scanner) error { return row.Scan(&n.Topic, &n.Due) }); err != nil || n.Topic == "" {
			return err
		}
		g.tell(n)
		topics = topics[slices.Index(topics, n.Topic)+1:]
	}
	return nil
}

// topics returns those in which this process waits for a row, in order.
func (g *glancer) topics() (topics []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for s := range g.subscriptions {
		topics = append(topics, s.topic)
	}
	for w := range g.flowWatches {
		inbox := wire.InboxTopic(w.topic)
		topics = append(topics, inbox, wire.CancelledTopic(inbox), wire.SentTopic(w.topic), wire.WakeTopic(w.topic))
		for level := range wire.Levels {
			topics = append(topics, wire.ReadyTopic(w.topic, level))
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// sentInTx notes rows whose commit this process may not see.
func (g *glancer) sentInTx(rows []Row) {
	topics := setOf(g.topics())
	if slices.ContainsFunc(rows, func(r Row) bool { return r.Wait <= 0 && topics[r.Topic] }) {
		g.lastSend.Store(new(time.Now()))
		g.hurried.raise()
	}
}

// committed notes the end of a transaction that may have such rows.
func (g *glancer) committed() {
	if g.sinceSend() < longTx {
		g.hurried.raise()
	}
}

func (g *glancer) sinceSend() time.Duration {
	if at := g.lastSend.Load(); at != nil {
		return time.Since(*at)
	}
	return driver.Forever
}

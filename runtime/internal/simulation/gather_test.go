package simulation

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The rules of gathering and of expiry. These calls keep only them.
//
//  31. A run has the calls of one tenant, and no more elements than its mark says.
//  32. Each call that was accepted ends. It succeeds only in a run that has, and is rejected only in one of its own.
//  33. The writes of a tx method happen once for each call that has succeeded, and otherwise never.
//  34. No call starts after it has expired, or expires before its time.

// bulkCall has one element, which is its number.
type bulkCall struct {
	tenant  string
	isBad   bool
	isTx    bool
	expires time.Time
	callErr error

	id, end string
	// hasPassed says that a run with it has returned nil, and wasAlone that it has had a run to itself.
	hasPassed, wasAlone bool
	writes              map[string]bool
}

// bulkWrite is the command that stands for the writes of a tx run.
const bulkWrite = "texts"

func isBulk(msg *message.Message) bool {
	return slices.Contains([]string{"few", "booked", bulkWrite}, msg.Metadata[wire.Command])
}

var element = regexp.MustCompile(`\["?(\d+)`)

func (m *model) bulkCallOf(msg *message.Message) *bulkCall {
	n, _ := strconv.Atoi(string(element.FindSubmatch(revealed(msg.Payload))[1]))
	return m.bulk[n]
}

func (w *world) sendBulk() {
	for range 1 + w.random.IntN(6) {
		bus, n, ctx := w.anyBus(), len(w.model.bulk), context.Background()
		c := &bulkCall{
			tenant: fmt.Sprint("t", w.random.IntN(2)), isBad: w.oneIn(6), isTx: w.oneIn(3), writes: map[string]bool{},
		}
		if w.oneIn(4) {
			after := 300*time.Millisecond + time.Millisecond<<w.random.IntN(18)
			ctx, c.expires = async.With(ctx, async.Expires(after)), time.Now().Add(after)
		}
		w.model.bulk = append(w.model.bulk, c)
		w.log("send element %d %+v", n, *c)
		send := testjobs.NewBulkProducer(bus).Few
		if c.isTx {
			send = testjobs.NewBulkProducer(bus).Booked
		}
		w.calling(func() func() {
			err := send(ctx, c.tenant, n)
			return func() { c.callErr = err }
		})
		w.step()
	}
	w.hurry(nil)
}

func (p *process) runBulk(ctx context.Context, tenant string, elements ...int) (err error) {
	info, _ := async.InfoFrom(ctx)
	if info.Command == bulkWrite {
		return nil
	}
	defer p.occupy(ctx)()
	calls := p.beginBulk(info, tenant, elements)
	if p.wait(context.Background(), methodBody, fmt.Sprint("run ", info.Command, elements)) == refused {
		return errKilled
	}
	for i, c := range calls {
		if c.isTx && err == nil {
			err = testjobs.NewBulkProducer(p.bus).Texts(ctx, []string{strconv.Itoa(elements[i])})
		}
	}
	if slices.ContainsFunc(calls, func(c *bulkCall) bool { return c.isBad }) {
		return testjobs.ErrDeclined
	}
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	for _, c := range calls {
		c.hasPassed = c.hasPassed || err == nil
	}
	return err
}

// beginBulk has rule 31, and the first half of rule 34.
func (p *process) beginBulk(info async.Info, tenant string, elements []int) (calls []*bulkCall) {
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(elements) > map[string]int{"few": 4, "booked": 20}[info.Command] || len(info.IDs) != len(elements) {
		w.model.violate("the run of %v has the IDs %v, or is too large", elements, info.IDs)
	}
	for _, n := range elements {
		c := w.model.bulk[n]
		calls = append(calls, c)
		c.wasAlone = c.wasAlone || len(elements) == 1
		if c.tenant != tenant {
			w.model.violate("the element %d has run for another tenant", n)
		}
		// A tx method begins its transaction after its start.
		if !c.expires.IsZero() && time.Since(c.expires) > time.Millisecond && !c.isTx {
			w.model.violate("the element %d has started after it had expired", n)
		}
		for _, l := range w.leasesOf(p, c.id) {
			l.started = true
		}
	}
	return calls
}

func (m *model) storedBulk(topic string, msg *message.Message) {
	switch c := m.bulkCallOf(msg); {
	case msg.Metadata[wire.Command] == bulkWrite:
		c.writes[msg.UUID] = true
	case wire.IsDead(topic):
		c.end = wire.Dead
	default:
		c.id = msg.UUID
	}
}

func (m *model) settledBulk(s *driver.Settlement) {
	if !isBulk(s.Lease.Message) || s.Lease.Row.Command == bulkWrite || !s.Removes() {
		return
	}
	c := m.bulkCallOf(s.Lease.Message)
	if c.end = cmp.Or(c.end, "ended"); s.Ending != nil {
		c.end = s.Ending.State
	}
	if c.end == wire.Expired && c.expires.IsZero() {
		m.violate("a call has expired that has no such time: %+v", *c)
	}
}

// checkBulk has rules 32 and 33.
func (m *model) checkBulk() {
	for n, c := range m.bulk {
		broken := ""
		switch {
		case c.end == "" && (c.callErr == nil || c.id != ""):
			broken = "never ended"
		case c.end == wire.Succeeded && !c.hasPassed, c.end == wire.Rejected && (!c.isBad || !c.wasAlone):
			broken = "has ended in a state that no run gave it"
		case len(c.writes) > 1, c.isTx && c.end != "ended" && (len(c.writes) == 1) != (c.end == wire.Succeeded):
			broken = "did not write exactly once for its success"
		}
		if broken != "" {
			m.violate("the element %d %s: %+v", n, broken, *c)
		}
	}
}

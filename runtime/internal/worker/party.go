package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/guard"
)

// This file brings the calls of a run together. Each is a delivery like any other up to the decision to run it, and
// again from its result on. In between, the leader's goroutine makes the tries for all.

// party is the calls that were leased for one run.
type party struct {
	// arrivals gets one value for each, which is nil if it is not to run.
	arrivals chan *guest
	// leaderless closes if the leader is not to run, which has the others given back.
	leaderless chan struct{}
}

func newParty(size int) *party {
	return &party{arrivals: make(chan *guest, size), leaderless: make(chan struct{})}
}

// guest is a call that is to run.
type guest struct {
	*delivery
	args any
	// ended closes once the leader has given the delivery its result.
	ended chan struct{}
}

// leaveParty is for a delivery that has come to another fate.
func (d *delivery) leaveParty() {
	switch {
	case d.party == nil:
	case d.leads:
		close(d.party.leaderless)
	default:
		d.party.arrivals <- nil
	}
	d.party = nil
}

// attend takes the place of run.
func (c *Consumer) attend(d *delivery) {
	g := &guest{delivery: d, ended: make(chan struct{})}
	if r, ok := c.prepareGuest(g); !ok {
		d.leaveParty()
		d.result = r
		c.advance(d)
		return
	}
	p := d.party
	d.party = nil
	if d.leads {
		c.lead(g, p)
	} else {
		p.arrivals <- g
		select {
		case <-g.ended:
		case <-p.leaderless:
			d.result = result{kind: interrupted}
		}
	}
	c.afterRun(d)
}

func (c *Consumer) prepareGuest(g *guest) (r result, ok bool) {
	if err := guard.Isolate(func() (err error) {
		g.args, err = g.route.Decode(g.arguments)
		return err
	}); err != nil {
		return undecodable(err), false
	}
	g.trying.Begin(g.ctx)
	g.lease.OnCancel(func() { g.told.Store(true) })
	if g.lease.Slow {
		if err := c.recheck(g.delivery); err != nil {
			return notRun(storeDown, err), false
		}
	}
	return r, true
}

// lead returns once each guest has its result.
func (c *Consumer) lead(leader *guest, p *party) {
	guests := []*guest{leader}
	for range cap(p.arrivals) - 1 {
		if g := <-p.arrivals; g != nil {
			guests = append(guests, g)
		}
	}
	slices.SortFunc(guests, func(a, b *guest) int { return cmp.Compare(a.row.Seq, b.row.Seq) })

	leader.waiting.Begin(c.cfg.Closing)
	defer leader.waiting.End(nil)
	s := &search{Consumer: c, leader: leader, guests: guests, waits: map[int]time.Duration{}}
	r, ok := c.admit(leader.delivery)
	leader.started = time.Time{}
	if !ok {
		s.end(leader, r)
	} else if leader.queue.limits.awaitWindow(leader.taken.Window, leader.waitedForRate) {
		s.isAdmitted = true
		s.runAll()
	}
	s.endAll(guests, result{kind: interrupted})
}

package meter

import (
	"iter"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	sampleLength = 2 * time.Second
	// A series keeps five minutes, and the last one counts as recent.
	keptSamples   = 150
	recentSamples = 30
)

// series is one command's figures.
type series struct {
	listing wire.Listing
	// own is false for a callback, and for another service's command.
	own bool

	mu sync.Mutex
	// untaken is the part of total that Take has yet to give.
	total, untaken report.Activity
	// ring has the samples up to the one numbered newest.
	ring   [keptSamples]report.Activity
	newest int
}

func (s *series) add(sample int, a report.Activity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turn(sample)
	s.total.Add(a)
	s.untaken.Add(a)
	s.ring[s.newest%keptSamples].Add(a)
}

func (s *series) turn(now int) {
	for s.newest = max(s.newest, now-keptSamples); s.newest < now; {
		s.newest++
		s.ring[s.newest%keptSamples] = report.Activity{}
	}
}

// sample is the number of the one that is being filled.
func (m *Meter) sample() int { return int(time.Since(m.since) / sampleLength) }

func (m *Meter) all() iter.Seq2[string, *series] {
	return func(yield func(string, *series) bool) {
		for name, s := range m.byName.Range {
			if !yield(name.(string), s.(*series)) {
				return
			}
		}
	}
}

// Read returns each command's figures, and the complete samples of all together.
func (m *Meter) Read() (commands map[string]report.Command, history []report.Sample) {
	now := m.sample()
	first := max(0, now-keptSamples+1)
	startOf := func(sample int) time.Time { return m.since.Add(time.Duration(sample) * sampleLength) }
	history = make([]report.Sample, now-first)
	for i := range history {
		history[i].From, history[i].To = startOf(first+i).UTC(), startOf(first+i+1).UTC()
	}
	recent := max(0, now-recentSamples)
	commands = map[string]report.Command{}
	for name, s := range m.all() {
		c := report.Command{
			Service:       s.listing.Service,
			Queue:         s.listing.Queue,
			RecentSeconds: max(1, time.Since(startOf(recent)).Seconds()),
		}
		s.mu.Lock()
		s.turn(now)
		c.Total = s.total
		for sample := max(first, s.newest-keptSamples+1); sample <= now; sample++ {
			if sample < now {
				history[sample-first].Add(s.ring[sample%keptSamples])
			}
			if sample >= recent {
				c.Recent.Add(s.ring[sample%keptSamples])
			}
		}
		s.mu.Unlock()
		commands[name] = c
	}
	return commands, history
}

// Take returns what has been counted since the last call, for each command that has any.
func (m *Meter) Take() map[string]report.Activity {
	taken := map[string]report.Activity{}
	for name, s := range m.all() {
		s.mu.Lock()
		if s.untaken != (report.Activity{}) {
			taken[name], s.untaken = s.untaken, report.Activity{}
		}
		s.mu.Unlock()
	}
	return taken
}

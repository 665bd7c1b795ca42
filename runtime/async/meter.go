package async

import (
	"iter"
	"strings"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	sampleLength = 2 * time.Second
	// A meter keeps five minutes, and the last one counts as recent.
	keptSamples   = 150
	recentSamples = 30
)

// meters counts what this process does with each command that it sends or runs.
type meters struct {
	since  time.Time
	byName sync.Map // to *meter
}

type meter struct {
	listing wire.Listing
	// switchable is false for a callback, and for another service's command.
	switchable bool

	mu    sync.Mutex
	total report.Activity
	// ring has the samples up to the one numbered newest.
	ring   [keptSamples]report.Activity
	newest int
}

func (c *core) count(s *spec, queue string, a report.Activity) {
	found, ok := c.meters.byName.Load(s.Name)
	if !ok {
		m := &meter{listing: listingOf(*s), switchable: queue == c.cfg.Queue && !strings.HasSuffix(s.Name, wire.OutcomeSuffix)}
		if queue != c.cfg.Queue {
			m.listing.Queue = wire.Topic(queue, s.Queue)
		}
		found, _ = c.meters.byName.LoadOrStore(s.Name, m)
	}
	m, now := found.(*meter), c.meters.now()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turn(now)
	m.total.Add(a)
	m.ring[m.newest%keptSamples].Add(a)
}

// now is the number of the sample that is being filled.
func (ms *meters) now() int { return int(time.Since(ms.since) / sampleLength) }

func (m *meter) turn(now int) {
	for m.newest = max(m.newest, now-keptSamples); m.newest < now; {
		m.newest++
		m.ring[m.newest%keptSamples] = report.Activity{}
	}
}

func (ms *meters) all() iter.Seq2[string, *meter] {
	return func(yield func(string, *meter) bool) {
		for name, m := range ms.byName.Range {
			if !yield(name.(string), m.(*meter)) {
				return
			}
		}
	}
}

// read returns each command's figures, and the complete samples of all together.
func (ms *meters) read() (commands map[string]report.Command, history []report.Sample) {
	now := ms.now()
	first := max(0, now-keptSamples+1)
	startOf := func(sample int) time.Time { return ms.since.Add(time.Duration(sample) * sampleLength) }
	history = make([]report.Sample, now-first)
	for i := range history {
		history[i].From, history[i].To = startOf(first+i).UTC(), startOf(first+i+1).UTC()
	}
	recent := max(0, now-recentSamples)
	commands = map[string]report.Command{}
	for name, m := range ms.all() {
		c := report.Command{Service: m.listing.Service, Queue: m.listing.Queue, RecentSeconds: max(1, time.Since(startOf(recent)).Seconds())}
		m.mu.Lock()
		m.turn(now)
		c.Total = m.total
		for sample := max(first, m.newest-keptSamples+1); sample <= now; sample++ {
			if sample < now {
				history[sample-first].Add(m.ring[sample%keptSamples])
			}
			if sample >= recent {
				c.Recent.Add(m.ring[sample%keptSamples])
			}
		}
		m.mu.Unlock()
		commands[name] = c
	}
	return commands, history
}

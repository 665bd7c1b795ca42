package flow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// view is the part of the store that a round has read, with the changes that it has made so far.
// Each row moves any number of times here, and once in the store.
type view struct {
	flow  *Flow
	read  func(driver.Query) (driver.Found, error)
	stuck map[int64]bool
	clock clock

	rows  map[int64]*row
	gates map[wire.Gate]*gate
	// lines is by topic.
	lines map[string]*line
	// inOrder and ungated have the rows in the order in which they were read: all, and those
	// whose gates were not read yet.
	inOrder, ungated []*row
	claims           []*row
	put              []driver.Envelope
	tell             []string
}

// row is a command, or a wake.
type row struct {
	driver.Row
	gates wire.Gates
	// line is its queue and its level.
	line wire.Line
	// mark is this worker's for its command, or nil. fits says that its gates were made by the same.
	mark *rule
	fits bool
	// stuck says that another transaction has it, so that it cannot move.
	stuck bool

	// to and due are where it is now.
	to                          string
	due                         int64
	claimed, deleted, rewritten bool
	// inherited says that it has taken the place of a twin.
	inherited bool
}

// place is where a row comes in a topic.
type place struct{ due, seq int64 }

func (p place) compare(q place) int {
	return cmp.Or(cmp.Compare(p.due, q.due), cmp.Compare(p.seq, q.seq))
}

// everything comes after all rows.
var everything = place{math.MaxInt64, math.MaxInt64}

func (r *row) place() place { return place{r.due, r.Seq} }

func byPlace(a, b *row) int { return a.place().compare(b.place()) }

// isUnfinished reports a row that is still in a flow topic.
func (r *row) isUnfinished() bool { return !r.deleted && wire.IsUnderFlow(r.to) }

func (r *row) set(key, value string) {
	if r.Metadata[key] != value {
		r.Metadata[key], r.rewritten = value, true
	}
}

// gate is a gate's record.
type gate struct {
	wire.GateState
	name   wire.Gate
	stored []byte
	// woken says that its lines are to be served in this round, and wakeStored in the next.
	woken, wakeStored bool
}

// holder is nil for a row that is none, or that is nil.
func (g *gate) holder(r *row) *wire.Holder {
	if at := slices.IndexFunc(g.Holders, func(h wire.Holder) bool { return r != nil && h.Row == r.Seq }); at >= 0 {
		return &g.Holders[at]
	}
	return nil
}

// line is the start of the rows in one topic, and those that have joined it in this round.
type line struct {
	topic string
	rows  []inLine
	// asked is how many were asked for. With more, the store may have others, which come after last.
	asked int
	more  bool
	last  place
}

// inLine is a row, which may have left, and the place that it was given.
type inLine struct {
	*row
	place place
}

// first returns the row whose turn it is, or nil. It reports false if the store has to be asked first.
func (l *line) first() (r *row, known bool) {
	for len(l.rows) > 0 && l.rows[0].to != l.topic {
		l.rows = l.rows[1:]
	}
	if len(l.rows) == 0 {
		return nil, !l.more
	}
	return l.rows[0].row, !l.more || l.asked > 0 && l.rows[0].place.compare(l.last) <= 0
}

func (l *line) add(r *row) {
	own := r.place()
	at, there := slices.BinarySearchFunc(l.rows, own, func(e inLine, p place) int { return e.place.compare(p) })
	if !there {
		l.rows = slices.Insert(l.rows, at, inLine{r, own})
	}
}

func (v *view) lineOf(g *gate, of wire.Line) *line {
	topic := of.Topic(g.name)
	if v.lines[topic] == nil {
		v.lines[topic] = &line{topic: topic, more: slices.Contains(g.Lines, of)}
	}
	return v.lines[topic]
}

// load reads a query and some gates, and returns the rows of each head.
func (v *view) load(q driver.Query, gates []wire.Gate) (heads [][]*row, found driver.Found, err error) {
	prefix := wire.GatePrefix(v.flow.cfg.Service)
	for _, name := range gates {
		if v.gates[name] == nil {
			v.gates[name], q.Keys = &gate{name: name}, append(q.Keys, prefix+string(name))
		}
	}
	q.Seqs = slices.DeleteFunc(q.Seqs, func(seq int64) bool { return v.rows[seq] != nil })
	if len(q.Heads)+len(q.Seqs)+len(q.Keys) == 0 {
		return nil, found, nil
	}
	sent := v.flow.cfg.Now()
	if found, err = v.read(q); err != nil {
		return nil, found, err
	}
	v.clock.sample(found.Now, sent, v.flow.cfg.Now())
	for _, record := range slices.Concat(found.Records, found.Page) {
		if name, ok := wire.ParseGate(strings.TrimPrefix(record.Key, prefix)); ok {
			g := &gate{name: name, stored: record.Value}
			// One that cannot be read is taken for none, and the sweep finds its lines.
			if json.Unmarshal(record.Value, &g.GateState) != nil {
				g.GateState = wire.GateState{}
			}
			v.gates[name] = g
		}
	}
	for i, stored := range found.Heads {
		heads = append(heads, v.adopt(stored))
		if _, _, isLine := wire.LineOf(q.Heads[i].Topic); isLine {
			v.fill(q.Heads[i], heads[i])
		}
	}
	v.adopt(found.Rows)
	return heads, found, nil
}

func (v *view) fill(h driver.Head, rows []*row) {
	l := cmp.Or(v.lines[h.Topic], &line{topic: h.Topic})
	v.lines[h.Topic], l.asked, l.more = l, h.Limit, len(rows) == h.Limit
	for _, r := range rows {
		if l.last = (place{r.Due, r.Seq}); r.to == l.topic {
			l.add(r)
		}
	}
}

// adopt keeps the first reading of each row. If that has become stale, the round cannot move it.
func (v *view) adopt(stored []driver.Row) []*row {
	rows := make([]*row, len(stored))
	for i, s := range stored {
		if rows[i] = v.rows[s.Seq]; rows[i] != nil {
			continue
		}
		r := &row{
			Row:   s,
			gates: wire.GatesIn(s.Metadata),
			mark:  v.flow.ruleOf(s.Metadata[wire.Command]),
			stuck: v.stuck[s.Seq],
			to:    s.Topic,
			due:   s.Due,
		}
		level := wire.Normal
		if r.mark != nil {
			r.fits, level = r.mark.mark == r.gates.Mark, r.mark.Level()
		}
		r.line = wire.Line{Queue: wire.WorkTopic(s.Topic), Level: wire.LevelIn(s.Metadata, level)}
		rows[i], v.rows[s.Seq], v.inOrder, v.ungated = r, r, append(v.inOrder, r), append(v.ungated, r)
	}
	return rows
}

// loadGates reads those of each row that has been read.
func (v *view) loadGates(more ...wire.Gate) error {
	for _, r := range v.ungated {
		more = append(more, r.gates.All()...)
	}
	v.ungated = nil
	_, _, err := v.load(driver.Query{}, more)
	return err
}

// changes returns what differs from the store.
func (v *view) changes() (c driver.Changes) {
	for _, r := range v.claims {
		c.Moves = append(c.Moves, driver.Move{Row: r.Row, To: r.to, Claim: true, Rewrite: r.rewritten})
	}
	for _, r := range v.inOrder {
		switch {
		case r.claimed || r.stuck:
		case r.deleted:
			c.Deletes = append(c.Deletes, r.Row)
		case r.to != r.Topic || r.due != r.Due || r.rewritten:
			c.Moves = append(c.Moves, driver.Move{Row: r.Row, To: r.to, Due: r.due, Rewrite: r.rewritten})
		}
	}
	prefix := wire.GatePrefix(v.flow.cfg.Service)
	for _, name := range slices.Sorted(maps.Keys(v.gates)) {
		g, keep := v.gates[name], driver.Forever
		g.Lines = slices.DeleteFunc(slices.Clone(g.Lines), func(of wire.Line) bool {
			first, known := v.lineOf(g, of).first()
			return first == nil && known
		})
		if len(g.Holders)+len(g.Lines) == 0 {
			keep = micros(max(0, g.Spent-v.clock.now))
		}
		if keep == 0 {
			if g.stored != nil {
				c.Unset = append(c.Unset, prefix+string(name))
			}
		} else if value := wire.Marshal(&g.GateState); !bytes.Equal(value, g.stored) {
			c.Set = append(c.Set, driver.Record{Key: prefix + string(name), Version: 1, Value: value, Keep: keep})
		}
	}
	c.Put, c.Tell = v.put, slices.Compact(slices.Sorted(slices.Values(v.tell)))
	return c
}

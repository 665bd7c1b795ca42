package sqlq

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// poll finds what no notice told of: long delays, expired leases, and all messages behind a pooler.
	poll = 500 * time.Millisecond
	// A search from the start of each topic is followed by a rest, so many times as long as it took, up to maxRest.
	restFactor = 10
	maxRest    = time.Minute
	// anyAge reaches back before any due time.
	anyAge = 1 << 62
)

// keepPolling asks, for all of this process's topics at once, which have a row that is due. The search is slow
// where an old snapshot keeps millions of deleted rows. It then runs less often, and nothing waits for it.
func (e *Engine) keepPolling() {
	var searching atomic.Bool
	ticker := time.NewTicker(poll)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-e.open.Done():
			return
		}
		if searching.Swap(true) {
			e.tellRecent()
			continue
		}
		e.goroutines.Go(func() {
			defer searching.Store(false)
			began := time.Now()
			if e.tellDue(background, anyAge) != nil {
				// The watchers log whatever is wrong.
				e.tellAll()
			}
			rest(began, e.open.Done())
		})
	}
}

func (e *Engine) tellRecent() {
	if e.tellDue(urgent, NoticeHorizon.Microseconds()) != nil {
		e.tellAll()
	}
}

// rest follows work that nobody waits for, and so bounds its share of the database.
func rest(began time.Time, interrupt <-chan struct{}) {
	driver.Sleep(min(restFactor*time.Since(began), maxRest), interrupt)
}

const dueWithin = ` AND due BETWEEN {now} - $1 AND {now} ORDER BY topic, state, due, seq LIMIT 1`

// tellDue tells of the first row of each watched topic and state that has fallen due in the last so many microseconds.
// It locks nothing.
func (e *Engine) tellDue(u use, age int64) error {
	watched := e.watched()
	if len(watched) == 0 {
		return nil
	}
	var found []driver.Notice
	collect := func(row Scanner) error {
		var n driver.Notice
		var state int
		err := row.Scan(&n.Topic, &state, &n.Due)
		n.State = driver.State(state)
		found = append(found, n)
		return err
	}
	err := e.connections.run(e.open, u, u.timeout(), func(ctx context.Context) error {
		if e.dialect.SearchesAtOnce {
			return e.db.Search(ctx, Search{
				`SELECT topic, state, due FROM {messages} {by due} WHERE topic = $2 AND state = $3` + dueWithin,
				each(watched, func(n *driver.Notice) []any { return []any{age, n.Topic, int64(n.State)} }),
			}, collect)
		}
		// Each query finds one, since a search for more would read all of a backlog.
		for rest := watched; len(rest) > 0; {
			before := len(found)
			among := rest
			if before > 0 && found[before-1].Topic == rest[0].Topic {
				// With other topics, the query would have a state that is done, and read all of its rows again.
				among = ofFirstTopic(rest)
			}
			query, args := firstDueAmong(among, age)
			if err := e.db.Query(ctx, e.dialect.SQL(query), args, collect); err != nil {
				return err
			}
			if len(found) == before {
				rest = rest[len(among):]
				continue
			}
			rest = slices.DeleteFunc(rest, func(n driver.Notice) bool {
				return n.Topic < found[before].Topic || n.Topic == found[before].Topic && n.State <= found[before].State
			})
		}
		return nil
	})
	for _, n := range found {
		e.tell(n)
	}
	return err
}

func ofFirstTopic(watched []driver.Notice) []driver.Notice {
	n := 1
	for n < len(watched) && watched[n].Topic == watched[0].Topic {
		n++
	}
	return watched[:n]
}

// firstDueAmong is the query for the first due row of some topics and states, which are in order.
// It may also find a state of one topic that only another has.
func firstDueAmong(watched []driver.Notice, age int64) (query string, args []any) {
	args = []any{age}
	var topics, states []string
	for i, n := range watched {
		if i == 0 || n.Topic != watched[i-1].Topic {
			args = append(args, n.Topic)
			topics = append(topics, "$"+strconv.Itoa(len(args)))
		}
		states = append(states, strconv.Itoa(int(n.State)))
	}
	slices.Sort(states)
	return `SELECT topic, state, due FROM {messages} {by due} WHERE topic IN (` + strings.Join(topics, ", ") +
		`) AND state IN (` + strings.Join(slices.Compact(states), ", ") + `)` + dueWithin, args
}

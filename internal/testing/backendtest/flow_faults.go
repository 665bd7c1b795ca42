package backendtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// RegisterFlow gives a worker process the commands under flow control. Each adds a line to
// the journal as it starts and as it returns: "start" or "end", the process, the key and the number.
func RegisterFlow(bus *async.Bus, journal *os.File) error {
	return testjobs.RegisterFlow(bus, testjobs.Keyed(func(ctx context.Context, key string, n int) error {
		_, err := fmt.Fprintln(journal, "start", os.Getpid(), key, n)
		time.Sleep(3 * time.Millisecond)
		if info, _ := async.InfoFrom(ctx); n%10 == 3 && info.Attempt == 1 {
			err = async.RetryAfter(errors.New("it wants a retry"), 20*time.Millisecond)
		}
		// One that has lost its lease may be running beside its successor.
		if errors.Is(context.Cause(ctx), async.ErrLeaseLost) {
			key = "lost:" + key
		}
		_, failure := fmt.Fprintln(journal, "end", os.Getpid(), key, n)
		return errors.Join(err, failure)
	}))
}

// event is a line of that journal.
type event struct {
	start        bool
	process, key string
	n            int
}

func (r *Rig) events(journal string) (list []event) {
	data, err := os.ReadFile(journal)
	r.Must(err)
	for line := range strings.Lines(string(data)) {
		if fields := strings.Fields(line); strings.HasSuffix(line, "\n") {
			n, err := strconv.Atoi(fields[3])
			r.Must(err)
			list = append(list, event{fields[0] == "start", fields[1], fields[2], n})
		}
	}
	return list
}

// SurviveKillsUnderFlowControl kills workers while sequences, limits and duplicates have a backlog, and
// each key's caller goes on sending.
// spawn starts a process that has called [RegisterFlow], and leftovers counts the rows and the records of flow control.
func (r *Rig) SurviveKillsUnderFlowControl(spawn func(journal string) *testserver.Process, leftovers func() int) {
	const keys, each, kills = 3, 100, 6
	journal := filepath.Join(r.TempDir(), "journal")
	r.Must(os.WriteFile(journal, nil, 0o600))
	workers := []*testserver.Process{spawn(journal), spawn(journal), spawn(journal)}
	bus, jobs := r.FlowProducer()
	var callers sync.WaitGroup
	for kind, send := range map[string]func(context.Context, string, int) error{
		"order":      jobs.Ordered,
		"limit":      jobs.Limited,
		"duplicates": jobs.Newest,
	} {
		for k := range keys {
			callers.Go(func() {
				for n := range each {
					if err := send(r.Context(), fmt.Sprint(kind, k), n); err != nil {
						r.Error(err)
					}
					time.Sleep(2 * time.Millisecond)
				}
			})
		}
	}
	for round := range kills {
		r.Eventually("more have run", func() bool {
			return len(r.events(journal)) >= (round+1)*2*2*keys*each/(kills+2)
		})
		workers[round%3].Kill()
		workers[round%3] = spawn(journal)
	}
	callers.Wait()
	r.Eventually("all have ended, and left nothing", func() bool {
		return len(r.Backlog(bus, query{})) == 0 && leftovers() == 0
	})
	ran := r.checkEvents(r.events(journal))
	for k := range keys {
		ordered, limited := len(ran[fmt.Sprint("order", k)]), len(ran[fmt.Sprint("limit", k)])
		if ordered != each || limited != each || !ran[fmt.Sprint("duplicates", k)][each-1] {
			r.Errorf("of the key %d, %d ordered and %d limited commands ran, and of its duplicates %v",
				k, ordered, limited, ran[fmt.Sprint("duplicates", k)])
		}
	}
}

// checkEvents holds a journal against order and limits, and returns the numbers of each key that have returned.
func (r *Rig) checkEvents(events []event) map[string]map[int]bool {
	// A try counts only if it has returned with its lease. The others' processes were killed at some unknown time.
	counts, open := make([]bool, len(events)), map[event]int{}
	for i, e := range events {
		if start := (event{true, e.process, e.key, e.n}); e.start {
			open[start] = i
		} else if at, ok := open[start]; ok {
			counts[at], counts[i] = true, true
			delete(open, start)
		}
	}
	ran, running, highest := map[string]map[int]bool{}, map[string]int{}, map[string]int{}
	for i, e := range events {
		switch {
		case !counts[i]:
		case !e.start:
			running[e.key]--
		default:
			if ran[e.key] == nil {
				ran[e.key] = map[int]bool{}
			}
			running[e.key]++
			ordered := strings.HasPrefix(e.key, "order")
			if ordered && (running[e.key] > 1 || e.n < highest[e.key]) ||
				strings.HasPrefix(e.key, "limit") && running[e.key] > 2 {
				r.Fatalf("%+v started after %d, and made %d at once", e, highest[e.key], running[e.key])
			}
			ran[e.key][e.n], highest[e.key] = true, max(highest[e.key], e.n)
		}
	}
	return ran
}

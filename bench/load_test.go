package bench

import (
	"context"
	"crypto/rand"
	"flag"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// entrant is one library, set up in one way on one server.
type entrant struct {
	name string
	// open returns an empty queue, which does not consume yet, and ends with t.
	open func(t testing.TB, run method) queue
}

type queue struct {
	// send returns once the command is accepted, or for a call that waits, answered.
	send  func(ctx context.Context, n int, text string) error
	start func()
	// fill queues the commands up to n, for a peer that has a quicker way than send.
	fill func(n int, text string)
}

const (
	callers = 32
	workers = 32
	// The JSON of a command has about 20 bytes besides its text.
	small = 200 - 20
	large = 64<<10 - 20
)

// workload is how commands are sent. A round is sized to last for length.
type workload struct {
	callers, size int
	length        time.Duration
}

var (
	mainLoad  = workload{callers, small, 3 * time.Second}
	shortLoad = workload{callers, small, time.Second}
	oneCaller = workload{1, small, time.Second}
	largeLoad = workload{callers, large, time.Second}
)

func init() {
	flag.DurationVar(&mainLoad.length, "length", mainLoad.length, "how long a round of the main load lasts")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tally notes when each of n commands first ran.
type tally struct {
	began time.Time
	ran   []atomic.Int64
	left  atomic.Int64
	done  chan struct{}
}

func newTally(n int) *tally {
	t := &tally{began: time.Now(), ran: make([]atomic.Int64, n), done: make(chan struct{})}
	t.left.Store(int64(n))
	return t
}

func (t *tally) now() int64 { return int64(time.Since(t.began)) + 1 }

func (t *tally) run(n int) {
	if t.ran[n].CompareAndSwap(0, t.now()) && t.left.Add(-1) == 0 {
		close(t.done)
	}
}

// wait fails the benchmark unless every command runs.
func (t *tally) wait(tb testing.TB) {
	select {
	case <-t.done:
	case <-time.After(5 * time.Minute):
		tb.Fatalf("%d of %d commands never ran", t.left.Load(), len(t.ran))
	}
}

// waitFor fails it unless one command runs.
func (t *tally) waitFor(tb testing.TB, n int) { await(tb, func() bool { return t.ran[n].Load() != 0 }) }

func await(t testing.TB, haveRun func() bool) {
	for deadline := time.Now().Add(time.Minute); !haveRun(); time.Sleep(time.Millisecond) {
		if t.Failed() || time.Now().After(deadline) {
			t.Fatal("a command never ran")
		}
	}
}

// textOf returns random letters, which no database can compress.
func textOf(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()[:size]
}

// sendAll sends the commands from to to-1. before, if set, is called ahead of each.
func sendAll(t testing.TB, q queue, from, to, callers, size int, before func(n int)) {
	text := textOf(size)
	var next atomic.Int64
	var calling sync.WaitGroup
	for range callers {
		calling.Go(func() {
			for n := from + int(next.Add(1)) - 1; n < to; n = from + int(next.Add(1)) - 1 {
				if before != nil {
					before(n)
				}
				if err := q.send(context.Background(), n, text); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	calling.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// warm returns a consuming queue that has run command 0, and so has its connections.
func warm(t testing.TB, e entrant, tally *tally) queue {
	q := e.open(t, tally.run)
	q.start()
	sendAll(t, q, 0, 1, 1, small, nil)
	tally.waitFor(t, 0)
	// Whatever an entrant sets up in the background is not timed.
	time.Sleep(300 * time.Millisecond)
	return q
}

// rate is commands a second, from the first call to the last method.
func rate(t testing.TB, e entrant, n, callers, size int) float64 {
	return within(t, func(t testing.TB) float64 {
		tally := newTally(n + 1)
		q := warm(t, e, tally)
		began := time.Now()
		sendAll(t, q, 1, n+1, callers, size, nil)
		tally.wait(t)
		return float64(n) / time.Since(began).Seconds()
	})
}

// throughput returns a measurement whose first use is a warm-up, which also finds the size of a round.
func throughput(t testing.TB, e entrant, w workload) func() float64 {
	n := 0
	return func() float64 {
		for trial := 200; n == 0; {
			r := rate(t, e, trial, w.callers, w.size)
			if float64(trial) > r*w.length.Seconds()*2/3 {
				n = max(trial, int(r*w.length.Seconds()))
			}
			trial = max(2*trial, int(r*w.length.Seconds()))
		}
		return rate(t, e, n, w.callers, w.size)
	}
}

// draining measures commands a second, from the start of the workers to the last method of a backlog.
func draining(t testing.TB, e entrant, backlog int) *row {
	return single(e.name, func() float64 {
		return within(t, func(t testing.TB) float64 {
			tally := newTally(backlog)
			q := e.open(t, tally.run)
			if q.fill != nil {
				q.fill(backlog, textOf(small))
			} else {
				sendAll(t, q, 0, backlog, 1000, small, nil)
			}
			began := time.Now()
			q.start()
			tally.wait(t)
			return float64(backlog) / time.Since(began).Seconds()
		})
	})
}

// latency is the median and the 99th percentile of the time from call to method, in milliseconds, at a steady rate.
func latency(t testing.TB, e entrant, perSecond float64) []float64 {
	return within(t, func(t testing.TB) []float64 {
		n := int(perSecond * 2)
		tally, called := newTally(n+1), make([]int64, n+1)
		q := warm(t, e, tally)
		began := time.Now()
		sendAll(t, q, 1, n+1, callers, small, func(n int) {
			time.Sleep(time.Until(began.Add(time.Duration(float64(n) / perSecond * float64(time.Second)))))
			called[n] = tally.now()
		})
		tally.wait(t)
		took := make([]float64, n)
		for i := range took {
			took[i] = float64(tally.ran[i+1].Load()-called[i+1]) / float64(time.Millisecond)
		}
		slices.Sort(took)
		return []float64{took[n/2], took[n*99/100]}
	})
}

// round is a testing.TB whose clean-ups run at the end of one measurement.
type round struct {
	testing.TB
	cleanups []func()
}

func (r *round) Cleanup(fn func()) { r.cleanups = append(r.cleanups, fn) }

func within[T any](t testing.TB, measure func(testing.TB) T) T {
	r := &round{TB: t}
	defer func() {
		for _, fn := range slices.Backward(r.cleanups) {
			fn()
		}
	}()
	return measure(r)
}

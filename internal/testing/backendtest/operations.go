package backendtest

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// Overview returns what the admin page would show.
func (r *Rig) Overview(bus *async.Bus) report.Overview {
	r.Helper()
	inspector, err := bus.AsyncInspector()
	r.Must(err)
	return inspector.Overview(r.Context())
}

// Ready returns why the health probe would fail.
func (r *Rig) Ready(bus *async.Bus) error {
	r.Helper()
	inspector, err := bus.AsyncInspector()
	r.Must(err)
	return inspector.Ready(r.Context())
}

// Every worker is busy, and so is the pool or the one writer, with more commands waiting.
func busyIsReady(r *Rig) {
	release := make(chan struct{})
	defer close(release)
	record, tries := Record(func(context.Context, int) error { <-release; return nil })
	bus := r.Bus(async.Config{})
	r.SendAll(r.Context(), testjobs.Func(testjobs.NewAtomicProducer(bus).Do), 0, 40, 8)
	r.Must(errors.Join(testjobs.RegisterAtomic(bus, record), bus.Start(r.Context())))
	Receive(r, tries)
	for range 2 {
		r.Must(r.Ready(bus))
	}
}

func flippingTheSwitchRunsEachCallOnce(r *Rig) {
	var runs sync.Map
	var ran, inline, sent atomic.Int64
	bus := r.Worker(async.Config{}, func(ctx context.Context, n int) error {
		if _, again := runs.LoadOrStore(n, true); again {
			r.Errorf("job %d ran twice", n)
		}
		if info, _ := async.InfoFrom(ctx); info.MaxAttempts == 1 {
			inline.Add(1)
			// A caller that never blocks would starve the rest of the test.
			time.Sleep(time.Millisecond)
		}
		ran.Add(1)
		return nil
	})
	const callers = 8
	var calling sync.WaitGroup
	ctx, stop := context.WithCancel(r.Context())
	for range callers {
		calling.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				if err := testjobs.NewJobsProducer(bus).Do(r.Context(), int(sent.Add(1))); err != nil {
					r.Error(err)
				}
			}
		})
	}
	for flip := range 100 {
		if err := bus.SetMode(ctx, "do", []async.Mode{async.Inline, async.Queued}[flip%2]); err != nil {
			r.Error(err)
		}
		for target := sent.Load() + callers + 1; sent.Load() < target; {
			time.Sleep(time.Millisecond)
		}
	}
	stop()
	calling.Wait()
	r.Eventually("each call has run", func() bool { return ran.Load() >= sent.Load() })
	r.Must(bus.Close())
	if inline.Load() == 0 || inline.Load() == sent.Load() {
		r.Errorf("%d of %d calls ran inline", inline.Load(), sent.Load())
	}
}

func aPauseHoldsCommandsAndLetsRunningOnesFinish(r *Rig) {
	release := make(chan struct{})
	fn, tries := Record(func(ctx context.Context, n int) error {
		if n == 0 {
			select {
			case <-release:
			case <-ctx.Done():
				r.Error("the pause cancelled a running command")
			}
		}
		return nil
	})
	bus := r.Worker(async.Config{Workers: 4}, fn)
	jobs := testjobs.NewJobsProducer(bus)
	r.Must(jobs.Do(r.Context(), 0))
	Receive(r, tries)
	r.Must(bus.PauseQueue(r.Context(), async.MainQueue))
	const held = 10
	for n := 1; n <= held; n++ {
		r.Must(jobs.Do(r.Context(), n))
	}
	r.Must(jobs.Heavy(r.Context(), -1))
	if try := Receive(r, tries); try.N != -1 {
		r.Errorf("job %d ran on a paused queue", try.N)
	}
	r.Eventually("the held commands are counted", func() bool {
		q := r.Overview(bus).Queues[0]
		return q.Paused && (q.Waiting == nil || q.Waiting.N == held)
	})
	if len(tries) > 0 {
		r.Errorf("job %d ran on a paused queue", (<-tries).N)
	}
	r.Must(bus.ResumeQueue(r.Context(), async.MainQueue))
	// A foreign subscriber may deliver nothing while one message is out.
	if !declares(r.Open(r), "Leases") {
		close(release)
	} else {
		defer close(release)
	}
	seen := map[int]bool{0: true}
	for range held {
		try := Receive(r, tries)
		if seen[try.N] || try.Attempt != 1 {
			r.Errorf("%+v", try)
		}
		seen[try.N] = true
	}
}

func controlsReachOtherProcessesAndPersist(r *Rig) {
	mode := func(bus *async.Bus) (mode string, paused bool) {
		o := r.Overview(bus)
		for _, c := range o.Commands {
			if c.Name == "do" {
				mode = c.Mode
			}
		}
		return mode, o.Queues[1].Paused
	}
	declined := func(context.Context, int) error { return testjobs.ErrDeclined }
	worker, web := r.Worker(async.Config{}, declined), r.Bus(async.Config{})
	r.Eventually("the worker's commands are known", func() bool { return len(r.Overview(web).Commands) > 0 })
	r.Must(errors.Join(web.SetMode(r.Context(), "testjobs.Jobs", async.Inline), web.PauseQueue(r.Context(), "heavy")))
	r.Eventually("the worker's calls run inline", func() bool {
		return testjobs.NewJobsProducer(worker).Thrice(r.Context(), 1) != nil
	})
	r.Must(errors.Join(worker.Close(), web.Close()))

	restarted := r.Bus(async.Config{})
	r.Must(testjobs.RegisterJobs(restarted, testjobs.Func(declined)))
	if err := testjobs.NewJobsProducer(restarted).Thrice(r.Context(), 1); !errors.Is(err, testjobs.ErrDeclined) {
		r.Errorf("the first call after a restart gave %v", err)
	}
	if got, paused := mode(restarted); got != "inline" || !paused {
		r.Errorf("after a restart the mode is %q, and paused is %t", got, paused)
	}
}

func restartsRepeatNoTick(r *Rig) {
	const every, lasting = 50 * time.Millisecond, 2 * time.Second
	fn, tries := Record(nil)
	cfg := async.Config{Timers: map[string]async.TimerConfig{"tick": {Every: every, Instances: 2}}}
	replicas := []*async.Bus{r.Ticker(cfg, fn), r.Ticker(cfg, fn), r.Ticker(cfg, fn)}
	random := rand.New(rand.NewPCG(1, 2))
	for end := time.Now().Add(lasting); time.Now().Before(end) || len(tries) < 10; {
		time.Sleep(time.Duration(random.Int64N(int64(lasting / 10))))
		i := random.IntN(len(replicas))
		r.Must(replicas[i].Close())
		replicas[i] = r.Ticker(cfg, fn)
	}
	for _, bus := range replicas {
		r.Must(bus.Close())
	}
	seen := map[[2]int64]bool{}
	for range len(tries) {
		try := <-tries
		key := [2]int64{try.Tick.UnixNano(), int64(try.Instance)}
		if seen[key] || !try.Tick.Equal(try.Tick.Truncate(every)) {
			r.Errorf("a second or a stray tick: %+v", try)
		}
		seen[key] = true
	}
}

// TickThroughRestarts runs three processes with a one-second timer for a minute, and
// stops or kills one every few seconds. No tick may be sent twice.
func (f *Fleet) TickThroughRestarts() {
	f.Queue += timedSuffix
	replicas := []*testserver.Process{f.Spawn(), f.Spawn(), f.Spawn()}
	random, restarts := rand.New(rand.NewPCG(1, 2)), 0
	for end := time.Now().Add(time.Minute); time.Now().Before(end); restarts++ {
		time.Sleep(time.Duration(random.Int64N(int64(3 * time.Second))))
		i := random.IntN(len(replicas))
		if restarts%2 == 0 {
			replicas[i].Kill()
		} else {
			// One that is just starting has no handler for the signal yet.
			_ = replicas[i].Interrupt()
		}
		replicas[i] = f.Spawn()
	}
	ticks, redelivered := map[int]bool{}, 0
	for line, runs := range f.Runs() {
		if ticks[line>>16] {
			f.Errorf("the tick of %v was sent twice", time.Unix(int64(line>>16), 0))
		}
		ticks[line>>16], redelivered = true, redelivered+runs-1
	}
	f.Logf("%d ticks, %d restarts", len(ticks), restarts)
	if len(ticks) < 2 {
		f.Error("the timer did not tick")
	}
	// Every other restart is a kill, and the timer has one tick under way at a time.
	ExpectDuplicates(f, redelivered, (restarts+1)/2)
}

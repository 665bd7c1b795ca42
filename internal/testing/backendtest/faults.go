package backendtest

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// JobsPerRound is how many jobs [Fleet.SurviveKills] sends from one kill to the next.
const JobsPerRound = 1000

// advance lets step more jobs be sent, and returns while that is under way and workers are busy.
func (f *Fleet) advance(l *load, step int) {
	f.Helper()
	target, ran := l.raise(step), len(f.Runs())
	f.Eventually("jobs are accepted and run", func() bool { return l.count() >= target-step/2 && len(f.Runs()) > ran })
}

// settle waits until each accepted job has run, and returns the number of extra runs.
func (f *Fleet) settle(l *load) (duplicates int) {
	f.Helper()
	f.Eventually("all jobs are accepted", func() bool { return l.count() >= l.limit })
	l.stop()
	lost, unknown, refused := math.MaxInt, 0, 0
	var runs map[int]int
	for deadline := time.Now().Add(patience); lost > 0 &&
		time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		lost, runs = 0, f.Runs()
		for n, err := range l.outcomes {
			if err == nil && runs[n] == 0 {
				lost++
			}
		}
	}
	for n, err := range l.outcomes {
		duplicates += max(0, runs[n]-1)
		switch {
		case errors.Is(err, async.ErrMayRun):
			unknown++
		case err != nil && runs[n] > 0:
			f.Errorf("job %d ran, though its call said that nothing was queued: %v", n, err)
		case err != nil:
			refused++
		}
	}
	f.Logf("accepted %d, accepted and never run %d, ErrMayRun %d, refused %d", l.accepted, lost, unknown, refused)
	if lost > 0 {
		f.Errorf("%d accepted jobs never ran", lost)
	}
	return duplicates
}

// SurviveKills sends 10,000 jobs while it kills workers eight times with
// SIGKILL, and twice calls crash. That must call busy, which returns with jobs
// under way, and then kill the server and bring it back. It is nil
// if there is no server. No job may be lost, and [DuplicateLimit] bounds the extra runs.
func (f *Fleet) SurviveKills(crash func(busy func())) {
	testserver.Long(f)
	var workerKills, serverKills int
	workers := []*testserver.Process{f.Spawn(), f.Spawn()}
	l := f.startLoad()
	for round := range 10 {
		busy := func() { f.advance(l, JobsPerRound) }
		switch {
		case round != 3 && round != 7:
			busy()
			workers[round%2].Kill()
			workers[round%2] = f.Spawn()
			workerKills++
		case crash == nil:
			busy()
		default:
			if f.ForgottenAcks > 0 {
				// Workers that lag would run several rounds just before the kill.
				f.Eventually("the workers have caught up", func() bool { return len(f.Runs()) >= l.limit })
			}
			crash(busy)
			serverKills++
			// One that was just starting has found no server.
			for i, worker := range workers {
				if worker.Ended() {
					workers[i] = f.Spawn()
				}
			}
		}
	}
	ExpectDuplicates(f, f.settle(l),
		DuplicateLimit(workerKills, serverKills, loadCallers)+serverKills*f.ForgottenAcks+workerKills*f.UnsentAcks)
}

// SurviveAKill is the short form of [Fleet.SurviveKills]. It kills two workers once, and calls crash once.
// endLeases, unless it is nil, is called while no worker is alive, so that the test waits for no lease.
func (f *Fleet) SurviveAKill(crash func(busy func()), endLeases func()) {
	const jobs = 400
	workers := []*testserver.Process{f.Spawn(), f.Spawn()}
	killWorkers := func() {
		for _, worker := range workers {
			worker.Kill()
		}
		if endLeases != nil {
			endLeases()
		}
		workers = []*testserver.Process{f.Spawn(), f.Spawn()}
	}
	l := f.startLoad()
	f.advance(l, jobs)
	killWorkers()
	serverKills := 0
	if crash != nil {
		crash(func() { f.advance(l, jobs) })
		serverKills++
		// The server may have given out leases that no worker has heard of.
		// One that was just starting has found no server.
		killWorkers()
	}
	f.advance(l, jobs)
	workerKills := 2 * (1 + serverKills)
	limit := DuplicateLimit(workerKills, serverKills,
		loadCallers) + serverKills*f.ForgottenAcks + workerKills*f.UnsentAcks
	ExpectDuplicates(f, f.settle(l), limit)
}

// Restarting is the crash of a single server.
func Restarting(server *testserver.Server) func(busy func()) {
	return func(busy func()) {
		busy()
		server.Kill()
		server.Start()
	}
}

// SurviveRestarts stops the one worker gracefully twenty times under load. No job may be lost or run twice.
func (f *Fleet) SurviveRestarts() {
	testserver.Long(f)
	l := f.startLoad()
	for range 20 {
		worker := f.Spawn()
		f.advance(l, 400)
		f.Must(worker.Interrupt())
	}
	f.Spawn()
	ExpectDuplicates(f, f.settle(l), 0)
}

// SurviveAFatalJob sends a job that calls os.Exit among others, and restarts the worker as a supervisor would.
func (f *Fleet) SurviveAFatalJob() {
	testserver.Long(f)
	const others = 60
	jobs := f.Producer()
	for n := 1; n <= others; n++ {
		f.Must(jobs.Do(f.Context(), n))
		if n == others/2 {
			f.Must(jobs.Do(f.Context(), fatalJob))
		}
	}
	dead := f.Bus(async.Config{}).DeadLetters()
	worker := f.Spawn()
	var page async.DeadPage
	for crashes := 0; len(page.Letters) == 0; crashes++ {
		f.Eventually("the worker dies or gives the job up", func() bool {
			var err error
			page, err = dead.List(f.Context(), async.DeadQuery{})
			f.Must(err)
			return worker.Ended() || len(page.Letters) > 0
		})
		if crashes > 10 {
			f.Fatal("the job keeps killing workers")
		}
		if worker.Ended() {
			worker = f.Spawn()
		}
	}
	f.Eventually("the other jobs have run", func() bool { return len(f.Runs()) == others })
	letter := page.Letters[0]
	if len(page.Letters) != 1 || letter.Reason != async.DeadCrashed || string(letter.Payload) != `{"n":-99}` {
		f.Errorf("dead letters: %+v", page.Letters)
	}
}

// CountACrash has a job kill its worker, and checks that the backend says so when it delivers that again.
func (f *Fleet) CountACrash() {
	f.Must(f.Producer().Do(f.Context(), fatalJob))
	Receive(f, f.Spawn().Exited())
	logger, logged := LogLines()
	record, tries := Record(nil)
	f.Worker(async.Config{Logger: logger}, record)
	try, line := Receive(f, tries), Receive(f, logged)
	if try.Attempt != 1 || !strings.Contains(line, "1 of 10 times") {
		f.Errorf("it ran as %+v, and logged %s", try, line)
	}
}

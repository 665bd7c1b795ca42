package backendtest

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// workerFlag turns a test binary into a worker process.
const workerFlag = "-be-a-worker"

// fatalJob kills the worker process that runs it.
const fatalJob = -99

// timedSuffix ends the queue of workers that also run a timer. A tick's line
// in the journal has its second, and in the low 16 bits a digest of its ID.
const timedSuffix = "-timed"

// Main is the TestMain of a backend's tests. It fails them if a goroutine is
// left at the end, and lets them start worker processes, which connect with open.
func Main(m *testing.M, open func(ctx context.Context, url string) (async.Backend, error), leaks ...goleak.Option) {
	MainWith(m, func(ctx context.Context, args []string) error {
		if args[3] == replaying {
			return replay(ctx, open, args[0], args[1])
		}
		return work(ctx, open, args[0], args[1], args[2], args[3], args[4])
	}, leaks...)
}

// MainWith is like [Main], for workers that [SpawnWorker] starts. An interrupt ends their context.
func MainWith(m *testing.M, worker func(ctx context.Context, args []string) error, leaks ...goleak.Option) {
	if !BeWorker(worker) {
		slog.SetDefault(slog.New(slog.DiscardHandler))
		goleak.VerifyTestMain(m, leaks...)
	}
}

// BeWorker runs worker, and reports true, in a process that [SpawnWorker] has started.
func BeWorker(worker func(ctx context.Context, args []string) error) bool {
	if len(os.Args) < 2 || os.Args[1] != workerFlag {
		return false
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := worker(ctx, os.Args[2:])
	stop()
	if err != nil {
		log.Fatal(err)
	}
	return true
}

// replaying, in place of a number of workers, makes a process that replays the dead letters.
const replaying = "replay"

func replay(ctx context.Context, open func(context.Context, string) (async.Backend, error), url, queue string) error {
	backend, err := open(ctx, url)
	if err != nil {
		return err
	}
	bus, err := async.New(backend, async.Config{Queue: queue})
	if err == nil {
		_, err = bus.DeadLetters().ReplayCommand(ctx, "do")
	}
	return errors.Join(err, backend.Close())
}

// work adds a line to the journal for each job that it has run.
func work(
	ctx context.Context, open func(context.Context, string) (async.Backend, error),
	url, queue, journal, workers, storeURL string,
) error {
	width, err := strconv.Atoi(workers)
	if err != nil {
		return err
	}
	out, err := os.OpenFile(journal, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	backend, err := open(context.Background(), url)
	if err != nil {
		return err
	}
	defer func() { _ = backend.Close() }()
	cfg := async.Config{Queue: queue, Workers: width}
	if storeURL != "" {
		store, err := open(context.Background(), storeURL)
		if err != nil {
			return err
		}
		defer func() { _ = store.Close() }()
		cfg.Store = store.(async.Store)
	}
	bus, err := async.New(backend, cfg)
	if err != nil {
		return err
	}
	if err := testjobs.RegisterJobs(bus, testjobs.Func(func(ctx context.Context, n int) error {
		time.Sleep(2 * time.Millisecond)
		if n == fatalJob {
			os.Exit(3)
		}
		// Some go through a retry, so that faults hit that path too.
		if info, _ := async.InfoFrom(ctx); n%20 == 0 && info.Attempt == 1 {
			return async.RetryAfter(fmt.Errorf("job %d wants a retry", n), 100*time.Millisecond)
		}
		_, err := fmt.Fprintln(out, n)
		return err
	})); err != nil {
		return err
	}
	if strings.HasSuffix(queue, timedSuffix) {
		if err := testjobs.RegisterClock(bus, testjobs.Func(func(ctx context.Context, _ int) error {
			info, _ := async.InfoFrom(ctx)
			_, err := fmt.Fprintln(out, info.Tick.Unix()<<16|int64(crc32.ChecksumIEEE([]byte(info.ID))>>16))
			return err
		})); err != nil {
			return err
		}
	}
	return bus.Run(ctx)
}

// Fleet is the worker processes of one test.
type Fleet struct {
	*Rig
	// Workers is the Config.Workers of each process.
	Workers int
	// ForgottenAcks is how many more jobs may run again after each kill of the server,
	// if that hands out new jobs before it has stored the acks of the old.
	ForgottenAcks int
	// UnsentAcks is the same for each kill of a worker, if its client sends acks at intervals.
	UnsentAcks int
	// StoreURL, if set, is opened like the backend's, for a store beside that.
	StoreURL string

	url, journal string
	// runs is what the first read bytes of the journal say.
	runs map[int]int
	read int
}

// NewFleet returns a fleet with no processes yet, which will connect to url.
func NewFleet(r *Rig, url string) *Fleet {
	f := &Fleet{Rig: r, url: url, journal: filepath.Join(r.TempDir(), "journal"), runs: map[int]int{}}
	r.Must(os.WriteFile(f.journal, nil, 0o600))
	return f
}

// Spawn starts a worker process.
func (f *Fleet) Spawn() *testserver.Process {
	f.Helper()
	return SpawnWorker(f, f.url, f.Queue, f.journal, strconv.Itoa(f.Workers), f.StoreURL)
}

// SpawnWorker starts the test binary as a worker process.
func SpawnWorker(t testing.TB, args ...string) *testserver.Process {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self, append([]string{workerFlag}, args...)...)
	// A race in a worker is reported in a file, since the worker may be killed.
	races := filepath.Join(t.TempDir(), "race")
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0 log_path="+races)
	t.Cleanup(func() {
		reports, _ := filepath.Glob(races + ".*")
		for _, name := range reports {
			report, _ := os.ReadFile(name)
			t.Errorf("%s", report)
		}
	})
	return testserver.Spawn(t, cmd)
}

// Runs returns how often each job has run.
// Tests poll it, so it parses only new lines, and updates the map that it last returned.
func (f *Fleet) Runs() map[int]int {
	data, err := os.ReadFile(f.journal)
	f.Must(err)
	for line := range strings.Lines(string(data[f.read:])) {
		if digits, whole := strings.CutSuffix(line, "\n"); whole {
			n, err := strconv.Atoi(digits)
			f.Must(err)
			f.runs[n]++
			f.read += len(line)
		}
	}
	return f.runs
}

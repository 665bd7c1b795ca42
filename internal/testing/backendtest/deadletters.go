package backendtest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// FillDead makes dead letters of jobs 0 to do-1, and of as many heavy ones. It
// returns the worker, which runs each replay to success and reports it.
func (r *Rig) FillDead(do, heavy int) (*async.Bus, <-chan Try) {
	r.Helper()
	var mended atomic.Bool
	record, tries := Record(nil)
	bus := r.Worker(async.Config{}, func(ctx context.Context, n int) error {
		if !mended.Load() {
			return async.Permanent(errors.New("broken"))
		}
		return record(ctx, n)
	})
	jobs := r.Producer()
	for n := range do {
		r.Must(jobs.Do(r.Context(), n))
	}
	for n := range heavy {
		r.Must(jobs.Heavy(r.Context(), n))
	}
	r.AwaitDead(bus, do+heavy)
	mended.Store(true)
	return bus, tries
}

// PlantDead publishes dead letters of jobs 1 to count, faster than a worker would make them.
func (r *Rig) PlantDead(count int) {
	backend := r.Open(r)
	r.SendAll(r.Context(), testjobs.Func(func(_ context.Context, n int) error {
		msg := message.NewMessage(watermill.NewUUID(), fmt.Appendf(nil, `{"n":%d}`, n))
		now := time.Now().UTC().Format(time.RFC3339Nano)
		msg.Metadata = message.Metadata{
			"async-command":     "do",
			"async-sent":        now,
			"async-dead-reason": "permanent",
			"async-dead-error":  "broken",
			"async-dead-at":     now,
		}
		return backend.Publish(r.Queue+".dead", msg)
	}), 1, count+1, 256)
}

// SurviveAKilledReplay kills processes in the middle of replaying. Each dead letter must run in the end.
// inHand is how many letters a process may have queued again and not yet removed, which then run twice.
func (f *Fleet) SurviveAKilledReplay(inHand int) {
	testserver.Long(f)
	const letters, kills = 3000, 2
	f.PlantDead(letters)
	bus := f.Bus(async.Config{})
	waiting := func() int { return f.Overview(bus).Queues[0].Waiting.N }
	for range kills {
		before, replayer := waiting(), SpawnWorker(f, f.url, f.Queue, f.journal, replaying)
		for waiting() == before && !replayer.Ended() {
			time.Sleep(time.Millisecond)
		}
		replayer.Kill()
	}
	f.Logf("%d of %d were replayed before the kills", waiting(), letters)
	// The short lease was for the replayers. If the worker lost one, that would make a duplicate too.
	f.url, _ = WithLease(f.url)
	f.Workers = 256
	f.Spawn()
	f.Eventually("each has run", func() bool {
		_, err := bus.DeadLetters().ReplayCommand(f.Context(), "do")
		f.Must(err)
		return len(f.Runs()) == letters
	})
	duplicates := 0
	for _, runs := range f.Runs() {
		duplicates += runs - 1
	}
	ExpectDuplicates(f, duplicates, kills*inHand)
}

func oneDatabaseOpenedTwice(r *Rig) {
	r.OpenStore = StoreOf(r.Open)
	bus, _ := r.FillDead(2, 0)
	page, err := bus.DeadLetters().List(r.Context(), async.DeadQuery{})
	if shown := r.Overview(bus).Queues[0].Dead; err != nil || len(page.Letters) != 2 || shown.N != 2 {
		r.Errorf("%d are listed, and %v counted: %v", len(page.Letters), shown, err)
	}
}

func deadLetters(r *Rig) {
	ctx := r.Context()
	_, tries := r.FillDead(7, 5)
	// Another process, with no routes.
	dead := r.Bus(async.Config{Queues: map[string]async.QueueConfig{"heavy": {}}}).DeadLetters()
	expectCount := func(command string, want int) {
		r.Helper()
		if n, err := dead.Count(ctx, command); n != want || err != nil {
			r.Errorf("Count(%q) = %d, %v; want %d", command, n, err, want)
		}
	}
	expectCount("do", 7)
	expectCount("nobody", 0)

	var all []async.DeadLetter
	ids := map[string]bool{}
	for query, pages := (async.DeadQuery{Limit: 4}), 1; ; pages++ {
		page, err := dead.List(ctx, query)
		r.Must(err)
		for _, letter := range page.Letters {
			all, ids[letter.ID] = append(all, letter), true
		}
		if query.Cursor = page.Next; page.Next == "" {
			if pages != 3 || len(all) != 12 || len(ids) != 12 {
				r.Fatalf("%d pages had %d letters with %d IDs", pages, len(all), len(ids))
			}
			break
		}
	}
	if page, err := dead.List(ctx, async.DeadQuery{Command: "heavy"}); len(page.Letters) != 5 || err != nil {
		r.Errorf("listed %d heavy ones, %v", len(page.Letters), err)
	}

	last, err := dead.Get(ctx, all[11].ID)
	r.Must(err)
	if last.Command != "heavy" || last.Queue != "heavy" || last.Reason != async.DeadPermanent ||
		last.Error != "broken" || last.Attempts != 1 || last.DiedAt.IsZero() ||
		string(last.Payload) != string(all[11].Payload) {
		r.Errorf("got %+v", last)
	}
	r.Must(dead.Replay(ctx, last.ID))
	if try := Receive(r, tries); try.ID != last.ID || try.Attempt != 1 || try.Command != "heavy" {
		r.Errorf("the replay is %+v", try)
	}
	r.Must(dead.Delete(ctx, all[0].ID))
	_, err = dead.Get(ctx, all[0].ID)
	for _, err := range []error{err, dead.Replay(ctx, last.ID), dead.Delete(ctx, all[0].ID)} {
		if !errors.Is(err, async.ErrNotFound) {
			r.Errorf("got %v for a letter that is gone", err)
		}
	}
	if _, err := dead.DeleteCommand(ctx, ""); err == nil || dead.Delete(ctx, "") == nil {
		r.Error("an empty name was accepted")
	}
	if n, err := dead.DeleteCommand(ctx, "heavy"); n != 4 || err != nil {
		r.Errorf("deleted %d, %v", n, err)
	}
	expectCount("", 6)
	if n, err := dead.ReplayCommand(ctx, "do"); n != 6 || err != nil {
		r.Errorf("replayed %d, %v", n, err)
	}
	for range 6 {
		Receive(r, tries)
	}
	expectCount("", 0)
}

func concurrentReplays(r *Rig) {
	const letters = 30
	r.FillDead(letters, 0)
	var replayed atomic.Int64
	var wg sync.WaitGroup
	for range 3 {
		dead := r.Bus(async.Config{}).DeadLetters()
		wg.Go(func() {
			n, err := dead.ReplayCommand(r.Context(), "do")
			replayed.Add(int64(n))
			if err != nil {
				r.Error(err)
			}
		})
	}
	wg.Wait()
	if replayed.Load() != letters {
		r.Errorf("%d letters were replayed %d times", letters, replayed.Load())
	}
}

package backendtest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// SlowMethod is how long the slow job of [RunPair] takes.
const SlowMethod = 8 * time.Second

type namedTest struct {
	name string
	run  func(*Rig)
}

// alone has the rules that a pair can keep with no store.
func alone(backend async.Backend) (tests []namedTest) {
	for _, rule := range rules() {
		if rule.traits&needsStore == 0 && rule.fits(backend) {
			tests = append(tests, namedTest{rule.name, rule.run})
		}
	}
	return tests
}

// RunPair runs the suite of a Watermill pair, alone and beside a store that newStore makes for each test.
// It skips the tests that except names.
func RunPair(t *testing.T, open Opener, newStore func(testing.TB) func(testing.TB) async.Store, except []string) {
	kept := []namedTest{
		{"CommandsWaitForTheFirstWorker", commandsWaitForTheFirstWorker},
		{"MessagesArriveUnchanged", messagesArriveUnchanged},
		{"AVanishedWorkerLosesNothing", (*Rig).VanishUnderAMethod},
	}
	both := []namedTest{
		{"WorkersComeAndGo", workersComeAndGo},
		{"ASlowMethodRunsOnce", aSlowMethodRunsOnce},
	}
	// These are the features of a store in which a command passes through the pair, and one of
	// each that keeps it in the store.
	stored := []namedTest{
		{"DelaysAreNeverEarly", delaysAreNeverEarly},
		{"DeadLetters", deadLetters},
		{"CallsGetTheirOwnAnswers", callsGetTheirOwnAnswers},
		{"Dedupe", dedupe},
		{"TxCommitsOnce", func(r *Rig) { r.commitOnce("same") }},
		{"TicketFollowsItsCommand", ticketFollowsItsCommand},
		{"Callbacks", callbacks},
		{"TheBacklogShowsWhatWaits", theBacklogShowsWhatWaits},
		{"CancellingWhatRuns", cancellingWhatRuns},
		{"SequencesKeepTheirOrder", sequencesKeepTheirOrder},
		{"AMessageWithoutKeysJoins", aMessageWithoutKeysJoins},
		{"LimitsHoldAcrossProcessesAndQueues", limitsHoldAcrossProcessesAndQueues},
		{"ThenFollowsEveryKindOfEnd", thenFollowsEveryKindOfEnd},
	}
	var names []string
	group := func(name string, withStore bool, tests []namedTest) {
		for _, test := range tests {
			names = append(names, name+"/"+test.name)
		}
		t.Run(name, func(t *testing.T) {
			for _, test := range tests {
				t.Run(test.name, func(t *testing.T) {
					if slices.Contains(except, name+"/"+test.name) {
						t.Skip("the pair is known not to give this")
					}
					r := NewRig(t, open)
					if r.Patient = true; withStore {
						r.OpenStore = newStore(t)
					}
					test.run(r)
				})
			}
		})
	}
	group("Alone", false, slices.Concat(kept, both, alone(open(t))))
	group("WithStore", true, slices.Concat(both, stored))
	for _, name := range except {
		if !slices.Contains(names, name) {
			t.Errorf("there is no guarantee %q; they are %q", name, names)
		}
	}
}

// awaitAll returns once the jobs from 0 to n-1 have each been tried.
func (r *Rig) awaitAll(tries <-chan Try, n int) {
	r.Helper()
	for seen := map[int]bool{}; len(seen) < n; {
		seen[Receive(r, tries).N] = true
	}
}

func commandsWaitForTheFirstWorker(r *Rig) {
	jobs := r.Producer()
	for n := range 10 {
		r.Must(errors.Join(jobs.Do(r.Context(), n), jobs.Heavy(r.Context(), 10+n)))
	}
	record, tries := Record(nil)
	r.Worker(async.Config{}, record)
	r.awaitAll(tries, 20)
}

func messagesArriveUnchanged(r *Rig) {
	backend, sent := r.Open(r), message.NewMessage("id", []byte("{ \"é\" :\t[1.0]\n}"))
	sent.Metadata = message.Metadata{"async-ctx-Tenant": " two\r\nlines ", "async-ctx-a b:é": "ü, ü", "empty": ""}
	r.Must(backend.Publish(r.Queue, sent.Copy()))
	messages, err := backend.Subscribe(r.Context(), r.Queue)
	r.Must(err)
	got := Receive(r, messages)
	defer got.Ack()
	// A pair may add metadata of its own.
	maps.DeleteFunc(got.Metadata, func(key, _ string) bool { _, ours := sent.Metadata[key]; return !ours })
	if !got.Equals(sent) {
		r.Errorf("got %q %q %q", got.UUID, got.Payload, got.Metadata)
	}
}

// VanishUnderAMethod closes a backend under a running method, with other commands before and behind that.
// None may be lost.
func (r *Rig) VanishUnderAMethod() {
	const jobs = 10
	producer := r.Producer()
	for n := range jobs {
		r.Must(producer.Do(r.Context(), n))
	}
	record, tries := Record(nil)
	stuck, end, backend := make(chan struct{}, jobs), make(chan struct{}), r.Open(r)
	defer close(end)
	r.Sharing(backend).Worker(async.Config{Workers: 1, DrainTimeout: time.Millisecond},
		func(ctx context.Context, n int) error {
			if len(tries) < 2 {
				return record(ctx, n)
			}
			stuck <- struct{}{}
			<-end
			return nil
		})
	Receive(r, stuck)
	r.Must(backend.Close())
	r.Worker(async.Config{}, record)
	r.awaitAll(tries, jobs)
}

func workersComeAndGo(r *Rig) {
	const rounds, each = 4, 25
	record, tries := Record(func(context.Context, int) error {
		time.Sleep(5 * time.Millisecond)
		return nil
	})
	jobs, leaving := r.Producer(), r.Worker(async.Config{Workers: 4}, record)
	for round := range rounds {
		var sending sync.WaitGroup
		sending.Go(func() {
			for n := range each {
				if err := jobs.Do(r.Context(), round*each+n); err != nil {
					r.Error(err)
				}
			}
		})
		before := len(tries)
		joining := r.Worker(async.Config{Workers: 4}, record)
		r.Eventually("a job runs", func() bool { return len(tries) > before })
		r.Must(leaving.Close())
		leaving = joining
		sending.Wait()
	}
	r.awaitAll(tries, rounds*each)
}

// A second worker joins while the method runs. The queue must go on afterwards.
func aSlowMethodRunsOnce(r *Rig) {
	done := make(chan struct{}, 100)
	record, tries := Record(func(_ context.Context, n int) error {
		if n == 0 {
			time.Sleep(SlowMethod)
			done <- struct{}{}
		}
		return nil
	})
	jobs := testjobs.NewJobsProducer(r.Worker(async.Config{}, record))
	r.Must(jobs.Do(r.Context(), 0))
	Receive(r, tries)
	r.Worker(async.Config{}, record)
	Receive(r, done)
	// One of these is behind it in any partition.
	for n := range 20 {
		r.Must(jobs.Do(r.Context(), 1+n))
	}
	for seen := map[int]bool{}; len(seen) < 20; {
		try := Receive(r, tries)
		if seen[try.N] = true; try.N == 0 {
			r.Fatal("it started again")
		}
	}
}

// LoseALease cuts a worker off under a running method, which must be cancelled by the time
// that another worker has run it.
func (r *Rig) LoseALease(server *testserver.Server, open func(context.Context, string) (async.Backend, error)) {
	proxy, cause := testserver.NewProxy(r, server.URL), make(chan error, 10)
	stuck, began := Record(func(ctx context.Context, _ int) error {
		<-ctx.Done()
		cause <- context.Cause(ctx)
		return ctx.Err()
	})
	(&Rig{TB: r.TB, Queue: r.Queue, Open: At(proxy.URL, open)}).Worker(async.Config{
		Workers:      1,
		DrainTimeout: time.Millisecond,
	}, stuck)
	r.Must(r.Producer().Do(r.Context(), 1))
	Receive(r, began)
	defer proxy.Partition()()
	record, tries := Record(nil)
	r.Worker(async.Config{}, record)
	Receive(r, tries)
	if len(cause) == 0 || !errors.Is(<-cause, async.ErrLeaseLost) {
		r.Error("the first worker has not been told")
	}
}

// NotReadyDuring checks that a worker is ready before and after an outage, and not during it. It sends nothing.
func (r *Rig) NotReadyDuring(begin func() (end func())) {
	bus := r.Worker(async.Config{}, func(context.Context, int) error { return nil })
	r.Must(r.Ready(bus))
	end := begin()
	r.Eventually("it is not ready", func() bool { return r.Ready(bus) != nil })
	end()
	r.Eventually("it is ready", func() bool { return r.Ready(bus) == nil })
}

// DrainOnceFull has senders fill a server, which must have room for no more than 1,000 commands of 8 KB.
// whenFull is then called.
// Each command fails twice, and then succeeds, but for every tenth, which is a dead letter.
// The server must be emptied of all.
func (r *Rig) DrainOnceFull(whenFull func()) {
	jobs, accepted := r.Producer(), 0
	for jobs.Text(r.Context(), accepted, strings.Repeat("x", 8000)) == nil {
		accepted++
		if accepted > 1000 {
			r.Fatal("the server does not fill up")
		}
	}
	whenFull()
	record, ended := Record(nil)
	r.Worker(async.Config{}, func(ctx context.Context, n int) error {
		if info, _ := async.InfoFrom(ctx); info.Attempt < 3 {
			return errors.New("the partner is down")
		}
		_ = record(ctx, n)
		if n%10 == 0 {
			return async.Permanent(errors.New("no"))
		}
		return nil
	})
	r.awaitAll(ended, accepted)
	dead, err := r.Open(r).Subscribe(r.Context(), r.Queue+".dead")
	r.Must(err)
	for range (accepted + 9) / 10 {
		letter := Receive(r, dead)
		letter.Ack()
		if letter.Metadata["async-dead-reason"] != "permanent" || len(letter.Payload) < 8000 {
			r.Fatalf("a dead letter has %d bytes, and %v", len(letter.Payload), letter.Metadata)
		}
	}
}

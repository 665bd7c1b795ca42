package backendtest

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// This file has the faults that each database with a server must stand.

// CloseBesideAFrozenServer checks that calls end by their deadlines, and that Close returns.
func (r *Rig) CloseBesideAFrozenServer(server *testserver.Server) {
	backend := r.Open(r)
	bus := r.Sharing(backend).Worker(async.Config{SendTimeout: time.Second, DrainTimeout: time.Second},
		func(context.Context, int) error { return nil })
	jobs := testjobs.NewJobsProducer(bus)
	r.Eventually("a call is accepted", func() bool { return jobs.Do(r.Context(), 1) == nil })
	defer server.Freeze()()
	for range 2 {
		if err := jobs.Do(r.Context(), 2); !errors.Is(err, context.DeadlineExceeded) {
			r.Errorf("got %v", err)
		}
	}
	closed := make(chan error)
	go func() {
		_ = bus.Close()
		closed <- backend.Close()
	}()
	r.Must(Receive(r, closed))
}

// OutlastAServerThatIsDown kills the server, calls meanwhile, and starts it again.
func (r *Rig) OutlastAServerThatIsDown(server *testserver.Server, meanwhile func()) {
	record, tries := Record(nil)
	jobs := testjobs.NewJobsProducer(r.Worker(async.Config{SendTimeout: 500 * time.Millisecond}, record))
	server.Kill()
	r.Eventually("a call is refused", func() bool {
		err := jobs.Do(r.Context(), 1)
		return !errors.Is(err, async.ErrMayRun) && errors.Is(err, context.DeadlineExceeded) &&
			strings.Contains(err.Error(), "refused")
	})
	meanwhile()
	server.Start()
	r.Eventually("a call is accepted", func() bool { return jobs.Do(r.Context(), 2) == nil })
	Receive(r, tries)
}

// PassLockedRows has an operator's transaction lock the rows of a running, a finishing and a failing command, on a
// backend with a [RealLease]. operator runs a statement in that transaction, which must lock only the rows that
// match. rows counts the table's.
func (r *Rig) PassLockedRows(operator func(statement string), rows func() string) {
	finish, end := make(chan struct{}), make(chan struct{})
	cancelled := make(chan int, 10)
	record, tries := Record(func(ctx context.Context, n int) error {
		info, _ := async.InfoFrom(ctx)
		switch {
		case n == 1:
			<-finish
		case n == 2 && info.Attempt == 1:
			<-finish
			return errors.New("again")
		case n == 0 || n == 3:
			select {
			case <-end:
			case <-ctx.Done():
				cancelled <- n
				<-end
			}
		}
		return nil
	})
	r.Worker(async.Config{SendTimeout: time.Minute}, record)
	jobs := r.Producer()
	for n := range 4 {
		r.Must(jobs.Do(r.Context(), n))
		Receive(r, tries)
	}
	operator(`SELECT seq FROM asyncgen_messages WHERE payload <> '{"n":3}' FOR UPDATE`)
	close(finish)

	// The locked command's lease lapses. By then the other's would have too, and the acks have met their locks.
	if n := Receive(r, cancelled); n != 0 {
		r.Errorf("command %d was cancelled, though its row is not locked", n)
	}
	r.Must(jobs.Do(r.Context(), 4))
	if try := Receive(r, tries); try.N != 4 {
		r.Errorf("ran %+v", try)
	}
	r.Eventually("the unlocked command is acked", func() bool { return rows() == "4" })
	// The leases have not been renewed, so a claim would race with the acks.
	operator(`UPDATE asyncgen_messages SET due = due + 60000000 WHERE payload <> '{"n":3}'`)
	operator("COMMIT")
	if try := Receive(r, tries); try.N != 2 || try.Attempt != 2 {
		r.Errorf("ran %+v", try)
	}
	close(end)
	r.Eventually("all are acked", func() bool { return rows() == "0" })
	if len(tries)+len(cancelled) > 0 {
		r.Errorf("%d more tries, and %d more were cancelled", len(tries), len(cancelled))
	}
}

// ReplaceSilentConnections has a firewall forget all of a worker's connections, which go through proxy.
// rows counts the table's.
func (r *Rig) ReplaceSilentConnections(worker *Rig, proxy *testserver.Proxy, rows func() string, meanwhile func()) {
	record, tries := Record(nil)
	bus := worker.AtomicWorker(async.Config{}, record)
	jobs := testjobs.NewAtomicProducer(r.Bus(async.Config{}))
	for _, then := range []func(){proxy.Forget, func() {}} {
		for n := range 8 {
			r.Must(jobs.Do(r.Context(), n))
		}
		meanwhile()
		for range 8 {
			if try := Receive(r, tries); try.Attempt != 1 {
				r.Errorf("ran %+v", try)
			}
		}
		r.Eventually("all are acked", func() bool { return rows() == "0" })
		then()
	}
	// The commands can be through while other statements still wait on silent connections, and a
	// probe's reads queue behind those.
	r.Eventually("it is ready again", func() bool { return r.Ready(bus) == nil })
	defer proxy.Partition()()
	if r.Ready(bus) == nil {
		r.Error("it is ready with no way to the database")
	}
}

// StepAsideForAFrozenWorker cuts a worker off in four transactions, so that to the server it has frozen.
// cut goes through proxy.
// exec runs a statement.
// end is given each line that the healthy worker logged, and must end the sessions that those name.
func (r *Rig) StepAsideForAFrozenWorker(
	cut *Rig, proxy *testserver.Proxy, exec func(string), end func(lines []string),
) {
	const stuck, others = 4, 50
	ctx, thaw := r.Context(), make(chan struct{})
	defer close(thaw)
	freeze, frozen := Record(func(context.Context, int) error { <-thaw; return nil })
	cut.AtomicWorker(async.Config{Workers: stuck, DrainTimeout: time.Millisecond}, freeze)
	jobs := testjobs.NewAtomicProducer(r.Bus(async.Config{}))
	for range stuck {
		r.Must(jobs.Do(ctx, -1))
		Receive(r, frozen)
	}
	proxy.Partition()
	exec(EndLeases)

	logger, logged := LogLines()
	record, tries := Record(nil)
	r.AtomicWorker(async.Config{Logger: logger}, record)
	// Each steps aside more often than it has attempts.
	var asides []string
	for ids := map[string]bool{}; len(asides) < 3*stuck+1 || len(ids) < stuck; {
		if line := Receive(r, logged); strings.Contains(line, "steps aside") {
			asides, ids[regexp.MustCompile(` id=\S+`).FindString(line)] = append(asides, line), true
		}
	}
	for n := range others {
		r.Must(jobs.Do(ctx, n))
		if try := Receive(r, tries); try.N != n {
			r.Errorf("ran %+v", try)
		}
	}
	end(asides)
	for range stuck {
		if try := Receive(r, tries); try.N != -1 || try.Attempt != 1 {
			r.Errorf("ran %+v", try)
		}
	}
}

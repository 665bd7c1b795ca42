package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// Shop is what a test's workflows call, on one bus.
type Shop struct {
	Bus *async.Bus
	testjobs.Tasks
	testjobs.Events
}

// NewShop returns the producers on a bus.
func NewShop(bus *async.Bus) *Shop {
	return &Shop{bus, testjobs.NewTasksProducer(bus), testjobs.NewEventsProducer(bus)}
}

// Plan is the body of each workflow of a test.
type Plan func(ctx context.Context, s *Shop, key string, n int) error

// Register has the shop's bus run a plan for each workflow, and task for each of their commands.
func (s *Shop) Register(plan Plan, task testjobs.Script) error {
	return errors.Join(testjobs.RegisterEvents(s.Bus), testjobs.RegisterTasks(s.Bus, task),
		testjobs.RegisterPlans(s.Bus, testjobs.Script(func(ctx context.Context, key string, n int) error {
			return plan(ctx, s, key, n)
		})))
}

// ShopWorker returns a shop whose bus has started.
func (r *Rig) ShopWorker(cfg async.Config, plan Plan, task testjobs.Script) *Shop {
	r.Helper()
	s := NewShop(r.Bus(cfg))
	r.Must(errors.Join(s.Register(plan, task), s.Bus.Start(r.Context())))
	return s
}

// AwaitPacked awaits the signal of [testjobs.Events], and returns its parcel.
func AwaitPacked(ctx context.Context, key string, timeout time.Duration) (string, error) {
	packed, err := async.Await[testjobs.EventsPackedCommand](ctx, key, timeout)
	return packed.Parcel, err
}

// trail is what has happened, in order.
type trail struct {
	mu    sync.Mutex
	lines []string
}

func (l *trail) add(parts ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, strings.TrimSpace(fmt.Sprintln(parts...)))
}

func (l *trail) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}

func (l *trail) has(line string) bool { return slices.Contains(l.all(), line) }

// task logs each try as its command's name and its number, and then returns what fn does, or nil without one.
func (l *trail) task(fn testjobs.Script) testjobs.Script {
	return func(ctx context.Context, key string, n int) error {
		info, _ := async.InfoFrom(ctx)
		l.add(info.Command, n)
		if fn == nil {
			return nil
		}
		return fn(ctx, key, n)
	}
}

// step runs a function that only logs its name.
func (l *trail) step(ctx context.Context, name string) error {
	_, err := async.Step(ctx, name, func(context.Context) (bool, error) {
		l.add(name)
		return true, nil
	})
	return err
}

// expectTrail waits for some lines, in any order, and for no command to be left.
func (r *Rig) expectTrail(s *Shop, l *trail, want ...string) {
	r.Helper()
	r.Eventually("all commands have ended", func() bool {
		n, err := s.Bus.Backlog().Count(r.Context(), query{})
		r.Must(err)
		return n == 0 && len(l.all()) >= len(want)
	})
	if got := slices.Sorted(slices.Values(l.all())); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Errorf("it has done %q, and not %q", l.all(), want)
	}
}

// Launch submits a workflow.
func (r *Rig) Launch(s *Shop, key string, n int) *async.Ticket[int] {
	r.Helper()
	ticket, err := async.Submit(r.Context(), s.Bus, testjobs.PlansRunCommand{Key: key, N: n})
	r.Must(err)
	return ticket
}

func (r *Rig) awaitState(ticket *async.Ticket[int], want async.State) (status async.Status[int]) {
	r.Helper()
	r.Eventually("the workflow is "+string(want), func() bool {
		var err error
		status, err = ticket.Status(r.Context())
		r.Must(err)
		if status.State != want && status.State.Final() {
			r.Fatalf("it is %s, and not %s: %v", status.State, want, status.Err)
		}
		return status.State == want
	})
	return status
}

// expectSteps is given the kind, the name, the state and any result or error of each.
func (r *Rig) expectSteps(s *Shop, id string, want ...string) []async.StepInfo {
	r.Helper()
	steps, err := s.Bus.Steps(r.Context(), id)
	r.Must(err)
	var got []string
	for _, step := range steps {
		got = append(
			got, strings.TrimSpace(fmt.Sprintln(step.Kind, step.Name, step.State, string(step.Result)+step.Error)),
		)
	}
	if !slices.Equal(got, want) {
		r.Errorf("its steps are %q, and not %q", got, want)
	}
	return steps
}

func (r *Rig) expectText(err error, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.Errorf("the error lacks %q: %v", part, err)
		}
	}
}

package worker

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/control"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/meter"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/roster"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// RunnerConfig is what it takes to run a method. Fields that the bus's configuration has too are described there.
type RunnerConfig struct {
	// Queue is the service's.
	Queue     string
	Transport *transport.Transport
	Routes    *command.Table
	Peers     *roster.Peers
	// Flow, Workflows and Progress are nil without a store.
	Flow       *flow.Flow
	Workflows  *workflow.Workflows
	Progress   *progress.Keeper
	Gate       *control.Control
	Box        *encryption.Box
	Meter      *meter.Meter
	Logger     *slog.Logger
	Middleware []message.HandlerMiddleware
	Values     command.ContextValues
	// Limits gives those of a queue, named as in the configuration.
	Limits func(queue string) Limits
	// Timeout bounds one call to the backend.
	Timeout    time.Duration
	Retention  outcomes.Retention
	MaxPayload int
}

// Runner tries commands, for a [Consumer] or for their callers.
type Runner struct {
	RunnerConfig
	// handler is the middleware around one try, or nil.
	handler message.HandlerFunc
	// storeID is empty without a store. durable says that other processes may share that.
	storeID string
	durable bool
	// process is this one's host and ID.
	process string

	mu       sync.Mutex
	limiters map[string]*limiter
}

// NewRunner returns a runner, which needs no start.
func NewRunner(cfg RunnerConfig) *Runner {
	r := &Runner{RunnerConfig: cfg, limiters: map[string]*limiter{}}
	host, _ := os.Hostname()
	r.process = fmt.Sprint(host, "/", os.Getpid())
	if store := cfg.Transport.Store; store != nil {
		r.storeID = store.ID()
		r.durable = store.Driver().Durable
	}
	if len(cfg.Middleware) > 0 {
		r.handler = invoke
		for _, wrap := range slices.Backward(cfg.Middleware) {
			r.handler = wrap(r.handler)
		}
	}
	return r
}

// newJob reads a message. With an error, the job has all that was readable.
func (r *Runner) newJob(topic string, msg *message.Message, from origin) (j job, err error) {
	j = job{service: r.Queue, topic: topic, msg: msg, retention: r.Retention, origin: from, process: r.process}
	j.head, err = wire.Read(msg.Metadata)
	if j.head.Version != wire.Encrypted {
		j.arguments = msg.Payload
	}
	j.stored = r.storeID != ""
	j.tracked = j.head.Tracked && j.stored && j.head.Store == r.storeID
	j.route = r.Routes.Route(j.head.Command)
	j.isWorkflow = workflow.Is(j.route, msg.Metadata)
	r.findCallback(&j)
	return j, err
}

// findCallback gives a job its callback, unless it has one.
// Another worker may register one at any time, so a try calls this again at its end.
func (r *Runner) findCallback(j *job) {
	if j.callback != nil {
		return
	}
	name := j.head.Command
	if j.route != nil {
		name = j.route.Name
	}
	j.callback = r.Routes.Callback(j.route)
	if queue, found := r.Peers.Callback(name); found && j.callback == nil {
		j.callback = &command.Route{Spec: command.Spec{Name: name + wire.OutcomeSuffix, Queue: queue}}
		j.foreignCallback = true
	}
	if j.callback != nil {
		j.callbackID = wire.NewID()
	}
}

// limiter returns the one of a queue, which its deliveries and nested calls share.
func (r *Runner) limiter(queue string) *limiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.limiters[queue] == nil {
		r.limiters[queue] = newLimiter(r.Limits(queue))
	}
	return r.limiters[queue]
}

// detached returns the context of one call to the backend, which neither a try's timeout nor the drain cancels.
func (r *Runner) detached() (context.Context, context.CancelFunc) {
	return driver.WithTimeout(driver.Unbounded(context.Background()), r.Timeout)
}

// ended counts a command's final state. reason is set for a dead letter.
func (r *Runner) ended(j *job, state, reason string) {
	var s *command.Spec
	if j.route != nil {
		s = &j.route.Spec
	}
	r.Meter.Ended(s, j.subject(), state, reason)
}

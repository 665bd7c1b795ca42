package async

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/control"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/schedules"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/worker"
)

// MainQueue is the name of the queue of the commands that have no queue= option. Its value is "main". Every other queue
// has the name in its queue= option. Each type and method of this package names a queue in that way, apart from
// [Config.Queue] and [Bus.To], which name a whole service.
const MainQueue = wire.MainQueue

// Config configures a [Bus]. Only Queue is required.
type Config struct {
	// Queue names the service, and its main queue on the backend. On a broker, every process that consumes a queue must
	// register all of that queue's commands.
	Queue string
	// Store is needed for transactions, [Dedupe], [Submit], flow control, batches, timers, the history and workflows.
	// All of a service's processes must use the same store. The default is the backend, if that is a store.
	Store Store
	// Workers bounds the calls that this process runs at once from each queue. The default is 16.
	Workers int
	// Queues tunes single queues, by the name in their queue= option or [MainQueue].
	Queues map[string]QueueConfig
	// Consume lists the queues that this process works on, named as in Queues.
	// The default is each queue that has a registered command.
	Consume []string

	// Inline lists the commands, services or "*" whose calls run in the caller's process, until [Bus.SetMode] says
	// otherwise. Start refuses a name that looks like a misspelling, and only logs a name that resembles nothing
	// registered, since processes with different commands may share a Config.
	Inline []string
	// Timers overrides the marks of timers, by command name.
	Timers map[string]TimerConfig
	// Limits changes the numbers of limit=, rate= and burst=, by the name of a group, or of a command that has none.
	Limits map[string]LimitConfig
	// SingleProcess declares that no other process consumes Queue, so that timers
	// can run without a store. They then make up for no downtime.
	SingleProcess bool
	// Passive is for a tool that looks at a service and steers it.
	// Such a bus cannot start, and leaves the outbox to the service's processes.
	Passive bool

	// Middleware wraps each try, the first outermost. It gets a copy of the
	// message, so its Ack and Nack do nothing, and messages that it returns are ignored.
	Middleware []message.HandlerMiddleware
	// ContextValues travel from a caller's context to the method's.
	ContextValues []ContextValue
	// Logger gets one line per failure, never with arguments. The default is [slog.Default].
	Logger *slog.Logger
	// Telemetry, from the package otelasync, traces and measures the bus.
	Telemetry Telemetry
	// OnSendError is told of each failed send of a besteffort command, after it is logged.
	OnSendError func(ctx context.Context, command string, err error)

	// Backoff gives the wait after a failed attempt, counted from 1, where the mark has no backoff=.
	// The default doubles from a second to an hour, give or take a fifth. It also applies if Backoff panics.
	Backoff func(attempt int) time.Duration
	// SendTimeout bounds a send whose context has no deadline. The default is 10 seconds.
	SendTimeout time.Duration
	// HoldTimeout is how long a message that this release cannot read waits for
	// a newer worker before it becomes a dead letter. The default is an hour.
	HoldTimeout time.Duration
	// DrainTimeout is how long [Bus.Close] lets running calls finish. The default is 25 seconds.
	DrainTimeout time.Duration
	// DedupeRetention is how long a key given to [Dedupe] is remembered. The default is a day.
	DedupeRetention time.Duration
	// OutcomeRetention is how long a [Ticket], or the progress of a batch, can be read after the end.
	// The default is a week.
	OutcomeRetention time.Duration
	// HistoryRetention is how long the [History] keeps a command whose mark has no keep=, with its arguments. The
	// default is a day. If it is negative, the history keeps only the commands with a ticket or keep=.
	HistoryRetention time.Duration
	// HistoryLimit is about how many commands the history keeps at most, not counting those with a ticket or keep=. The
	// default is a million, or 10,000 in memory.
	HistoryLimit int
	// Cipher encrypts arguments and results wherever they are queued or stored. The default leaves them plain.
	Cipher Cipher
	// MaxPayload bounds the JSON of a call's arguments, and of its results, in bytes. The default is 4 MiB.
	MaxPayload int
}

// QueueConfig tunes one queue in one process.
type QueueConfig struct {
	// Workers bounds the calls that run at once. The default is [Config.Workers].
	Workers int
	// Rate bounds the tries started per second. The default is no bound.
	Rate float64
	// Burst is how many tries may start together after a quiet time, under a Rate. The default is 1.
	Burst int
}

// complete checks c, and returns a copy with the defaults filled in.
func (c Config) complete() (Config, error) {
	var errs []error
	if err := wire.CheckQueue(c.Queue); err != nil {
		errs = append(errs, fmt.Errorf("Config.Queue: %w", err))
	}
	errs = append(errs,
		setDefault("Workers", &c.Workers, 16),
		setDefault("SendTimeout", &c.SendTimeout, 10*time.Second),
		setDefault("HoldTimeout", &c.HoldTimeout, time.Hour),
		setDefault("DrainTimeout", &c.DrainTimeout, 25*time.Second),
		setDefault("DedupeRetention", &c.DedupeRetention, 24*time.Hour),
		setDefault("OutcomeRetention", &c.OutcomeRetention, 7*24*time.Hour),
		setDefault("MaxPayload", &c.MaxPayload, 4<<20),
		setDefault("HistoryLimit", &c.HistoryLimit, 0),
		checkContextValues(c.ContextValues),
	)
	for _, name := range slices.Sorted(maps.Keys(c.Queues)) {
		switch q := c.Queues[name]; {
		case q.Workers < 0 || q.Burst < 0 || !(q.Rate >= 0):
			errs = append(errs, fmt.Errorf("Config.Queues[%q] has a negative value", name))
		case q.Burst > 0 && q.Rate == 0:
			errs = append(errs, fmt.Errorf("Config.Queues[%q] has a Burst but no Rate", name))
		}
	}
	if slices.ContainsFunc(c.Middleware, func(m message.HandlerMiddleware) bool { return m == nil }) {
		errs = append(errs, errors.New("Config.Middleware has a nil entry"))
	}
	if c.Store != nil && command.IsNil(c.Store) {
		errs = append(errs, errors.New("Config.Store is a nil pointer"))
	}
	if c.Cipher != nil && command.IsNil(c.Cipher) {
		errs = append(errs, errors.New("Config.Cipher is a nil pointer"))
	}
	if c.Telemetry != nil && command.IsNil(c.Telemetry) {
		errs = append(errs, errors.New("Config.Telemetry is a nil pointer"))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Timers)) {
		// Any mark will do, to check the override by itself.
		if _, err := schedules.Plan(wire.Plan{Cron: "@daily"}, wire.Plan(c.Timers[name])); err != nil {
			errs = append(errs, fmt.Errorf("Config.Timers[%q]: %w", name, err))
		} else if name == control.All {
			errs = append(errs, errors.New(`Config.Timers takes the names of commands, and not "*"`))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Limits)) {
		if err := c.Limits[name].check(); err != nil {
			errs = append(errs, fmt.Errorf("Config.Limits[%q] %w", name, err))
		} else if name == control.All {
			errs = append(errs, errors.New(`Config.Limits takes the names of commands and groups, and not "*"`))
		}
	}
	// Splitting an empty setting, or one with spaces after its commas, gives such entries.
	var inline []string
	for _, name := range c.Inline {
		if name = strings.TrimSpace(name); name != "" {
			inline = append(inline, name)
		}
	}
	c.Inline, c.Timers, c.Limits = inline, maps.Clone(c.Timers), maps.Clone(c.Limits)
	c.DedupeRetention = min(c.DedupeRetention, driver.Forever)
	c.OutcomeRetention = min(c.OutcomeRetention, driver.Forever)
	c.HistoryRetention = min(cmp.Or(c.HistoryRetention, 24*time.Hour), driver.Forever)
	c.Queues = maps.Clone(c.Queues)
	c.Consume = slices.Clone(c.Consume)
	c.ContextValues = slices.Clone(c.ContextValues)
	c.Logger = guard.Logger(cmp.Or(c.Logger, slog.Default()))
	return c, errors.Join(errs...)
}

func setDefault[T int | time.Duration](name string, field *T, value T) error {
	if *field < 0 {
		return errors.New("Config." + name + " is negative")
	}
	*field = cmp.Or(*field, value)
	return nil
}

func (c Config) limitsOf(queue string) worker.Limits {
	limits := worker.Limits(c.Queues[queue])
	limits.Workers = cmp.Or(limits.Workers, c.Workers)
	return limits
}

func (c Config) flowLimits() map[string]wire.Limits {
	limits := map[string]wire.Limits{}
	for name, l := range c.Limits {
		limits[name] = wire.Limits(l)
	}
	return limits
}

// retention is how long ends are remembered.
func (c Config) retention(t *transport.Transport) outcomes.Retention {
	r := outcomes.Retention{
		Ticket:   c.OutcomeRetention,
		Default:  c.HistoryRetention,
		Limit:    cmp.Or(c.HistoryLimit, 1_000_000),
		Brokered: !t.Backend.InStore,
	}
	if t.Volatile {
		r.Limit = cmp.Or(c.HistoryLimit, 10_000)
	}
	return r
}

package async

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/activity"
	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/batches"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/control"
	"github.com/asyncgen/asyncgen/runtime/internal/deadletters"
	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/expiry"
	"github.com/asyncgen/asyncgen/runtime/internal/flow"
	"github.com/asyncgen/asyncgen/runtime/internal/inspect"
	"github.com/asyncgen/asyncgen/runtime/internal/leases"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/meter"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/outage"
	"github.com/asyncgen/asyncgen/runtime/internal/outcomes"
	"github.com/asyncgen/asyncgen/runtime/internal/progress"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/reminders"
	"github.com/asyncgen/asyncgen/runtime/internal/roster"
	"github.com/asyncgen/asyncgen/runtime/internal/schedules"
	"github.com/asyncgen/asyncgen/runtime/internal/sender"
	"github.com/asyncgen/asyncgen/runtime/internal/transport"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/worker"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// service is the parts of a bus. This file puts them together, and gives each only what it uses.
type service struct {
	cfg       Config
	routes    *command.Table
	transport *transport.Transport
	box       *encryption.Box
	outage    *outage.Log
	control   *control.Control
	outcomes  *outcomes.Tracker
	schedules *schedules.Schedules
	roster    *roster.Roster
	peers     *roster.Peers
	// These four are nil without a store.
	workflows *workflow.Workflows
	flow      *flow.Flow
	batches   *batches.Batches
	watcher   *batches.Watcher
	sweeper   *expiry.Sweeper

	runner    *worker.Runner
	sender    *sender.Sender
	inspector *inspect.Inspector
	scans     listing.Scans
	// observer and detach are nil without Config.Telemetry.
	observer observe.Observer
	detach   func()

	// closing ends when Close begins, and life when it has drained. The cause of both is ErrClosed.
	closing, life       context.Context
	beginClose, endLife context.CancelCauseFunc
	// background has the goroutines that last until life ends.
	background sync.WaitGroup
	closeOnce  sync.Once
	closeErr   error

	mu sync.Mutex
	// consumer is set from the beginning of Start, unless that fails.
	consumer *worker.Consumer
}

func wireService(backend Backend, cfg Config) (*service, error) {
	var store driver.Store
	if cfg.Store != nil {
		store = cfg.Store.AsyncStore()
	}
	t, err := transport.New(backend, store, cfg.Queue, cfg.SendTimeout)
	if err != nil {
		return nil, err
	}
	s := &service{
		cfg:       cfg,
		routes:    new(command.Table),
		transport: t,
		box:       &encryption.Box{Cipher: cfg.Cipher, Store: t.Store, Timeout: cfg.SendTimeout},
		outage:    outage.New(cfg.Logger.With("queue", cfg.Queue), "async"),
	}
	for _, warning := range t.Warnings {
		cfg.Logger.Warn("async: " + warning)
	}
	if cfg.Telemetry != nil {
		s.observer = cfg.Telemetry.AsyncObserver()
	}
	client := observe.Client{
		ID:      wire.NewID(),
		System:  t.Backend.System,
		Address: t.Backend.Address,
	}
	m := meter.New(cfg.Queue, client, s.observer)
	s.closing, s.beginClose = context.WithCancelCause(context.Background())
	s.life, s.endLife = context.WithCancelCause(context.Background())
	s.wireControl(client, m)
	s.wireCommands(m)
	s.wireTemplated()
	s.wireInspector(m)
	if !cfg.Passive {
		err = t.StartRelay(transport.RelayHooks{Begin: m.Begin, Log: s.logRelay, TooLarge: s.deadLetterFromOutbox})
	}
	if err != nil {
		s.beginClose(ErrClosed)
		s.endLife(ErrClosed)
		s.control.Wait()
		return nil, err
	}
	if log := s.inspector.Cluster; log.Store != nil {
		s.background.Go(func() { log.Keep(s.life, m.Take) })
	}
	return s, nil
}

// records returns the records that the service's processes share, or without a store this process's own.
func (s *service) records() records.Store {
	t := s.transport
	shared := records.Store{Get: t.Records.Get, Commit: t.Records.Commit, Timeout: s.cfg.SendTimeout}
	if t.Store == nil && s.cfg.Passive {
		// The change would hold for this process alone, which runs nothing.
		shared.Commit = func(context.Context, driver.Write) error {
			return command.NeedsStore("a control of other processes")
		}
	}
	return shared
}

// wireControl wires what the service's processes know of each other.
func (s *service) wireControl(client observe.Client, m *meter.Meter) {
	cfg := &s.cfg
	s.control = control.Start(s.life, control.Config{
		Queue:   cfg.Queue,
		Records: s.records(),
		Watch:   s.transport.Store,
		Routes:  s.routes,
		Seen:    m.Seen,
		Inline:  cfg.Inline,
		Queues:  slices.Sorted(maps.Keys(cfg.Queues)),
		Timers:  slices.Sorted(maps.Keys(cfg.Timers)),
		Limits:  slices.Sorted(maps.Keys(cfg.Limits)),
		Logger:  cfg.Logger,
		Outage:  s.outage,
	})
	s.roster = roster.New(roster.Config{
		ID:        client.ID,
		Queue:     cfg.Queue,
		Transport: s.transport,
		Control:   s.control.Of,
		Logger:    cfg.Logger,
		Timeout:   cfg.SendTimeout,
		Life:      s.life,
	})
	s.peers = s.roster.Peers(s.routes, s.control, s.outage)
}

// wireCommands wires the way of a command, from its call to its method.
func (s *service) wireCommands(m *meter.Meter) {
	cfg, t := &s.cfg, s.transport
	values := make(command.ContextValues, len(cfg.ContextValues))
	for i, v := range cfg.ContextValues {
		values[i] = command.ContextValue(v)
	}
	s.outcomes = &outcomes.Tracker{Store: t.Store, Now: t.Now, Timeout: cfg.SendTimeout}
	var keys *dedupe.Keys
	var keeper *progress.Keeper
	if t.Store != nil {
		keys = &dedupe.Keys{
			Store: t.Store, Transport: t, Box: s.box,
			Brokered: !t.Backend.InStore, Now: t.Now, Retention: cfg.DedupeRetention,
		}
		s.flow = flow.New(flow.Config{
			Service: cfg.Queue, Store: t.Store, Routes: s.routes, Values: values.Essential(), Controls: s.control,
			Box: s.box, Now: t.Now, Stepper: t.Stepper,
		})
		keeper = &progress.Keeper{Service: cfg.Queue, Store: t.Store, Box: s.box, Now: t.Now}
		s.wireWorkflows(m, values)
	}
	s.runner = worker.NewRunner(worker.RunnerConfig{
		Queue:      cfg.Queue,
		Transport:  t,
		Routes:     s.routes,
		Peers:      s.peers,
		Flow:       s.flow,
		Workflows:  s.workflows,
		Progress:   keeper,
		Gate:       s.control,
		Box:        s.box,
		Meter:      m,
		Logger:     cfg.Logger,
		Middleware: cfg.Middleware,
		Values:     values,
		Limits:     cfg.limitsOf,
		Timeout:    cfg.SendTimeout,
		Retention:  cfg.retention(t),
		MaxPayload: cfg.MaxPayload,
	})
	s.sender = &sender.Sender{
		Queue:      cfg.Queue,
		Transport:  t,
		Outcomes:   s.outcomes,
		Keys:       keys,
		Flow:       s.flow,
		Routes:     s.routes,
		Control:    s.control,
		Runner:     s.runner,
		Box:        s.box,
		Values:     values,
		Meter:      m,
		Roster:     s.roster,
		Timeout:    cfg.SendTimeout,
		MaxPayload: cfg.MaxPayload,
		Life:       s.life,
	}
}

func (s *service) wireInspector(m *meter.Meter) {
	t, queue := s.transport, s.cfg.Queue
	s.inspector = &inspect.Inspector{
		Queue: queue, Transport: t, Control: s.control, Timers: s.schedules, Outcomes: s.outcomes, Routes: s.routes,
		Meter: m, Log: s.cfg.Logger, Stopped: s.stopped, Workers: s.workers, Stranded: s.roster.Stranded,
		Orphans: s.orphans, Census: deadletters.NewCensus(), Box: s.box, Workflows: s.workflows,
		OpenService: func(ctx context.Context) (*listing.Service, error) {
			service, _, err := s.wireStored(ctx, queue, "the history")
			return service, err
		},
		OpenDeadLetters: func(ctx context.Context) deadletters.Letters { return s.wireDeadLetters(ctx, queue) },
		OpenBacklog:     func(ctx context.Context) (backlog.Backlog, error) { return s.wireBacklog(ctx, queue) },
		ListWorkers:     func(ctx context.Context) ([]wire.Worker, error) { return s.roster.List(ctx, queue) },
		ListBatches: func(ctx context.Context, id, cursor string) (report.BatchPage, error) {
			if s.batches == nil {
				return report.BatchPage{}, command.NeedsStore("a batch")
			}
			return s.batches.List(ctx, id, cursor)
		},
	}
	if t.Store != nil && t.Store.Driver().Durable && t.Stepper == nil {
		s.inspector.Cluster = activity.Log{Queue: queue, Store: t.Store, Now: t.Now}
	}
}

// wireTemplated wires the two features that keep a command in a record, to send it later.
func (s *service) wireTemplated() {
	t, shared := s.transport, s.records()
	s.schedules = &schedules.Schedules{
		Queue: s.cfg.Queue, Records: shared, Store: t.Store, Routes: s.routes, Now: t.Now, Outage: s.outage,
	}
	if t.Store == nil {
		s.schedules.Ticker = &schedules.Ticker{
			Publish: s.sender.CommitTemplated, Timeout: s.cfg.SendTimeout, Closing: s.closing, Depth: t.Backend.Depth,
			Paused: s.control.Paused, Now: t.Now,
		}
		return
	}
	shared.Commit = s.sender.CommitTemplated
	s.schedules.Records = shared
	s.batches = &batches.Batches{
		Queue: s.cfg.Queue, Records: shared, Commit: t.Commit, Store: t.Store, Keys: s.sender.Keys, Now: t.Now,
		Retention: s.cfg.OutcomeRetention, OneWriter: t.Store.Driver().MaxTransactions == 1,
	}
	s.sender.Batches = s.batches
	s.watcher = s.batches.NewWatcher()
	s.sweeper = expiry.NewSweeper(s.transport.Store, s.transport.Now)
}

func (s *service) orphans(ctx context.Context) error {
	if s.transport.Store == nil {
		return nil
	}
	state := s.control.State()
	return s.schedules.Orphans(ctx, func(name string) bool { return s.control.Knows(&state.Value, name) })
}

func (s *service) wireConsumer() (*worker.Consumer, error) {
	cfg := worker.ConsumerConfig{
		Consume:      s.cfg.Consume,
		Tuned:        slices.Sorted(maps.Keys(s.cfg.Queues)),
		Backoff:      s.cfg.Backoff,
		HoldTimeout:  s.cfg.HoldTimeout,
		DrainTimeout: s.cfg.DrainTimeout,
		Outcomes:     s.outcomes,
		Outage:       s.outage,
		Closing:      s.closing,
		Recorded:     &leases.Keeper{Records: s.transport.Records, Shared: s.transport.Store != nil, Outage: s.outage},
	}
	if s.transport.Store == nil {
		cfg.Ticker = s.schedules.Ticker
	} else {
		cfg.Batches = s.watcher
		cfg.Sweeper = s.sweeper
	}
	return worker.NewConsumer(s.runner, cfg)
}

// wireTasks returns what runs beside a consumer: the announcing of itself and its routes, the timers,
// the batches and the schedules.
func (s *service) wireTasks(c *worker.Consumer) []worker.Task {
	queues := c.Queues()
	tasks := []worker.Task{func(func()) { s.control.Announce(s.closing, queues) }, func(func()) { s.join(c) }}
	list := s.control.Registered()
	for _, name := range list.Timers() {
		if timer := s.schedules.Marked(name, list[name]); slices.Contains(queues, list[name].Queue) {
			tasks = append(tasks, s.task(timer.Chore(), func(begun func()) { timer.Run(s.closing, begun) }))
		}
	}
	if s.transport.Store == nil {
		return tasks
	}
	reminding := &reminders.Runner{
		Service: s.cfg.Queue, Store: s.transport.Store, Records: s.schedules.Records, Control: s.flow,
		Batches: s.batches, Schedules: s.schedules, Now: s.transport.Now, Outage: s.outage, Closing: s.closing,
	}
	return append(tasks,
		s.task(s.flow.Chore(), func(begun func()) { s.flow.Sweep(s.closing, begun) }),
		s.task(s.watcher.Chore(), func(begun func()) { s.watcher.Run(s.closing, begun) }),
		s.task(s.sweeper.Chore(), func(begun func()) {
			begun()
			s.sweeper.Run(s.closing)
		}),
		reminding.Run)
}

// hasOtherWorkers reports whether other processes may consume the service's queues, and can be asked.
func (s *service) hasOtherWorkers() bool {
	return s.transport.Store != nil && s.transport.Stepper == nil
}

// prepare comes before a consumer subscribes.
func (s *service) prepare(ctx context.Context) error {
	if err := s.control.CheckNames(ctx); err != nil {
		return err
	}
	if err := s.box.Refresh(ctx, s.cfg.Queue); err != nil {
		s.cfg.Logger.Warn("async: the key for the digests of arguments cannot be read",
			"error", redact.Error(err).Error())
	}
	if s.hasOtherWorkers() {
		s.peers.Prepare(ctx)
	}
	return nil
}

// join puts this process on the list of workers.
// It then follows the others until the bus has drained, since commands end until then.
func (s *service) join(c *worker.Consumer) {
	s.roster.Join(c, s.peers, s.closing.Done())
	if !s.hasOtherWorkers() {
		return
	}
	announced, markAnnounced := context.WithCancel(s.closing)
	s.background.Go(func() { s.peers.Follow(s.life, markAnnounced) })
	<-announced.Done()
}

// task returns run, or where a test moves the clock, one that hands the test a chore.
func (s *service) task(chore driver.Chore, run worker.Task) worker.Task {
	if s.transport.Stepper == nil {
		return run
	}
	return func(func()) { s.transport.Stepper.AddChore(chore) }
}

func (s *service) topics(state *control.State) (topics []string) {
	for _, name := range s.control.Queues(&state.Value) {
		topics = append(topics, wire.Topic(s.cfg.Queue, name))
	}
	return topics
}

func (s *service) logRelay(level slog.Level, text, why, topic string, msg *message.Message, more ...slog.Attr) {
	command.LogLine{
		Level: level,
		Text:  text,
		Error: why,
		More:  more,
	}.Write(context.Background(), s.cfg.Logger, topic, msg)
}

// deadLetterFromOutbox gives up a command of this service that its broker can never take.
// Another service's stays in the outbox, since nobody would look for its dead letter here.
func (s *service) deadLetterFromOutbox(topic string, msg *message.Message, why string) *message.Message {
	if !slices.Contains(s.topics(s.control.State()), wire.WorkTopic(topic)) {
		return nil
	}
	why = "the backend refused it: " + why
	s.logRelay(slog.LevelError, "async: command is a dead letter", why, topic, msg, slog.String("reason", wire.Refused))
	return wire.DeadLetter(msg, wire.Death{
		Reason:   wire.Refused,
		At:       s.transport.Now(),
		Attempts: max(0, wire.Count(msg.Metadata, wire.Attempt)-1),
		Error:    why,
	})
}

package async

import (
	"context"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/control"
	"github.com/asyncgen/asyncgen/runtime/internal/deadletters"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file wires the three lists, and erasing, for one operation on the service whose queue is given.
// Under [Bus.To] that is not the bus's own.

// wireListing returns what is known of a service, by its record and the queues that this tells of.
func (s *service) wireListing(queue string, record *wire.Control, queues []string) *listing.Service {
	l := &listing.Service{
		Name: queue, Queues: queues, Commands: record.Commands, Routes: new(command.Table),
		Pick:  func(name string) ([]string, error) { return control.PickQueue(queue, name, queues) },
		Store: s.transport.Store, Box: s.box, Scans: &s.scans,
	}
	if queue == s.cfg.Queue {
		l.Commands = s.control.Catalogue(record)
		l.Routes = s.routes
	}
	return l
}

// wireStored also has the queues that only the store's rows tell of. what names the feature, which needs a store.
func (s *service) wireStored(ctx context.Context, queue, what string) (*listing.Service, *wire.Control, error) {
	if s.transport.Store == nil {
		return nil, nil, command.NeedsStore(what)
	}
	record, queues, err := s.control.Of(ctx, queue)
	if err != nil {
		return nil, nil, err
	}
	unannounced, err := backlog.Unannounced(ctx, s.transport.Store, queue, queues)
	queues = slices.Compact(slices.Sorted(slices.Values(slices.Concat(queues, unannounced))))
	return s.wireListing(queue, record, queues), record, err
}

func (s *service) wireBacklog(ctx context.Context, queue string) (backlog.Backlog, error) {
	service, record, err := s.wireStored(ctx, queue, "the backlog")
	if err != nil {
		return backlog.Backlog{}, err
	}
	return backlog.Backlog{
		Service: service, Sender: s.cfg.Queue, Paused: record.Paused, Limits: record.Limits,
		Transport: s.transport, Outcomes: s.outcomes,
		Workers: func(ctx context.Context) ([]wire.Worker, error) { return s.roster.List(ctx, queue) },
	}, nil
}

func (s *service) wireDeadLetters(ctx context.Context, queue string) deadletters.Letters {
	// If the store is down, so are its dead letters.
	record, queues, _ := s.control.Of(ctx, queue)
	return deadletters.Letters{
		Service:       s.wireListing(queue, record, queues),
		Transport:     s.transport,
		CommitTimeout: s.cfg.SendTimeout,
		Flow:          s.flow,
		Batches:       s.batches,
		Retention:     s.runner.Retention,
	}
}

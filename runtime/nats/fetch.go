package nats

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// maxWait bounds a fetch, which cannot be interrupted without losing track of what it may have been given.
	maxWait = 500 * time.Millisecond
	// A fetch that is filled within promptFetch lets the next ask for twice as many, up to maxFetch.
	// Any other has it ask for one, since what reaches a worker that has stopped goes to the end of the queue.
	promptFetch = maxWait / 10
	maxFetch    = 256
)

// line is where a stream's idle subscriptions wait. One of them at a time fetches a message for each.
type line struct {
	turn    chan struct{}
	waiting chan chan<- fetched
	// others is how many the next fetch may serve beside its own subscription. It belongs to whoever has the turn.
	others int
}

func newLine() *line { return &line{turn: make(chan struct{}, 1), waiting: make(chan chan<- fetched)} }

// fetched is a message whose lease began no earlier than asked, or none.
type fetched struct {
	msg   jetstream.Msg
	asked time.Time
}

// next returns no message if none comes within one fetch, or if ctx ends before that.
func (s *subscription) next(ctx context.Context) fetched {
	if s.consumer == nil {
		s.report(ctx, s.join(ctx))
		return fetched{}
	}
	own := make(chan fetched, 1)
	select {
	case s.line.waiting <- own:
	case s.line.turn <- struct{}{}:
		s.fetchFor(ctx, append(s.line.takeWaiting(s.mostPerFetch()-1), own))
		<-s.line.turn
	case <-ctx.Done():
		close(own)
	}
	return <-own
}

// mostPerFetch is the limit that an operator may have given the consumer.
func (s *subscription) mostPerFetch() int {
	return cmp.Or(s.consumer.CachedInfo().Config.MaxRequestBatch, maxFetch)
}

func (l *line) takeWaiting(most int) (idle []chan<- fetched) {
	for len(idle) < min(l.others, most) {
		select {
		case other := <-l.waiting:
			idle = append(idle, other)
		default:
			return idle
		}
	}
	return idle
}

// fetchFor hands each message over as it comes, and closes the channels of the subscriptions that get none.
func (s *subscription) fetchFor(ctx context.Context, idle []chan<- fetched) {
	defer func() {
		for _, other := range idle {
			close(other)
		}
	}()
	if ctx.Err() != nil {
		return
	}
	asked := time.Now()
	batch, err := s.consumer.Fetch(len(idle), jetstream.FetchMaxWait(maxWait))
	if err == nil {
		for msg := range batch.Messages() {
			idle[0] <- fetched{msg, asked}
			idle = idle[1:]
		}
		err = batch.Error()
	}
	s.line.others = min(2*s.line.others+1, maxFetch-1)
	if len(idle) > 0 || time.Since(asked) > promptFetch {
		s.line.others = 0
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "MaxWaiting"):
		// So many others wait that there is nothing to fetch.
		time.Sleep(pause)
		err = nil
	case time.Since(asked) > 2*maxWait:
		// The server ends a wait on time. It does not answer at all for a consumer that it lacks.
		s.consumer = nil
	}
	s.report(ctx, err)
}

// report follows a fetch or a join.
func (s *subscription) report(ctx context.Context, err error) {
	if ctx.Err() == nil {
		s.note(s.stream, err)
	}
	if err != nil {
		s.consumer = nil
		time.Sleep(pause)
	}
}

package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	clusterReplicas = 3
	// notClustered is the server's code for replicas that it cannot have, since it is alone.
	notClustered = 10074
)

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9-]`)

// streamOf escapes a topic, since a stream's name may have no dot. No two topics share a stream.
func streamOf(topic string) string {
	return unsafeInName.ReplaceAllStringFunc(topic, func(c string) string { return fmt.Sprintf("_%X", c) })
}

// unfitError is the error for a stream whose settings are wrong.
type unfitError struct{ error }

// isRefusal tells an error that would come again from one of a server that is down, starting, or electing a leader.
func isRefusal(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.Code != 503 && refusal.ErrorCode != jetstream.JSErrCodeStreamNameInUse ||
		errors.As(err, new(unfitError))
}

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// declare creates a stream, or else checks it as its operator has left it.
func (s *streams) declare(ctx context.Context, name string) (*jetstream.StreamInfo, error) {
	stream, err := s.js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = s.create(ctx, name)
	}
	if err == nil {
		err = s.check(&stream.CachedInfo().Config)
	}
	if err != nil {
		return nil, fmt.Errorf("declare the stream %s: %w", name, err)
	}
	s.declared.Store(name, nil)
	return stream.CachedInfo(), nil
}

func (s *streams) create(ctx context.Context, name string) (jetstream.Stream, error) {
	config := jetstream.StreamConfig{
		Name:      name,
		Subjects:  []string{name},
		Retention: jetstream.WorkQueuePolicy,
		Replicas:  1,
	}
	// A limit that an operator adds then refuses commands, and drops none.
	config.Discard = jetstream.DiscardNew
	if s.replicas > 0 || s.conn.ConnectedClusterName() != "" {
		config.Replicas = cmp.Or(s.replicas, clusterReplicas)
	}
	stream, err := s.js.CreateStream(ctx, config)
	// A lone leaf node has a cluster's name too.
	if s.replicas == 0 && hasCode(err, notClustered) {
		config.Replicas = 1
		return s.js.CreateStream(ctx, config)
	}
	return stream, err
}

// check refuses a stream that would not get its commands, or not keep them.
func (s *streams) check(c *jetstream.StreamConfig) error {
	if !slices.ContainsFunc(c.Subjects, func(subject string) bool {
		return subject == c.Name || subject == "*" || subject == ">"
	}) {
		return unfitError{
			fmt.Errorf("it has the subjects %q, and commands are sent to %s; add that one", c.Subjects, c.Name),
		}
	}
	if why := dropsBy(c); why != "" && !s.acceptsLoss {
		return unfitError{
			fmt.Errorf("it may drop commands that have not run, since it has %s; "+
				"change that, or open the backend with nats.AcceptLoss()", why),
		}
	}
	return nil
}

// dropsBy names the setting by which a stream may drop a command, or nothing.
func dropsBy(c *jetstream.StreamConfig) string {
	switch {
	case c.Storage != jetstream.FileStorage:
		return "memory storage"
	case c.Retention == jetstream.InterestPolicy:
		return "interest retention"
	case c.MaxAge > 0:
		return "a maximum age"
	case c.Discard == jetstream.DiscardOld && (c.MaxMsgs > 0 || c.MaxBytes > 0):
		return "a limit with the discard policy old"
	case c.MaxMsgsPerSubject > 0 && !c.DiscardNewPerSubject:
		return "a limit for each subject, which discards old messages"
	}
	return ""
}

// SubscribeInitialize comes before a topic's first send or subscription.
// It leaves an outage to those, which wait it out.
func (s *streams) SubscribeInitialize(topic string) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	if _, err := s.declare(ctx, streamOf(topic)); isRefusal(err) {
		return fmt.Errorf("nats: %w", err)
	}
	return nil
}

// checkDeadLetters refuses a topic's stream of dead letters now, if there is one, rather than when a worker
// is left with its first letter.
func (s *streams) checkDeadLetters(ctx context.Context, topic string) error {
	name := streamOf(topic + ".dead")
	if stream, err := s.js.Stream(ctx, name); err == nil {
		if err := s.check(&stream.CachedInfo().Config); err != nil {
			return fmt.Errorf("the stream %s: %w", name, err)
		}
	}
	return nil
}

// probe reports why a topic's stream takes no command now.
func (s *streams) probe(ctx context.Context, topic string) error {
	if !s.conn.IsConnected() {
		return fmt.Errorf("the connection is %v", s.conn.Status())
	}
	name := streamOf(topic)
	stream, err := s.declare(ctx, name)
	switch {
	case err != nil:
		return err
	case stream.Config.Sealed:
		return fmt.Errorf("the stream %s is sealed", name)
	case stream.Config.Replicas > 1 && (stream.Cluster == nil || stream.Cluster.Leader == ""):
		return fmt.Errorf("the stream %s has no leader", name)
	case isFull(stream):
		return fmt.Errorf("the stream %s is full", name)
	}
	return nil
}

// isFull reports a stream that would refuse one more message of its average size.
func isFull(stream *jetstream.StreamInfo) bool {
	c, state := &stream.Config, &stream.State
	if c.Discard != jetstream.DiscardNew || state.Msgs == 0 {
		return false
	}
	return c.MaxMsgs > 0 && int64(state.Msgs) >= c.MaxMsgs ||
		c.MaxBytes > 0 && int64(state.Bytes+state.Bytes/state.Msgs) > c.MaxBytes
}

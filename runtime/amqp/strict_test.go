package amqp_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

const (
	smallFrame   = 8192
	smallMessage = 100_000
)

// Each user's password is its name.
const definitions = `{
	"vhosts": [{"name": "/"}, {"name": "full"}],
	"parameters": [{"vhost": "full", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 0}}],
	"users": [
		{"name": "guest", "password": "guest", "tags": ""},
		{"name": "writer", "password": "writer", "tags": ""},
		{"name": "worker", "password": "worker", "tags": ""},
		{"name": "reader", "password": "reader", "tags": ""}
	],
	"permissions": [
		{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
		{"user": "guest", "vhost": "full", "configure": ".*", "write": ".*", "read": ".*"},
		{"user": "writer", "vhost": "/", "configure": "^$", "write": "^amq\\.default$", "read": "^$"},
		{"user": "worker", "vhost": "/", "configure": "^$", "write": ".*", "read": ".*"},
		{"user": "reader", "vhost": "/", "configure": "^$", "write": "^$", "read": ".*"}
	]
}`

// These tests share a server with small limits, no heartbeats, and users who may do little.
func TestStrictRabbitMQ(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "definitions.json")
	if err := os.WriteFile(file, []byte(definitions), 0o600); err != nil {
		t.Fatal(err)
	}
	server := testserver.RabbitMQ(t, "load_definitions = "+file, "heartbeat = 0",
		fmt.Sprint("frame_max = ", smallFrame), fmt.Sprint("max_message_size = ", smallMessage))
	newRig := func(t *testing.T) rig { return rig{backendtest.NewRig(t, opener(server.URL)), server} }
	// This one changes a setting of the server, so it runs before the others.
	t.Run("ConsumerTimeout", func(t *testing.T) { consumerTimeout(newRig(t)) })
	for name, run := range map[string]func(rig){
		"WriteOnly":            writeOnly,
		"WorkerMayNotDeclare":  workerMayNotDeclare,
		"ReadOnly":             readOnly,
		"QueueLimit":           queueLimit,
		"OversizedPayload":     oversizedPayload,
		"OversizedMetadata":    oversizedMetadata,
		"OversizedSettlements": oversizedSettlements,
		"OversizedInTheOutbox": oversizedInTheOutbox,
		"LongErrors":           longErrors,
		"ManyDeadLetters":      manyDeadLetters,
		"StoppedSearch":        stoppedSearch,
		"SilentPublisher":      silentPublisher,
		"SilentConsumer":       silentConsumer,
		"CancelledConsumer":    cancelledConsumer,
		"StopKeepsLeases":      stopKeepsLeases,
		"DeletionKeepsLeases":  deletionKeepsLeases,
		"StalledConsumer":      stalledConsumer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newRig(t))
		})
	}
}

// at returns a rig for the same queue, through another URL.
func (r rig) at(url string) rig {
	other := *r.Rig
	other.Open = opener(url)
	return rig{&other, r.server}
}

func (r rig) as(user string) rig { return r.at("amqp://" + user + ":" + user + "@" + r.server.Address) }

// expectRefusal checks that a call failed for good, and that its error has each of words.
func (r rig) expectRefusal(err error, words ...string) {
	r.Helper()
	if err == nil || errors.Is(err, async.ErrMayRun) || errors.Is(err, context.DeadlineExceeded) {
		r.Fatalf("got %v", err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			r.Errorf("%q is not in: %v", word, err)
		}
	}
}

// health is the cause for which the health check fails, or nil.
func (r rig) health(bus *async.Bus) error {
	inspector, err := bus.AsyncInspector()
	r.Must(err)
	return inspector.Ready(r.Context())
}

// expectHealthy allows for a check that times out on a busy machine.
func (r rig) expectHealthy(bus *async.Bus) {
	r.Helper()
	r.Eventually("the bus is healthy", func() bool {
		err := r.health(bus)
		if !errors.Is(err, context.DeadlineExceeded) {
			r.Must(err)
		}
		return err == nil
	})
}

func (r rig) awaitUnhealthy(bus *async.Bus, cause string) {
	r.Helper()
	r.Eventually("the health check says "+cause, func() bool {
		return strings.Contains(fmt.Sprint(r.health(bus)), cause)
	})
}

// patient is for calls that are not tests of a deadline.
func (r rig) patient() context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	r.Cleanup(cancel)
	return ctx
}

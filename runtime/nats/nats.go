// Package nats is the backend on NATS JetStream, for NATS 2.9 or later.
// It is a module of its own, so that only a program which uses it gets the client.
//
//	backend, err := nats.Open(ctx, "nats://user:password@one:4222,two:4222")
//
// Each queue is a work-queue stream with the durable consumer "workers". The stream and its one subject have
// the queue's name, with each character other than a letter, a digit or a hyphen in
// hexadecimal: shop.heavy is shop_2Eheavy.
package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	neturl "net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/asyncgen/asyncgen/runtime/async"
)

const (
	defaultLease, minLease = 20 * time.Second, 2 * time.Second
	openTimeout            = 10 * time.Second
	// pingEvery has a silent connection replaced within three times that. The client's default is two minutes.
	pingEvery = 5 * time.Second
)

// Option configures [Open] and [FromConn].
type Option func(*streams)

// WithLease sets how long a killed worker's commands wait for another, which NATS calls the ack wait. A worker renews
// the lease while a method runs. The default is 20 seconds, and the least is 2.
// Give all of a service's processes the same.
func WithLease(d time.Duration) Option { return func(s *streams) { s.lease = d } }

// WithReplicas sets how many servers keep each stream that the backend creates.
// The default is 3 in a cluster, and else 1.
func WithReplicas(n int) Option { return func(s *streams) { s.replicas = n } }

// WithLogger sets where the backend logs trouble that it waits out. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *streams) { s.logger = logger } }

// AcceptLoss lets the backend use a stream whose settings may drop commands that have not run, such as a maximum age.
// Without it, a send to such a stream fails, and so does the start of its workers.
func AcceptLoss() Option { return func(s *streams) { s.acceptsLoss = true } }

// Open connects to the server at url, and fails if that does not answer or has no JetStream. The scheme
// is nats, or tls. For a cluster, separate the servers with commas. It reconnects for as long as it is open.
func Open(ctx context.Context, url string, opts ...Option) (async.Backend, error) {
	servers, err := parseServers(url)
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect(servers, nats.MaxReconnects(-1), nats.ReconnectWait(pause), nats.PingInterval(pingEvery),
		// Otherwise a command whose call has long failed would be sent once the server is back.
		nats.ReconnectBufSize(-1))
	if err != nil {
		return nil, fmt.Errorf("nats: open: %w", err)
	}
	backend, err := open(ctx, &streams{conn: conn, owned: true}, opts)
	if err != nil {
		conn.Close()
	}
	return backend, err
}

// parseServers gives each server the scheme and the login of the one before, unless it has a URL of its own.
func parseServers(url string) (string, error) {
	var servers []string
	var last neturl.URL
	for server := range strings.SplitSeq(url, ",") {
		if server = strings.TrimSpace(server); !strings.Contains(server, "://") {
			server = (&neturl.URL{Scheme: last.Scheme, User: last.User, Host: server}).String()
		}
		u, err := neturl.Parse(server)
		if err != nil || u.Scheme != "nats" && u.Scheme != "tls" || u.Hostname() == "" ||
			strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
			// No part of it is shown, since any may be a password.
			return "", errors.New("nats: open: the URL is not of the form nats://user:password@host:port; " +
				"percent-encode special characters in the password")
		}
		// The client splits at each comma, also in a password.
		servers, last = append(servers, strings.ReplaceAll(server, ",", "%2C")), *u
	}
	return strings.Join(servers, ","), nil
}

// FromConn is like [Open], on a connection of yours, as a credentials file or a client certificate needs.
// Closing the backend leaves it open. Give it nats.MaxReconnects(-1), or it gives up after a long outage.
func FromConn(ctx context.Context, conn *nats.Conn, opts ...Option) (async.Backend, error) {
	if conn == nil {
		return nil, errors.New("nats: open: the connection is nil")
	}
	return open(ctx, &streams{conn: conn}, opts)
}

func open(ctx context.Context, s *streams, opts []Option) (_ async.Backend, err error) {
	for _, opt := range opts {
		opt(s)
	}
	s.logger, s.lease, s.standIns = cmp.Or(s.logger, slog.Default()), cmp.Or(s.lease, defaultLease), newStandIns()
	switch {
	case s.lease < minLease:
		return nil, fmt.Errorf("nats: open: the lease is %v, and must be at least %v", s.lease, minLease)
	case s.replicas < 0 || s.replicas > 5:
		return nil, fmt.Errorf("nats: open: a stream has from 1 to 5 replicas, and not %d", s.replicas)
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if s.js, err = jetstream.New(s.conn); err == nil {
		_, err = s.js.AccountInfo(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("nats: open: %w", err)
	}
	_, address, _ := strings.Cut(s.conn.ConnectedUrlRedacted(), "://")
	address = address[strings.LastIndex(address, "@")+1:]
	return async.FromWatermill(s, s, async.Competing(), async.Leasing(), async.Probing(s.probe),
		async.ConnectedTo("nats", address)), nil
}

package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlpool"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// settings make a connection the engine's, whatever the server's and the pool's are. Its transactions take no gap
// locks, wait for no lock longer than the least that MySQL allows, and end soon after their
// process has frozen or vanished.
const settings = `SET SESSION autocommit = 1, completion_type = 0,
	sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',
	sql_safe_updates = 0, sql_big_selects = 1, sql_select_limit = 18446744073709551615,
	unique_checks = 1, character_set_results = NULL, eq_range_index_dive_limit = 1,
	innodb_lock_wait_timeout = 1, lock_wait_timeout = 5, wait_timeout = 10, net_write_timeout = 10`

const (
	// keepAlive is how often an idle session is used, to stay within that wait_timeout.
	keepAlive = 3 * time.Second
	// maxIdle is how long one is kept that the engine has had no use for. Only keptIdle of them outlast a keepAlive.
	maxIdle, keptIdle = 12 * time.Second, 2
	// trustedFor is how long after its last use one is taken to be alive.
	trustedFor = time.Second
)

// sessions is the engine's connections. It takes each from a pool for good, since it changes their settings.
type sessions struct {
	pool *sql.DB
	// inUse has a token for each that is not idle. A new one is opened only if none is idle.
	inUse chan struct{}
	// packet is the server's max_allowed_packet.
	packet atomic.Int64
	stop   context.CancelFunc
	keeper sync.WaitGroup

	mu sync.Mutex
	// idle has the last used at its end.
	idle   []*session
	closed bool
}

type session struct {
	*sql.Conn
	// extra says that the pool's limit was raised for it.
	extra, readOnly, broken bool
	// writing says that autocommit is off, which saves each transaction its BEGIN.
	writing bool
	// used is when the engine gave it back, and heard when it last reached the server.
	used, heard time.Time
}

func newSessions(pool *sql.DB, most int) *sessions {
	ctx, stop := context.WithCancel(context.Background())
	s := &sessions{pool: pool, inUse: make(chan struct{}, most), stop: stop}
	s.keeper.Go(func() {
		for driver.Sleep(keepAlive/3, ctx.Done()) {
			s.keep(ctx)
		}
	})
	return s
}

// take returns a session for a transaction, or for queries outside any. One that has been idle has just answered.
func (s *sessions) take(ctx context.Context, writing bool) (*session, error) {
	select {
	case s.inUse <- struct{}{}:
	case <-ctx.Done():
		return nil, fmt.Errorf("all %d connections of the backend are in use: %w", cap(s.inUse), ctx.Err())
	}
	c, err := s.find(ctx, writing)
	if err != nil {
		<-s.inUse
	}
	return c, err
}

func (s *sessions) find(ctx context.Context, writing bool) (*session, error) {
	for {
		c, wasIdle := s.lastIdle(writing), true
		var err error
		if c == nil {
			if c, err = s.open(ctx); err != nil {
				return nil, err
			}
			wasIdle = false
		}
		if c.writing == writing && (!wasIdle || time.Since(c.used) < trustedFor) {
			return c, nil
		}
		try, cancel := context.WithTimeout(ctx, sqlpool.PingTimeout)
		if !wasIdle {
			try = ctx
		}
		_, err = c.ExecContext(try, map[bool]string{false: `SET autocommit = 1`, true: `SET autocommit = 0`}[writing])
		cancel()
		if err == nil {
			c.writing = writing
			return c, nil
		}
		s.drop(c)
		if !wasIdle || ctx.Err() != nil {
			return nil, err
		}
		s.dropIdle()
	}
}

// lastIdle removes and returns the idle session that was last used in the same way, or else in any, or nil.
func (s *sessions) lastIdle(writing bool) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		return nil
	}
	at := len(s.idle) - 1
	for at > 0 && s.idle[at].writing != writing {
		at--
	}
	c := s.idle[at]
	s.idle = slices.Delete(s.idle, at, at+1)
	return c
}

// open passes over the pool's idle connections that have gone stale.
func (s *sessions) open(ctx context.Context) (*session, error) {
	for spare := s.pool.Stats().Idle; ; spare-- {
		c, err := s.connect(ctx, spare > 0)
		if err == nil || spare == 0 || ctx.Err() != nil || classify(err) != sqlq.Lost {
			return c, err
		}
	}
}

func (s *sessions) connect(ctx context.Context, hurry bool) (c *session, err error) {
	if hurry {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, sqlpool.PingTimeout)
		defer cancel()
	}
	c = &session{extra: resize(s.pool, +1)}
	var server map[string]string
	if c.Conn, err = s.pool.Conn(ctx); err == nil {
		_, err = c.ExecContext(ctx, settings)
	}
	if err == nil {
		_, err = c.ExecContext(ctx, `SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED`)
	}
	if err == nil {
		server, err = variables(ctx, sqlq.Std{DB: c}, append([]string{"max_allowed_packet"}, readOnlyVariables...)...)
	}
	var packet int64
	if err == nil {
		packet, err = strconv.ParseInt(server["max_allowed_packet"], 10, 64)
	}
	if err != nil {
		s.drop(c)
		return nil, err
	}
	c.readOnly = slices.ContainsFunc(readOnlyVariables, func(name string) bool { return isOn(server[name]) })
	s.packet.Store(packet)
	return c, nil
}

// resizing guards the limits of all pools, since two backends may share one.
var resizing sync.Mutex

// resize changes the limit of a pool that has one, so that the application and the engine never
// wait for each other's connections.
func resize(pool *sql.DB, by int) bool {
	resizing.Lock()
	defer resizing.Unlock()
	limit := pool.Stats().MaxOpenConnections
	if limit > 0 {
		pool.SetMaxOpenConns(max(1, limit+by))
	}
	return limit > 0
}

func (s *sessions) drop(c *session) {
	if c.extra {
		resize(s.pool, -1)
	}
	if c.Conn != nil {
		sqlpool.Discard(c.Conn)
	}
}

// give takes back a session that has no transaction.
func (s *sessions) give(c *session) {
	c.used = time.Now()
	s.park(c)
	<-s.inUse
}

func (s *sessions) park(c *session) {
	c.heard = time.Now()
	s.mu.Lock()
	fit := !c.broken && !s.closed
	if fit {
		at, _ := slices.BinarySearchFunc(s.idle, c, func(a, b *session) int { return a.used.Compare(b.used) })
		s.idle = slices.Insert(s.idle, at, c)
	}
	s.mu.Unlock()
	if !fit {
		s.drop(c)
	}
}

// failed gives up a session that is lost or read-only.
// The idle ones have most likely gone the same way, and new ones may find a new primary.
func (s *sessions) failed(ctx context.Context, c *session, err error) error {
	if classify(err) != sqlq.Lost && !isReadOnly(err) {
		return err
	}
	c.broken = true
	silent := errors.Is(context.Cause(ctx), sqlq.ErrSilent)
	if silent || ctx.Err() == nil {
		s.dropIdle()
	}
	if silent {
		return fmt.Errorf("%w: %w", sqlq.ErrSilent, err)
	}
	return err
}

// takeIdle removes the idle sessions that match.
func (s *sessions) takeIdle(match func(*session) bool) (taken []*session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = slices.DeleteFunc(s.idle, func(c *session) bool {
		matches := match(c)
		if matches {
			taken = append(taken, c)
		}
		return matches
	})
	return taken
}

func (s *sessions) dropIdle() {
	for _, c := range s.takeIdle(func(*session) bool { return true }) {
		s.drop(c)
	}
}

func (s *sessions) keep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, sqlpool.PingTimeout)
	defer cancel()
	quiet := s.takeIdle(func(c *session) bool {
		if time.Since(c.heard) < keepAlive {
			return false
		}
		select {
		case s.inUse <- struct{}{}:
			return true
		default:
			return false
		}
	})
	for _, c := range quiet {
		c.broken = time.Since(c.used) >= maxIdle || s.count() > keptIdle || c.PingContext(ctx) != nil
		s.park(c)
		<-s.inUse
	}
}

func (s *sessions) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.idle) + len(s.inUse)
}

func (s *sessions) close() {
	s.stop()
	s.keeper.Wait()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.dropIdle()
}

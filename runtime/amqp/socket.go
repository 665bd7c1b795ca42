package amqp

import (
	"bufio"
	"net"
	"sync"
)

// socket is a session's connection. amqp091 makes a system call for each message
// and each ack, and wakes the broker for each; a socket can gather several into one.
type socket struct {
	net.Conn
	// fail ends the session, with a reason or nil.
	fail func(error)

	mu  sync.Mutex
	out *bufio.Writer
	// gathering counts the calls of together that are under way.
	gathering int
}

func newSocket(conn net.Conn, fail func(error)) *socket {
	return &socket{Conn: conn, fail: fail, out: bufio.NewWriterSize(conn, 32<<10)}
}

// Read kills the session on a failure. amqp091 would first wait for its
// writers, which a frozen broker keeps blocked.
func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err != nil {
		s.fail(err)
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.out.Write(p)
	if err == nil && s.gathering == 0 {
		err = s.out.Flush()
	}
	return n, err
}

// together sends what fn writes when it returns. fn must not wait for the broker.
func (s *socket) together(fn func()) {
	s.mu.Lock()
	s.gathering++
	s.mu.Unlock()
	fn()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gathering--
	if err := s.out.Flush(); err != nil {
		s.fail(err)
	}
}

func (s *socket) Close() error {
	defer s.fail(nil)
	return s.Conn.Close()
}

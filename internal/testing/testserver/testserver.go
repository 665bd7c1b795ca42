// Package testserver starts private servers for tests, from installed
// programs, on free loopback ports and in temporary folders.
//
// Where a program is missing the test skips, and a line saying what to install
// is added to the file that ASYNCGEN_SKIPS names. With ASYNCGEN_NO_SKIP set, it fails.
// Under go test -short, each test that needs a server or another child process skips.
// A test of another version of a server than the usual one runs only under make test-long.
package testserver

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"
)

// startTimeout allows for RabbitMQ, which can take over four minutes to start while every other test runs too.
// A server that has exited is reported at once.
const startTimeout = 15 * time.Minute

// Program returns the first of candidates that is installed. A candidate is a
// name on PATH or a glob. install says how to get one.
func Program(t testing.TB, install string, candidates ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("-short starts no server and no worker process")
	}
	for _, candidate := range candidates {
		matches, _ := filepath.Glob(candidate)
		slices.Reverse(matches)
		for _, name := range append(matches, candidate) {
			if path, err := exec.LookPath(name); err == nil && canSignal {
				return path
			}
		}
	}
	line := "Some tests were skipped: install " + install + "."
	if os.Getenv("ASYNCGEN_NO_SKIP") != "" {
		t.Fatal(line)
	}
	if f, err := os.OpenFile(os.Getenv("ASYNCGEN_SKIPS"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		_, _ = fmt.Fprintln(f, line)
		_ = f.Close()
	}
	t.Skip(line)
	return ""
}

// Server is a program that a test may kill, freeze and start again. It ends with the test.
type Server struct {
	// URL is what a client connects to.
	URL string

	t       testing.TB
	dir     string
	command func() *exec.Cmd
	// ready returns nil once the server takes clients.
	ready   func() error
	process *Process
}

func newServer(t testing.TB) *Server {
	// Not t.TempDir, which is too long for a socket and closed to other users.
	dir, err := os.MkdirTemp("", "asyncgen-server")
	must(t, err)
	s := &Server{t: t, dir: dir}
	t.Cleanup(func() {
		s.Kill()
		_ = os.RemoveAll(dir)
	})
	return s
}

// Start starts the server on its old ports and data, and waits until it takes clients.
func (s *Server) Start() {
	s.t.Helper()
	s.launch()
	s.await()
}

func (s *Server) launch() {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "output.log"))
	must(s.t, err)
	defer func() { _ = log.Close() }()
	cmd := s.command()
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	s.process = Spawn(s.t, cmd)
}

func (s *Server) await() {
	s.t.Helper()
	deadline := time.Now().Add(startTimeout)
	for err := s.ready(); err != nil; err = s.ready() {
		if !s.process.Ended() && time.Now().Before(deadline) {
			time.Sleep(50 * time.Millisecond)
			continue
		}
		s.t.Fatalf("the server did not start: %v\n%s", err, s.output())
	}
}

func (s *Server) output() string {
	output, _ := os.ReadFile(filepath.Join(s.dir, "output.log"))
	return string(output[max(0, len(output)-8<<10):])
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.Kill()
	}
}

// Stop asks the server to end, and waits for that.
func (s *Server) Stop() { _ = s.process.Interrupt() }

// Freeze stops the server, with its sockets open, until the returned function is called.
func (s *Server) Freeze() (thaw func()) { return s.process.freeze() }

// ProcessorTime returns how much of that the server has used.
func (s *Server) ProcessorTime() time.Duration { return s.process.ProcessorTime(s.t) }

// FreePort returns a loopback port that nothing listens on. It lies below the
// range of outgoing connections, so none takes it while a server is down.
func FreePort(t testing.TB) string {
	t.Helper()
	for range 1000 {
		port := strconv.Itoa(12000 + rand.IntN(13000))
		// A listener would not do, since a process that is forked meanwhile keeps it open for a moment.
		if listening(port)() != nil {
			return port
		}
	}
	t.Fatal("no free port")
	return ""
}

func listening(port string) func() error {
	return func() error {
		conn, err := net.DialTimeout("tcp", "127.0.0.1:"+port, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// answers returns nil if the server's answer to a request starts with want.
func answers(port, request, want string) error {
	conn, err := net.DialTimeout("tcp", "127.0.0.1:"+port, time.Second)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	got := make([]byte, len(want))
	_, err = io.WriteString(conn, request)
	if err = errors.Join(err, conn.SetDeadline(time.Now().Add(5*time.Second))); err == nil {
		_, err = io.ReadFull(conn, got)
	}
	if err == nil && string(got) != want {
		err = fmt.Errorf("it answers %q", got)
	}
	return err
}

package testserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// NATS starts a NATS server with JetStream. ASYNCGEN_NATS may name another program than the installed one.
func NATS(t testing.TB) *Server {
	t.Helper()
	s := newNATS(t)
	s.Start()
	return s
}

// NATSWith is like [NATS], with a file of configuration.
func NATSWith(t testing.TB, config string) *Server {
	t.Helper()
	file := filepath.Join(t.TempDir(), "nats.conf")
	must(t, os.WriteFile(file, []byte(config), 0o600))
	s := newNATS(t, "-c", file)
	s.Start()
	return s
}

// NATSCluster starts three that replicate their streams.
func NATSCluster(t testing.TB) (servers []*Server) {
	t.Helper()
	routes := []string{
		"nats://127.0.0.1:" + FreePort(t),
		"nats://127.0.0.1:" + FreePort(t),
		"nats://127.0.0.1:" + FreePort(t),
	}
	for i, route := range routes {
		s := newNATS(t, "--name", string(rune('a'+i)), "--cluster_name", "test", "--cluster", route, "--routes",
			strings.Join(routes, ","))
		s.launch()
		servers = append(servers, s)
	}
	for _, s := range servers {
		s.await()
	}
	return servers
}

func newNATS(t testing.TB, args ...string) *Server {
	t.Helper()
	program := Program(t, "NATS (the package nats-server)", os.Getenv("ASYNCGEN_NATS"), "nats-server",
		"/usr/sbin/nats-server")
	s, port, monitor := newServer(t), FreePort(t), FreePort(t)
	s.URL = "nats://127.0.0.1:" + port
	s.ready = func() error {
		if err := listening(port)(); err != nil {
			return err
		}
		return answers(monitor, "GET /healthz HTTP/1.0\r\n\r\n", "HTTP/1.0 200")
	}
	s.command = func() *exec.Cmd {
		return exec.Command(program, append([]string{
			"-a", "127.0.0.1", "-p", port, "-m", monitor, "-js", "-sd", s.dir,
		}, args...)...)
	}
	return s
}

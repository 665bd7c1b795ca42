package testserver

import (
	"os"
	"os/exec"
	"testing"
)

// Redis starts a Redis server that syncs each write.
func Redis(t testing.TB) *Server {
	t.Helper()
	return redisFrom(t, Program(t, "Redis (the package redis-server)", "redis-server"))
}

// Valkey is like [Redis]. ASYNCGEN_VALKEY may name its program.
func Valkey(t testing.TB) *Server {
	t.Helper()
	return redisFrom(t, Program(t, "Valkey (valkey-server on PATH, or in ASYNCGEN_VALKEY)", os.Getenv("ASYNCGEN_VALKEY"), "valkey-server"))
}

func redisFrom(t testing.TB, program string) *Server {
	t.Helper()
	s, port := newServer(t), FreePort(t)
	s.URL, s.ready = "redis://127.0.0.1:"+port, func() error { return answers(port, "PING\r\n", "+PONG") }
	s.command = func() *exec.Cmd {
		return exec.Command(program, "--bind", "127.0.0.1", "--port", port, "--dir", s.dir, "--appendonly", "yes", "--appendfsync", "always")
	}
	s.Start()
	return s
}

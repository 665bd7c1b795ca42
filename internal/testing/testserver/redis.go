package testserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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
	Long(t)
	return redisFrom(t, Program(t, "Valkey (valkey-server on PATH, or in ASYNCGEN_VALKEY)",
		os.Getenv("ASYNCGEN_VALKEY"), "valkey-server"))
}

// OldestRedis starts the oldest version that the backend supports, whose program ASYNCGEN_OLDEST_REDIS names.
func OldestRedis(t testing.TB) *Server {
	t.Helper()
	Long(t)
	return redisFrom(t, Program(t, "Redis 6.2 (redis-server on conda-forge), "+
		"and set ASYNCGEN_OLDEST_REDIS to its program", os.Getenv("ASYNCGEN_OLDEST_REDIS")))
}

// RedisWith is like [Redis], with more lines of configuration. Those of a Sentinel make it one.
func RedisWith(t testing.TB, config ...string) *Server {
	t.Helper()
	return redisFrom(t, Program(t, "Redis (the package redis-server)", "redis-server"), config...)
}

func redisFrom(t testing.TB, program string, config ...string) *Server {
	t.Helper()
	s, port := newServer(t), FreePort(t)
	s.URL, s.ready = "redis://127.0.0.1:"+port, func() error { return answers(port, "PING\r\n", "+PONG") }
	file := filepath.Join(s.dir, "redis.conf")
	args, lines := []string{file}, []string{"bind 127.0.0.1", "port " + port, "dir " + s.dir}
	if len(config) > 0 && strings.HasPrefix(config[0], "sentinel ") {
		args = append(args, "--sentinel")
	} else {
		lines = append(lines, "appendonly yes", "appendfsync always")
	}
	must(t, os.WriteFile(file, []byte(strings.Join(append(lines, config...), "\n")+"\n"), 0o600))
	s.command = func() *exec.Cmd { return exec.Command(program, args...) }
	s.Start()
	return s
}

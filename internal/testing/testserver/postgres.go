package testserver

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Postgres is a PostgreSQL server with its default durability. Its URL has no database.
type Postgres struct {
	*Server
	bin, port string
}

// PostgreSQL starts a server, with more settings if there are any.
// ASYNCGEN_POSTGRES names another initdb than the installed one.
func PostgreSQL(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	return startPostgres(t, Program(t, "PostgreSQL (the package postgresql)", os.Getenv("ASYNCGEN_POSTGRES"),
		"/usr/lib/postgresql/*/bin/initdb", "initdb"), settings...)
}

// OldestPostgreSQL starts the oldest version that the backend supports, whose initdb ASYNCGEN_OLDEST_POSTGRES names.
func OldestPostgreSQL(t testing.TB) *Postgres {
	t.Helper()
	Long(t)
	return startPostgres(t, Program(t, "PostgreSQL 13 (postgresql on conda-forge), "+
		"and set ASYNCGEN_OLDEST_POSTGRES to its initdb", os.Getenv("ASYNCGEN_OLDEST_POSTGRES")))
}

func startPostgres(t testing.TB, program string, settings ...string) *Postgres {
	t.Helper()
	initdb, err := filepath.EvalSymlinks(program)
	must(t, err)
	p := &Postgres{Server: newServer(t), bin: filepath.Dir(initdb), port: FreePort(t)}
	data := filepath.Join(p.dir, "data")
	out, err := unprivileged(exec.Command(initdb, "-D", data, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale",
		"--no-sync"), p.dir).CombinedOutput()
	if err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	p.URL = "postgres://test@127.0.0.1:" + p.port
	args := []string{"-D", data, "-h", "127.0.0.1", "-p", p.port, "-k", ""}
	for _, setting := range append([]string{"max_connections=300", "dynamic_shared_memory_type=mmap"}, settings...) {
		args = append(args, "-c", setting)
	}
	p.command = func() *exec.Cmd { return unprivileged(exec.Command(filepath.Join(p.bin, "postgres"), args...), p.dir) }
	p.ready = func() error {
		err := exec.Command(filepath.Join(p.bin, "pg_isready"), "-h", "127.0.0.1", "-p", p.port, "-U", "test", "-d",
			"postgres").Run()
		if p.process.Ended() && strings.Contains(p.output(), "still in use") {
			// The children of a killed server take a moment to go.
			p.launch()
		}
		return err
	}
	p.Start()
	// A clean stop frees the shared memory.
	t.Cleanup(func() { _ = p.process.Interrupt() })
	return p
}

// Tool runs one of PostgreSQL's programs with input, and returns its output.
func (p *Postgres) Tool(t testing.TB, input, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(filepath.Join(p.bin, name), args...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, &stderr)
	}
	return string(out)
}

// SQL runs a script on the database at url, and returns its rows.
func (p *Postgres) SQL(t testing.TB, url, script string) string {
	t.Helper()
	return strings.TrimSpace(p.Tool(t, script, "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", url))
}

// Database creates an empty database, and returns its URL.
func (p *Postgres) Database(t testing.TB) string {
	t.Helper()
	name := "db" + strings.ToLower(rand.Text()[:10])
	p.SQL(t, p.URL+"/postgres", "CREATE DATABASE "+name)
	return p.URL + "/" + name
}

// Pooler starts PgBouncer in transaction mode, and returns the URL through it of the database at url.
func (p *Postgres) Pooler(t testing.TB, url string) string {
	t.Helper()
	program := Program(t, "PgBouncer (the package pgbouncer)", "pgbouncer", "/usr/sbin/pgbouncer")
	s, port := newServer(t), FreePort(t)
	config := filepath.Join(s.dir, "pgbouncer.ini")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "[databases]\n* = host=127.0.0.1 port=%s user=test\n[pgbouncer]\n"+
		"listen_addr = 127.0.0.1\nlisten_port = %s\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"+
		"max_client_conn = 300\n", p.port, port), 0o644))
	s.ready = listening(port)
	s.command = func() *exec.Cmd { return unprivileged(exec.Command(program, config), s.dir) }
	s.Start()
	return strings.Replace(url, p.port, port, 1)
}

// Drop removes the database at url.
func (p *Postgres) Drop(t testing.TB, url string) {
	t.Helper()
	p.SQL(t, p.URL+"/postgres", "DROP DATABASE "+strings.TrimPrefix(url, p.URL+"/")+" WITH (FORCE)")
}

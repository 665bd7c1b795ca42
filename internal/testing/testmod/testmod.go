// Package testmod makes Go modules outside the checkout, which use it as a user's would.
// The go command takes long in them, so under go test -short a test that makes one skips, unless it uses [Quick].
package testmod

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Path is this module's path.
const Path = "github.com/asyncgen/asyncgen"

// Root returns the checkout's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Module is a module called app, in a temporary folder.
type Module struct {
	Dir string
	// Env is added to the environment of each command.
	Env []string
	t   testing.TB
}

// New makes a module that has asyncgen as a tool. It takes over our own
// requirements, so that it needs no network.
func New(t testing.TB) *Module {
	t.Helper()
	skipIfShort(t)
	return Quick(t)
}

// Quick is like [New], for a test that is worth its time under go test -short.
func Quick(t testing.TB) *Module {
	t.Helper()
	m, checkout := &Module{Dir: t.TempDir(), t: t}, Checkout(t)
	m.Write("go.mod", strings.Replace(checkout.Read("go.mod"), "module "+Path, "module app", 1)+
		"\nrequire "+Path+" v0.0.0\n\nreplace "+Path+` => "`+filepath.ToSlash(Root())+"\"\n")
	m.Write("go.sum", checkout.Read("go.sum"))
	return m
}

// Empty returns a folder with nothing in it yet.
func Empty(t testing.TB) *Module {
	t.Helper()
	skipIfShort(t)
	return &Module{Dir: t.TempDir(), t: t}
}

func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out most tests that run the go command")
	}
}

// Checkout returns this module itself, to read from.
func Checkout(t testing.TB) *Module { return &Module{Dir: Root(), t: t} }

// In returns the same module, failing t in place of the test that made it.
func (m *Module) In(t testing.TB) *Module { return &Module{Dir: m.Dir, Env: m.Env, t: t} }

// Write creates or replaces a file.
func (m *Module) Write(name, content string) {
	m.t.Helper()
	path := filepath.Join(m.Dir, name)
	m.must(os.MkdirAll(filepath.Dir(path), 0o750))
	m.must(os.WriteFile(path, []byte(content), 0o600))
}

// Read returns a file's content, or "" if there is no such file.
func (m *Module) Read(name string) string {
	m.t.Helper()
	data, err := os.ReadFile(filepath.Join(m.Dir, name))
	if !os.IsNotExist(err) {
		m.must(err)
	}
	return string(data)
}

// Replace changes the one place where a file has old.
func (m *Module) Replace(name, old, with string) {
	m.t.Helper()
	content := m.Read(name)
	if n := strings.Count(content, old); n != 1 {
		m.t.Fatalf("%s has %q %d times", name, old, n)
	}
	m.Write(name, strings.Replace(content, old, with, 1))
}

// Copy copies a folder of the checkout into the module.
func (m *Module) Copy(from, to string) {
	m.t.Helper()
	m.must(os.CopyFS(filepath.Join(m.Dir, to), os.DirFS(filepath.Join(Root(), from))))
}

// Command returns a command that runs in the module's folder.
func (m *Module) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = m.Dir
	cmd.Env = append(cmd.Environ(), m.Env...)
	return cmd
}

// Try runs the go command, and returns its output and its exit code.
func (m *Module) Try(args ...string) (string, int) {
	m.t.Helper()
	cmd := m.Command("go", args...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		m.must(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// Go runs the go command, which must succeed, and returns its output.
func (m *Module) Go(args ...string) string {
	m.t.Helper()
	out, code := m.Try(args...)
	if code != 0 {
		m.t.Fatalf("go %s:\n%s", strings.Join(args, " "), out)
	}
	return out
}

// Cached is like [Module.Go], for go build, vet and test. It keeps the temporary folder's name out of
// the build, so that the same code is not compiled again on each run. Tests are always run.
func (m *Module) Cached(command string, args ...string) string {
	m.t.Helper()
	flags := []string{command, "-trimpath"}
	if command == "test" {
		flags = append(flags, "-count=1", "-vet=off")
	}
	return m.Go(append(flags, args...)...)
}

func (m *Module) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

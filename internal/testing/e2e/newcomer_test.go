package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/testmod"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
)

// Each way follows a block of commands in the README or the docs, in an empty module.
func TestANewcomerCanInstallIt(t *testing.T) {
	t.Parallel()
	texts, root := pages(t), testmod.Root()
	scripts := blocks(texts[filepath.Join(root, "README.md")]+texts[filepath.Join(root, "docs", "adopting.md")], "sh")
	for name, telltale := range map[string]string{
		"Replace": "go mod edit -tool",
		"GitURL":  "insteadOf",
		"Binary":  "go install",
	} {
		t.Run(name, func(t *testing.T) {
			m, clone, bin := testmod.Empty(t), root, t.TempDir()
			script := scripts[slices.IndexFunc(scripts, func(s string) bool { return strings.Contains(s, telltale) })]
			program := testmod.Checkout(t).Read("example/hello/main.go")
			switch name {
			case "GitURL":
				clone = committed(t)
				// The version that this makes up stays out of the machine's module cache.
				cache, proxy := strings.TrimSpace(m.Go("env", "GOMODCACHE")), strings.TrimSpace(m.Go("env", "GOPROXY"))
				m.Env = []string{
					"GOMODCACHE=" + t.TempDir(),
					"GOFLAGS=-modcacherw -trimpath",
					"GOPROXY=file://" + filepath.ToSlash(cache) + "/cache/download," + proxy,
				}
			case "Binary":
				program = strings.Replace(program, "go tool asyncgen", "asyncgen", 1)
			}
			m.Write("main.go", program)
			m.Env = append(m.Env, "GOBIN="+bin, "GIT_CONFIG_GLOBAL="+filepath.Join(bin, "gitconfig"))
			out := shell(t, m, `PATH="$GOBIN:$PATH"; go mod init app`+"\n"+strings.ReplaceAll(script, "/path/to/clone",
				clone)+"go build")
			if got := shell(t, m, "./app"); got != "queued\nmailed \"Welcome\" to a@example.com\n" {
				t.Errorf("the program printed %q, after:\n%s", got, out)
			}
			for _, heavy := range []string{"x/tools", "pgx", "modernc", "opentelemetry"} {
				if strings.Contains(m.Go("version", "-m", "app"), heavy) {
					t.Errorf("the program links %s", heavy)
				}
			}
		})
	}
}

// committed returns a git repository that has the checkout's module as it is now.
func committed(t *testing.T) string {
	testserver.Program(t, "git", "git")
	m := testmod.Empty(t)
	for _, dir := range []string{"cmd", "generator", "internal", "runtime", "templates", "example"} {
		m.Copy(dir, dir)
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		m.Write(name, testmod.Checkout(t).Read(name))
	}
	shell(t, m, "git init -q -b main && git add . "+
		"&& git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm all")
	return m.Dir
}

func shell(t *testing.T, m *testmod.Module, script string) string {
	t.Helper()
	out, err := m.Command(testserver.Program(t, "a POSIX shell", "sh"), "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v:\n%s", script, err, out)
	}
	return string(out)
}

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

const mail = `package app

import "context"

` + "//go:generate go tool asyncgen" + `

type Mailer interface {
	//async:command attempts=5
	Send(ctx context.Context, to string) error
}

type Printer struct{}

//async:command
func (Printer) Print(pages int32) error { return nil }

func use() error { return NewMailerProducer(nil).Send(context.TODO(), "a") }
`

func expect(t *testing.T, m *testmod.Module, wantCode int, want string, args ...string) {
	t.Helper()
	if out, code := m.Try(args...); code != wantCode || !strings.Contains(out, want) {
		t.Errorf("go %q exited with %d, want %d and %q:\n%s", args, code, wantCode, want, out)
	}
}

func TestCommandLine(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	m.Write("mail.go", mail)
	expect(t, m, 1, "+type MailerSendCommand", "tool", "asyncgen", "-check", "./...")
	if m.Read("async_gen.go") != "" {
		t.Error("-check wrote a file")
	}
	m.Go("generate")
	m.Go("tool", "asyncgen", "-check", "./...")

	m.Replace("mail.go", "attempts=5", "attempts=6")
	expect(t, m, 1, "+\t\tAttempts: 6,", "tool", "asyncgen", "-check")

	m.Replace("mail.go", "to string", "address string")
	expect(t, m, 1, "mail.go:9:2: Mailer.Send: the parameter to is gone", "generate")
	m.Replace("mail.go", "go tool asyncgen", "go tool asyncgen -accept")
	expect(t, m, 1, "mail.go:5: -accept in a go:generate line", "generate")
	m.Go("tool", "asyncgen", "-accept")
	m.Go("tool", "asyncgen", "-check")

	expect(t, m, 2, "put flags before", "tool", "asyncgen", ".", "-check")
	expect(t, m, 2, "usage: go tool asyncgen", "tool", "asyncgen", "-nope")
}

func TestVersion(t *testing.T) {
	t.Parallel()
	expect(t, testmod.New(t), 0, "asyncgen v0.0.0 => "+filepath.ToSlash(testmod.Root())+" (devel) go1.", "tool",
		"asyncgen", "-version")
}

func TestARunWithNoMarkSaysSo(t *testing.T) {
	t.Parallel()
	const warning = "is marked, so nothing was generated"
	m := testmod.New(t)
	m.Write("mail/mail.go", mail)
	m.Go("generate", "./...")
	m.Write("mail/mail.go", "package app\n\n//go:generate go tool asyncgen\n")
	expect(t, m, 0, warning, "tool", "asyncgen", "-accept", "./mail")
	expect(t, m, 0, warning, "tool", "asyncgen", "-check", "./...")
	expect(t, m, 0, filepath.Join("mail", "mail.go")+`:3: warning: no method in "." `+warning, "generate", "./...")
}

// go generate lists the packages' files first, and fails if it then finds one gone.
func TestMovingAFileUnderGoGenerate(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	// Each old package keeps a go:generate line that comes before or after its generated code, or none.
	stays := map[string]string{"after": "doc.go", "before": "api.go", "never": "notes.txt"}
	marked := func(pkg, options string) string {
		return "package " + pkg + "\n\n//go:generate go tool asyncgen\n\ntype Mailer interface {\n" +
			"\t//async:command " + options + "\n\tSend() error\n}\n"
	}
	for pkg, file := range stays {
		m.Write("old/"+pkg+"/"+file, "package "+pkg+"\n\n//go:generate go tool asyncgen\n")
		m.Write("old/"+pkg+"/mail.go", marked(pkg, ""))
	}
	m.Go("tool", "asyncgen", "./...")
	for pkg := range stays {
		if err := os.Remove(filepath.Join(m.Dir, "old", pkg, "mail.go")); err != nil {
			t.Fatal(err)
		}
		m.Write("new/"+pkg+"/mail.go", marked("mail", "was="+pkg+".Mailer.Send"))
	}
	expect(t, m, 0, "async_gen.go: note: the package has no commands any more; delete this file", "generate", "./...")
	m.Go("tool", "asyncgen", "-check", "./...")
	m.Go("build", "./...")
	if left := m.Read("old/after/async_gen.go"); left != "" {
		t.Errorf("the package's own run left:\n%s", left)
	}
	m.Go("tool", "asyncgen", "./...")
	for pkg := range stays {
		if entries, _ := os.ReadDir(filepath.Join(m.Dir, "old", pkg)); len(entries) != 1 {
			t.Errorf("old/%s has %v", pkg, entries)
		}
	}
}

func TestTheCompilerChecksEachCommand(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	m.Write("mail.go", mail)
	m.Go("generate")
	m.Go("build")
	for _, change := range []struct{ old, with, want string }{
		{`TODO(), "a")`, "TODO(), 7)", "mail.go"},
		{"to string", "to any", "async_gen.go"},
		{"to string", "to string, cc ...string", "async_gen.go"},
		{"to string) error", "to string) error\n\tClose() error", "async_gen.go"},
		{"pages int32", "pages int32, copies ...int", "async_gen.go"},
	} {
		m.Write("mail.go", strings.Replace(mail, change.old, change.with, 1))
		expect(t, m, 1, change.want, "build")
	}
}

package main

import (
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testmod"
)

const mail = `package app

import "context"

//go:generate go tool asyncgen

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

func TestTheCompilerChecksEachCommand(t *testing.T) {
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

package guard_test

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/runtime/internal/guard"
)

// unprintable panics with itself, which makes fmt panic too.
type unprintable struct{}

func (u unprintable) Error() string { panic(u) }

func TestIsolate(t *testing.T) {
	for want, fn := range map[string]func() error{
		"EOF":                       func() error { return io.EOF },
		"panic: boom":               func() error { panic("boom") },
		"panic called with nil":     func() error { panic(nil) },
		"panic: a guard_test.unpri": func() error { panic(unprintable{}) },
		"Goexit":                    func() error { runtime.Goexit(); return nil },
	} {
		err := guard.Isolate(fn)
		p, panicked := errors.AsType[*guard.Panic](err)
		if !strings.Contains(guard.Text(err), want) || panicked != strings.HasPrefix(want, "panic") ||
			panicked && !strings.Contains(p.Stack, "guard_test.go") {
			t.Errorf("got %#v, want %q", err, want)
		}
	}
}

package testserver

import (
	"os"
	"testing"
)

// IsLong reports whether this is make test-long.
func IsLong() bool { return os.Getenv("ASYNCGEN_LONG") != "" }

// Long skips a test unless this is make test-long. It is for other versions of servers, for
// what takes many kills or real leases, and for rules that make test has checked in fake time.
func Long(t testing.TB) {
	t.Helper()
	if !IsLong() {
		t.Skip("it is for make test-long")
	}
}

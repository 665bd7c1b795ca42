package backends_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/runtime/backends"
)

// The tests of internal/testing/sqltest open real servers through this package.
func TestOpen(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for url, want := range map[string]string{
		"memory:":            "*memory.Backend",
		"Memory://":          "*memory.Backend",
		"sqlite:relative.db": "*sqlite.Backend",
		"sqlite://" + filepath.Join(dir, "absolute.db"): "*sqlite.Backend",
	} {
		store, err := backends.OpenStore(t.Context(), " "+url+"\r\n")
		if err != nil || fmt.Sprintf("%T", store) != want || store.Close() != nil {
			t.Errorf("%q gave %T, %v", url, store, err)
		}
	}
	for _, name := range []string{"relative.db", "absolute.db"} {
		if _, err := os.Stat(name); err != nil {
			t.Error(err)
		}
	}
	for url, want := range map[string]string{
		"":                    "must start with",
		"ftp://:hunter2@host": "must start with",
		"nats://hunter2@host": "NATS cannot be a store",
		"memory:big":          "nothing may follow", "sqlite:": "plain path",
		"amqp://u:hunter2@host":    "cannot be a store",
		"postgresql://u:hunter2@%": "cannot be read",
		"mysql://u:hunter2@%":      "cannot be read",
	} {
		store, err := backends.OpenStore(t.Context(), url)
		if store != nil || err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", url, err)
		}
	}
}

func TestTheErrorForAnotherModulesURLSaysWhichThatIs(t *testing.T) {
	for scheme, want := range map[string]string{
		"REDISS": "runtime/redis, and give the URL to redis.Open",
		"valkey": "redis.Open",
		"nats":   "runtime/nats, and give the URL to nats.Open",
		"kafka":  "async.FromWatermill",
	} {
		_, err := backends.Open(t.Context(), scheme+"://:hunter2@host")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", scheme, err)
		}
	}
}

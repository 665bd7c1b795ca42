package sqlite_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func TestAClaimDoesNotWriteALongPayloadAgain(t *testing.T) {
	t.Parallel()
	const size = 900 << 10
	path := fresh(t)
	r := rig(t, path)
	r.Must(r.Producer().Text(t.Context(), 1, strings.Repeat("x", size)))
	own(t, path, "PRAGMA wal_checkpoint(TRUNCATE)")
	written := make(chan int64, 1)
	r.Worker(async.Config{}, func(context.Context, int) error {
		log, err := os.Stat(path + "-wal")
		if err == nil {
			written <- log.Size()
		}
		return err
	})
	if got := backendtest.Receive(t, written); got > size/4 {
		t.Errorf("the log has %d bytes when the method starts", got)
	}
}

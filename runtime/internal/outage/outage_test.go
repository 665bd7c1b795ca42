package outage

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func record() (*Log, *strings.Builder) {
	lines := new(strings.Builder)
	timeless := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return New(slog.New(slog.NewTextHandler(lines, &slog.HandlerOptions{ReplaceAttr: timeless})), "db"), lines
}

func TestAnOutageLogsItsStartRemindersAndEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, lines := record()
		log.Worked("read")
		for second := range 150 {
			log.Failed("write", fmt.Errorf("port %d", second))
			log.Failed("listen", errors.New("refused"))
			log.Worked("read")
			time.Sleep(time.Second)
		}
		log.Worked("write")
		time.Sleep(time.Second)
		log.Worked("listen")
		log.Worked("listen")
		const want = `level=WARN msg="db: cannot write; trying again" error="port 0"
level=WARN msg="db: still cannot listen, write; trying again" error="port 60" for=1m0s
level=WARN msg="db: still cannot listen, write; trying again" error="port 120" for=2m0s
level=INFO msg="db: working again" after=2m31s
`
		if lines.String() != want {
			t.Errorf("logged\n%s", lines)
		}
	})
}

func TestAnActivityThatWasGivenUpDoesNotProlongAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, lines := record()
		log.Failed("send", errors.New("refused"))
		time.Sleep(forgetAfter)
		log.Worked("read")
		if !strings.Contains(lines.String(), "working again") {
			t.Errorf("logged\n%s", lines)
		}
	})
}

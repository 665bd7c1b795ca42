package browsertest

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
)

const script = `<script>document.title = "owned"</script><img src=x onerror="document.title = 'owned'">`

func TestAnOperatorsVisit(t *testing.T) {
	r := backendtest.NewRig(t, backendtest.At("sqlite:"+filepath.Join(t.TempDir(), "shop.db"), func(ctx context.Context, url string) (async.Backend, error) {
		return backends.Open(ctx, url)
	}))
	r.Queue = "shop"
	tab := openTab(r)
	var mended atomic.Bool
	replayed := make(chan int, 1)
	fn := testjobs.Func(func(ctx context.Context, n int) error {
		switch info, _ := async.InfoFrom(ctx); {
		case info.Command == "text" && !mended.Load():
			return async.Permanent(errors.New("the gateway refused " + script))
		case info.Command == "text":
			replayed <- n
		case n < 0:
			return testjobs.ErrDeclined
		case n%9 == 8 && info.Attempt == 1:
			return errors.New("try again")
		}
		time.Sleep(time.Duration(n%7) * time.Millisecond)
		return nil
	})
	bus := r.Bus(async.Config{})
	r.Must(errors.Join(testjobs.RegisterJobs(bus, fn), testjobs.RegisterClock(bus, fn), bus.Start(t.Context())))
	jobs := testjobs.NewJobsProducer(bus)
	page, err := admin.New(bus, admin.Config{Authorize: admin.Credentials("ops", "secret")})
	r.Must(err)
	mux := http.NewServeMux()
	mux.Handle("/ops/async/", http.StripPrefix("/ops/async", page))
	server := httptest.NewServer(mux)
	defer server.Close()
	address := strings.Replace(server.URL, "//", "//ops:secret@", 1) + "/ops/async/"

	tab.MustNavigate(address+"dead").MustElementR(".empty", "No dead letters")
	look(r, tab, "empty")
	tab.MustElementR("nav a", "Overview").MustClick()
	tab.MustElement("#live:not([hidden])")

	// The page follows with no reload.
	r.Must(jobs.Text(t.Context(), 7, script))
	tab.MustElementR("#queue-main a.alarm", "^1$")
	for n, began := 0, time.Now(); os.Getenv("ASYNCGEN_SCREENSHOTS") != "" && time.Since(began) < time.Minute; n++ {
		r.Must([]func(context.Context, int) error{jobs.Do, jobs.Heavy}[n%4/3](t.Context(), n))
		time.Sleep(time.Duration(float64(10*time.Millisecond) * (1.5 + math.Sin(time.Since(began).Seconds()/6))))
	}
	tab.MustElement(".chart polyline")

	// The switch, by keyboard.
	r.Must(jobs.Thrice(t.Context(), -1))
	tab.MustElement("#command-thrice [role=switch]").MustFocus()
	tab.Keyboard.MustType(input.Space)
	tab.MustElementR("#command-thrice .tag", "no retries")
	if err := jobs.Thrice(t.Context(), -1); !errors.Is(err, testjobs.ErrDeclined) {
		t.Errorf("the next call did not run inline: %v", err)
	}
	if focus := tab.MustEval(`() => document.activeElement.ariaChecked`).Str(); focus != "true" {
		t.Errorf("the switch lost the focus, or is %q", focus)
	}
	tab.MustElementR("#toast", "^$")
	look(r, tab, "admin")

	tab.MustElementR("#timer-tick button", "Stop").MustClick()
	tab.MustElementR("#timer-tick .tag", "stopped")
	if timer := r.Overview(r.Bus(async.Config{})).Timers[0]; timer.State != "stopped" {
		t.Errorf("another process sees %+v", timer)
	}

	tab.MustElement("#queue-main a.alarm").MustClick()
	letter := tab.MustElement(".letter")
	look(r, tab, "dead")
	if text := letter.MustText(); strings.Count(text, "<script>document.title") != 2 || letter.MustHas("script, img") || strings.Contains(tab.MustInfo().Title, "owned") {
		t.Errorf("the script did not stay text:\n%s", letter.MustHTML())
	}
	mended.Store(true)
	letter.MustElementR("button", "Replay").MustClick()
	tab.MustElementR(".empty", "No dead letters")
	if n := backendtest.Receive(t, replayed); n != 7 {
		t.Errorf("job %d was replayed", n)
	}

	ticket, err := async.Submit(t.Context(), bus, testjobs.JobsAskCommand{N: 21})
	r.Must(err)
	_, err = ticket.Wait(t.Context())
	r.Must(err)
	tab.MustElementR("nav a", "Look up").MustClick()
	tab.MustElement("#number").MustInput(ticket.ID()).MustType(input.Enter)
	tab.MustElementR(".letter pre", "^42$")
	look(r, tab, "track")
}

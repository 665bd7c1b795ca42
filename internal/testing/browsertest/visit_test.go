package browsertest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
)

const script = `<script>document.title = "owned"</script><img src=x onerror="document.title = 'owned'">`

// visit is a tab on the page of a process that only sends. Negative jobs fail for good, until mended is set.
type visit struct {
	*backendtest.Rig
	*rod.Page
	bus     *async.Bus
	address string
	// gate holds up the page's requests while it is locked, and posts counts its changes.
	gate   sync.RWMutex
	posts  atomic.Int32
	mended atomic.Bool
	// delay is that of the network. A status other than 0 is the answer to every request.
	delay, status atomic.Int64
}

func newVisit(t *testing.T, url string, workers int, cfg admin.Config, cipher async.Cipher) *visit {
	v := &visit{
		Rig: backendtest.NewRig(t, backendtest.At(url, func(ctx context.Context, url string) (async.Backend, error) {
			return backends.Open(ctx, url)
		})),
	}
	v.Queue, v.Patient = "shop", true
	job := testjobs.Func(func(_ context.Context, n int) error {
		if n < 0 && !v.mended.Load() {
			return async.Permanent(fmt.Errorf("the gateway refused order %d %s", -n, script))
		}
		time.Sleep(time.Duration(n%7) * time.Millisecond)
		return nil
	})
	keyed := testjobs.Keyed(func(ctx context.Context, key string, n int) error {
		if key == "busy" {
			<-ctx.Done()
		}
		return job(ctx, n)
	})
	for range workers {
		bus := v.Bus(async.Config{DrainTimeout: time.Millisecond, SingleProcess: workers == 1, Cipher: cipher})
		v.Must(errors.Join(testjobs.RegisterJobs(bus, job), testjobs.RegisterClock(bus, job)))
		if workers > 1 {
			v.Must(testjobs.RegisterFlow(bus, keyed))
		}
		v.Must(bus.Start(t.Context()))
	}
	v.bus, cfg.Authorize = v.Bus(async.Config{Cipher: cipher}), admin.Credentials("ops", "secret")
	page, err := admin.New(v.bus, cfg)
	v.Must(err)
	server := httptest.NewServer(http.StripPrefix("/ops/async",
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			v.gate.RLock()
			defer v.gate.RUnlock()
			time.Sleep(time.Duration(v.delay.Load()))
			if status := int(v.status.Load()); status != 0 {
				w.WriteHeader(status)
				return
			}
			if r.Method == http.MethodPost {
				v.posts.Add(1)
			}
			page.ServeHTTP(w, r)
		})))
	t.Cleanup(server.Close)
	v.address, v.Page = strings.Replace(server.URL, "//", "//ops:secret@", 1)+"/ops/async/", openTab(v.Rig)
	return v
}

func (v *visit) ctx() context.Context { return v.Rig.Context() }

// open waits until the page's script has run.
func (v *visit) open(link string) { v.MustNavigate(v.address + link).MustWaitLoad() }

// follow clicks on a link, and waits in the same way.
func (v *visit) follow(selector, text string) {
	v.settle()
	link, loaded := v.MustElementR(selector, text), v.WaitNavigation(proto.PageLifecycleEventNameLoad)
	link.MustClick()
	loaded()
}

// confirm answers the question that is on the screen, and waits for the notice.
func (v *visit) confirm(question, notice string) {
	v.MustElementR("h1", question)
	v.MustElementR("button", "Yes").MustFocus()
	loaded := v.WaitNavigation(proto.PageLifecycleEventNameLoad)
	v.Keyboard.MustType(input.Enter)
	loaded()
	v.MustElementR("#toast", notice)
	v.settle()
}

// settle waits until the page takes a click again, after a change.
func (v *visit) settle() { v.MustElement("body:not([aria-busy], .changed)") }

// press has the keyboard press a button, and waits for the notice.
func (v *visit) press(selector, text, notice string) {
	v.settle()
	v.MustElementR(selector, text).MustFocus()
	v.Keyboard.MustType(input.Enter)
	v.MustElementR("#toast", notice)
}

// search types into the box, and waits for the page.
func (v *visit) search(text string) {
	loaded := v.WaitNavigation(proto.PageLifecycleEventNameLoad)
	v.MustElement("#q").MustSelectAllText().MustInput(text).MustType(input.Enter)
	loaded()
}

// twice lets the change of a click or a key show before that comes again. The page's clock stands still meanwhile, so
// that a slow machine makes no difference.
func (v *visit) twice(activate func(), notice string) {
	before := v.posts.Load()
	v.MustEval(`() => { const now = performance.now(); performance.now = () => now }`)
	activate()
	v.MustElementR("#toast", notice)
	activate()
	v.settle()
	v.MustEval(`() => delete performance.now`)
	if v.posts.Load() != before+1 {
		v.Errorf("after %q it has made %d changes", notice, v.posts.Load()-before)
	}
}

// doubleClick makes two single ones at the same spot, as taps are.
func (v *visit) doubleClick(selector, text, notice string) {
	v.settle()
	v.MustElementR(selector, text).MustHover()
	v.twice(func() { v.click(1) }, notice)
}

func (v *visit) focus() string {
	return v.MustEval(`() => document.activeElement.ariaLabel ?? document.activeElement.nodeName`).Str()
}

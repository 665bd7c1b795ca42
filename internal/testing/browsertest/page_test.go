package browsertest

import (
	"bytes"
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
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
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
}

func newVisit(t *testing.T, url string, workers int, cfg admin.Config) *visit {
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
		bus := v.Bus(async.Config{DrainTimeout: time.Millisecond, SingleProcess: workers == 1})
		v.Must(errors.Join(testjobs.RegisterJobs(bus, job), testjobs.RegisterClock(bus, job)))
		if workers > 1 {
			v.Must(testjobs.RegisterFlow(bus, keyed))
		}
		v.Must(bus.Start(t.Context()))
	}
	v.bus, cfg.Authorize = v.Bus(async.Config{}), admin.Credentials("ops", "secret")
	page, err := admin.New(v.bus, cfg)
	v.Must(err)
	server := httptest.NewServer(http.StripPrefix("/ops/async",
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			v.gate.RLock()
			defer v.gate.RUnlock()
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
	link, loaded := v.MustElementR(selector, text), v.WaitNavigation(proto.PageLifecycleEventNameLoad)
	link.MustClick()
	loaded()
}

// confirm answers the question that is on the screen, and waits for the notice.
func (v *visit) confirm(question, notice string) {
	v.MustElementR("h1", question)
	v.MustElementR("button", "Yes").MustFocus()
	v.Keyboard.MustType(input.Enter)
	v.MustElementR("#toast", notice)
}

// doubleClick lets the first click's change show before the second comes, at the same spot.
func (v *visit) doubleClick(selector, text, notice string) {
	before := v.posts.Load()
	v.MustElementR(selector, text).MustHover()
	v.Must(v.Mouse.Click(proto.InputMouseButtonLeft, 1))
	v.MustElementR("#toast", notice)
	v.Must(v.Mouse.Click(proto.InputMouseButtonLeft, 2))
	v.MustElement("body:not([aria-busy])")
	if v.posts.Load() != before+1 {
		v.Errorf("a double click on %s has made %d changes", text, v.posts.Load()-before)
	}
}

func (v *visit) focus() string {
	return v.MustEval(`() => document.activeElement.ariaLabel ?? document.activeElement.nodeName`).Str()
}

func TestAnOperatorsNight(t *testing.T) {
	v := newVisit(t, testserver.SharedPostgreSQL(t).Database(t), 2, admin.Config{})
	for _, step := range []func(*visit){theOverview, deadLetters, theBacklog, orderAndLimits, otherPages, aHang} {
		step(v)
	}
}

func theOverview(v *visit) {
	v.open("dead/")
	v.MustElementR(".empty", "No dead letters")
	look(v.Rig, v.Page, "empty")
	v.follow("nav a", "Overview")
	// The page follows with no reload, and its figures are those of the workers.
	jobs := testjobs.NewJobsProducer(v.bus)
	v.Must(errors.Join(
		jobs.Do(v.ctx(), -1),
		jobs.Do(v.ctx(), -2),
		jobs.Do(v.ctx(), -3),
		jobs.Text(v.ctx(), -4, script+"\u202e"),
	))
	v.MustElementR("#queue-main a.alarm", "^4$")
	v.MustElement(".chart polyline")
	v.MustElement("#command-do .alarm")

	v.MustElement("#command-thrice [role=switch]").MustFocus()
	v.Keyboard.MustType(input.Space)
	v.MustElementR("#command-thrice .tag", "switched")
	v.Must(jobs.Do(async.With(v.ctx(), async.After(time.Hour)), 0))
	// A refresh has come since.
	v.MustElementR("#queue-main dd", "^1$")
	if focus := v.focus(); focus != "Run thrice inline" {
		v.Errorf("the focus is on %s", focus)
	}
	v.Eventually("the notice has gone", func() bool { return !v.MustElement("#toast").MustVisible() })
	look(v.Rig, v.Page, "admin")
	v.MustElementR("#command-thrice button", "As configured").MustClick()
	v.MustElementR("#toast", "no switch of its own")

	v.doubleClick("#command-do [role=switch]", "queued", "do now runs inline")
	v.doubleClick("#queue-heavy button", "Pause", "Paused the queue heavy")
	v.doubleClick("#timer-tick button", "Stop", "Stopped the timer")
	if o := v.Overview(v.bus); !o.Queues[1].Paused || o.Timers[0].State != "stopped" || len(o.Switches) != 1 {
		v.Errorf("the service has %+v", o)
	}
}

func deadLetters(v *visit) {
	v.follow("#queue-main a.alarm", "4")
	v.MustElementR("#causes tbody tr", `^do permanent\s+the gateway refused order … [^]*\s3\s`)
	look(v.Rig, v.Page, "dead")
	text := v.MustElement("main").MustText()
	if v.MustHas("main script, main img") || strings.Contains(v.MustInfo().Title, "owned") ||
		strings.Contains(text, "\u202e") {
		v.Errorf("users' text did not stay text:\n%s", text)
	}
	v.mended.Store(true)
	v.doubleClick(".letter button", "Replay", "Replayed 1 dead letter")
	v.AwaitDead(v.bus, 3)

	// The last of a filter, and then the last of all from its own page.
	v.open("dead?command=DO")
	v.follow("#causes a", "Replay these")
	look(v.Rig, v.Page, "confirm")
	v.confirm("Replay [23] dead letters", "Replayed [23] dead letters")
	v.MustElementR(".empty", "No dead letters of do")
	v.mended.Store(false)
	v.Must(testjobs.NewJobsProducer(v.bus).Thrice(v.ctx(), -5))
	v.Eventually("it is dead", func() bool { v.open("dead?command=thrice"); return v.MustHas(".letter") })
	v.follow(".letter a", `^[0-9a-f-]{36}$`)
	v.follow(".letter a", "Delete")
	v.confirm("Delete 1 dead letter", "Deleted 1 dead letter")
	if v.MustHas("main .notice") {
		v.Errorf("it says %s", v.MustElement("main .notice").MustText())
	}
}

func theBacklog(v *visit) {
	v.Must(async.SendAll(v.ctx(), v.bus, backendtest.Jobs(1, 60), async.After(time.Hour)))
	v.follow("nav a", "Backlog")
	v.MustElementR("#total", "60 in all")
	v.follow("a", "Next page")
	v.MustElementR("#list tbody tr", `"n":50`)
	look(v.Rig, v.Page, "backlog")
	v.follow("a", "Previous page")

	// The row goes, and the keyboard is on none of the next one's buttons.
	v.MustElementR("#list button", "Run now").MustFocus()
	v.Keyboard.MustType(input.Enter)
	v.MustElementR("#toast", "Made 1 command due now")
	v.Eventually("it has run", func() bool { return len(v.Backlog(v.bus, async.BacklogQuery{Limit: 100})) == 59 })

	v.open("backlog")
	loaded := v.WaitNavigation(proto.PageLifecycleEventNameLoad)
	v.MustElement("#command").MustInput("do").MustType(input.Enter)
	loaded()
	v.follow("#all a", "Cancel all")
	v.confirm("Cancel 59 commands", "Cancelled 59 commands")
	v.MustElementR(".empty", "None of these")
}

func orderAndLimits(v *visit) {
	flow := testjobs.NewFlowProducer(v.bus)
	for n := range 5 {
		v.Must(errors.Join(flow.Ordered(v.ctx(), "account-7", n-1), flow.Limited(v.ctx(), "busy", n)))
	}
	v.follow("nav a", "Order and limits")
	v.MustElementR("#held tbody tr", `account-7\s+4\s`)
	v.MustElementR("#busy tbody tr", `2 of 2\s+3\s`)
	look(v.Rig, v.Page, "flow")
	v.follow("#busy a", "limited")
	v.MustElementR(".parts", "a place within the limit")
	look(v.Rig, v.Page, "track")
	v.open("backlog?state=queued")
	look(v.Rig, v.Page, "waiting")
	v.open("flow")
	v.mended.Store(true)
	v.MustElementR("#held button", "Replay").MustFocus()
	v.Keyboard.MustType(input.Enter)
	v.MustElementR("#held .empty", "No sequence is held")
	if v.focus() != "SECTION" {
		v.Errorf("the focus is on %s", v.focus())
	}
}

func otherPages(v *visit) {
	_, err := v.bus.Batch(v.ctx(), testjobs.JobsNoteCommand{}, func(ctx context.Context) error {
		return errors.Join(
			async.SendAll(ctx, v.bus, backendtest.Jobs(0, 7)),
			async.SendAll(ctx, v.bus, backendtest.Jobs(0, 3), async.After(time.Hour)),
		)
	})
	v.Must(errors.Join(
		err,
		v.bus.Schedule(v.ctx(), "tenant-7/report", async.TimerConfig{Cron: "0 6 1 1 *", Zone: "Europe/Berlin"},
			testjobs.JobsDoCommand{N: 7}),
	))
	for _, page := range [][3]string{
		{"Batches", "tbody tr", "7 of 10"}, {"Schedules", "tbody tr", "tenant-7/report"},
		{"Workers", ".worker ~ .worker, .worker:has(~ .worker)", "limited"}, {"Activity", "#command-do", "do"},
	} {
		v.follow("nav a", page[0])
		v.MustElementR(page[1], page[2])
		look(v.Rig, v.Page, strings.ToLower(page[0]))
	}
}

func aHang(v *visit) {
	v.open("")
	v.gate.Lock()
	v.MustElementR("#queue-heavy button", "Resume").MustClick()
	if !v.MustHas(`form[aria-busy="true"]`) {
		v.Error("it does not show that it is busy")
	}
	v.MustElement("#stale:not([hidden])")
	v.gate.Unlock()
	v.MustElementR("#toast", "Resumed")
	v.MustElement("#stale[hidden]")

	// Nobody has clicked.
	v.gate.Lock()
	v.MustElement("#stale:not([hidden])")
	v.gate.Unlock()
	v.MustElement("#stale[hidden]")
}

func TestReadOnlyAndRedactedOnRabbitMQ(t *testing.T) {
	v := newVisit(t, testserver.SharedRabbitMQ(t), 1, admin.Config{
		ReadOnly: true,
		Redact:   func(_ string, data []byte) []byte { return bytes.ReplaceAll(data, []byte("4242"), []byte("card")) },
	})
	jobs := testjobs.NewJobsProducer(v.bus)
	v.Must(errors.Join(jobs.Text(v.ctx(), -1, "4242"), jobs.Text(v.ctx(), -2, "4242")))
	v.open("")
	v.MustElementR("#queue-main a.alarm", "^2$")
	for _, page := range [][3]string{
		{"", ".tag", "Read-only"},
		{"dead", "#causes tbody tr", `\s2\s`},
		{"dead", ".letter pre", "card"},
	} {
		v.open(page[0])
		v.MustElementR(page[1], page[2])
		if v.MustHas("form[method=post], a.button") ||
			v.MustHas(".letter") && strings.Contains(v.MustElement(".letter .parts").MustText(), "4242") {
			t.Errorf("%q offers a change, or shows what is secret", page[0])
		}
		look(v.Rig, v.Page, "rabbitmq-"+page[0])
	}
}

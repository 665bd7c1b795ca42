package browsertest

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func TestAnOperatorsNight(t *testing.T) {
	v := newVisit(t, testserver.SharedPostgreSQL(t).Database(t), 2, admin.Config{}, nil)
	for _, step := range []func(*visit){
		theOverview, deadLetters, theBacklog, orderAndLimits, otherPages, aHang, aSlowNetworkAndALostLogin,
	} {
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
	v.press("#command-thrice button", "As configured", "no switch of its own now, and so is queued")

	v.doubleClick("#command-do [role=switch]", "queued", "do now runs inline")
	v.MustElementR("#queue-heavy button", "Pause").MustFocus()
	v.twice(func() { v.Keyboard.MustType(input.Enter) }, "Paused the queue heavy")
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
	v.doubleClick(".letter button", "Replay", "Replayed 1 dead letter")
	v.MustElementR("#command .tag", "dead again")
	v.mended.Store(true)
	v.press("#command button", "Replay", "Replayed 1 dead letter")
	v.MustElementR("#command .tag", "succeeded")
	v.AwaitDead(v.bus, 3)
	v.MustEval(`() => history.back()`)
	v.MustElement("#causes")

	// The last of a filter, and then the last of all from its own page.
	v.open("dead?command=DO")
	v.follow("#causes a", "Replay these")
	look(v.Rig, v.Page, "confirm")
	v.confirm("Replay [23] dead letters", "Replayed [23] dead letters")
	v.MustElementR(".list tr:last-child .tag", "succeeded")
	look(v.Rig, v.Page, "follow")
	v.mended.Store(false)
	v.Must(testjobs.NewJobsProducer(v.bus).Thrice(v.ctx(), -5))
	v.Eventually("it is dead", func() bool { v.open("dead?command=thrice"); return v.MustHas(".letter") })
	v.follow(".letter a", `^[0-9a-f-]{36}$`)
	v.follow("#command a", "Delete")
	v.MustElementR(".question pre", `"n": -5`)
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
	v.MustElementR(".list tbody tr", `"n":50`)
	look(v.Rig, v.Page, "backlog")
	v.follow("a", "Previous page")

	v.follow(".list tr:nth-child(40) a", "Cancel")
	v.confirm("Cancel 1 command", "Cancelled 1 command")
	if v.MustEval(`() => scrollY`).Int() < 1000 {
		v.Error("it has scrolled to the top")
	}
	v.press(".list button", "Run now", "Made 1 command due now")
	v.MustElementR("#command .tag", "succeeded")

	v.open("backlog")
	loaded := v.WaitNavigation(proto.PageLifecycleEventNameLoad)
	v.MustElement("#command").MustInput("do").MustType(input.Enter)
	loaded()
	v.follow("#all a", "Cancel all")
	v.confirm("Cancel 58 commands", "Cancelled 58 commands")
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
	v.MustElement("#limit [name=name]").MustSelect("pair")
	v.MustElement("#limit [name=key]").MustInput("busy")
	v.MustElement("#limit [name=limit]").MustInput("3").MustType(input.Enter)
	v.MustElementR("#changed tbody tr", `pair\s+busy\s+3 at once`)
	v.MustElementR("#busy tbody tr", `3 of 3\s+2\s`)
	look(v.Rig, v.Page, "flow")
	v.follow("#busy a", "limited")
	v.MustElementR(".parts", "a place within the limit")
	look(v.Rig, v.Page, "track")
	v.open("backlog?state=queued")
	look(v.Rig, v.Page, "waiting")
	v.open("flow")
	v.mended.Store(true)
	v.press("#held button", "Replay", "Replayed 1")
	v.MustElementR("#command .tag", "succeeded")
	v.open("flow")
	v.MustElementR("#held .empty", "No sequence is held")
	// The row goes, and the keyboard is on no other button.
	v.press("#changed button", "Remove", "Removed")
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
		{"Processes", ".worker ~ .worker, .worker:has(~ .worker)", "limited"}, {"Activity", "#command-do", "do"},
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

func aSlowNetworkAndALostLogin(v *visit) {
	v.delay.Store(int64(300 * time.Millisecond))
	v.open("")
	for _, state := range []string{"Resume", "Pause", "Resume", "Pause"} {
		change := map[string]func(context.Context, string) error{"Resume": v.bus.PauseQueue, "Pause": v.bus.ResumeQueue}
		v.Must(change[state](v.ctx(), "heavy"))
		v.MustElementR("#queue-heavy button", state)
	}
	v.delay.Store(0)
	v.status.Store(http.StatusUnauthorized)
	v.MustElementR("#stale", "not signed in any more")
	v.MustElementR("#age", `\d s old`)
}

func TestReadOnlyAndRedactedOnRabbitMQ(t *testing.T) {
	v := newVisit(t, testserver.SharedRabbitMQ(t), 1, admin.Config{
		ReadOnly: true,
		Redact:   func(_ string, data []byte) []byte { return bytes.ReplaceAll(data, []byte("4242"), []byte("card")) },
	}, nil)
	jobs := testjobs.NewJobsProducer(v.bus)
	v.Must(errors.Join(jobs.Text(v.ctx(), -1, "4242"), jobs.Text(v.ctx(), -2, "4242")))
	v.open("")
	v.MustElementR("#queue-main a.alarm", "^2$")
	for _, page := range [][3]string{
		{"", ".tag", "Read-only"},
		{"", "#queue-main .tag", "^1 process$"},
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

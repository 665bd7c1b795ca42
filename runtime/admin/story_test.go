package admin_test

import (
	"bytes"
	"context"
	"errors"
	"html"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// on has the site's page show another bus.
func (s *site) on(bus *async.Bus, cfg admin.Config) {
	var err error
	cfg.Authorize = admin.Credentials("ops", "secret")
	s.bus = bus
	s.page, err = admin.New(bus, cfg)
	s.Must(err)
}

// press posts as a form of the page does, and returns the page that follows.
func (s site) press(link string) string {
	w := s.ask("POST", "api/v1/"+link, "", "Content-Type", "application/x-www-form-urlencoded", "Accept", "text/html")
	return strings.TrimPrefix(w.Header().Get("Location"), "../../../")
}

func withoutSecret(_ string, data []byte) []byte {
	return bytes.ReplaceAll(data, []byte(`"key":"secret-7"`), []byte(`"key":"*"`))
}

func (s site) expectNoSecret(pages ...string) {
	s.Helper()
	for _, page := range pages {
		both := s.expect(200, "GET", page, "") + s.expect(200, "GET", "api/v1/"+page, "")
		if strings.Contains(both, "secret") {
			s.Errorf("%s shows it:\n%s", page, both)
		}
	}
}

func TestRedactHidesTheStepsOfWhatItCannotRead(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.Must(s.bus.Close())
		nap := func(ctx context.Context, _ *backendtest.Shop, key string, _ int) error {
			return async.Sleep(ctx, "nap "+key, time.Hour)
		}
		shop := s.ShopWorker(backendtest.WithKeys("a"), nap, func(context.Context, string, int) error { return nil })
		id := s.Launch(shop, "secret-7", 1).ID()
		time.Sleep(time.Minute)
		s.on(s.Bus(async.Config{}), admin.Config{Redact: withoutSecret})
		s.expectNoSecret("backlog", "track?id="+id)
	})
}

func TestRedactCoversIndexesStepsAndCursors(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.Must(s.bus.Close())
		shop := s.ShopWorker(async.Config{}, func(ctx context.Context, in *backendtest.Shop, key string, n int) error {
			_, err := async.Step(ctx, "look "+key, func(context.Context) (string, error) { return "of " + key, nil })
			_, failure := in.Charge(ctx, key, n)
			_, timeout := backendtest.AwaitPacked(ctx, key, time.Hour)
			return errors.Join(err, failure, timeout)
		}, func(ctx context.Context, key string, _ int) error {
			return async.SetProgress(ctx, async.Progress{Done: 3, Total: 4, Cursor: "after " + key})
		})
		id := s.Launch(shop, "secret-7", 1).ID()
		s.Must(shop.Bus.SetLimit(s.Context(), "plan.limited", "", async.LimitConfig{Limit: 3}))
		time.Sleep(time.Minute)
		s.on(shop.Bus, admin.Config{})
		child := read[report.Story](s, "track?id="+id).Children[0].ID
		s.expect(200, "GET", "track?id="+id, "", "look secret-7", "of secret-7", "It waits for the signal packed",
			"Erase this key")
		s.expect(200, "GET", "track?id="+child, "", "3 of 4", "after secret-7", "Sent by", "Send again")

		s.on(shop.Bus, admin.Config{Redact: withoutSecret})
		s.expectNoSecret("track?id="+id, "track?id="+child, "history", "backlog", "follow?id="+child)
		s.expect(200, "GET", "track?id="+id, "", "look (hidden)", "a hidden key", "key: (hidden)")
	})
}

func TestTheStepWhereAWorkflowHasDivergedIsMarked(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.Must(s.bus.Close())
		var second atomic.Int32
		shop := s.ShopWorker(async.Config{}, func(ctx context.Context, in *backendtest.Shop, key string, _ int) error {
			return errors.Join(in.Notify(ctx, key, 0),
				in.Notify(async.With(ctx, async.Named("tell "+key)), key, int(second.Add(1))),
				async.Sleep(ctx, "nap", time.Minute))
		}, func(context.Context, string, int) error { return nil })
		id := s.Launch(shop, "secret-7", 1).ID()
		s.AwaitDead(shop.Bus, 1)
		s.on(shop.Bus, admin.Config{})
		if steps := read[report.Story](s, "track?id="+id).Steps; steps[0].Diverged || !steps[1].Diverged {
			s.Errorf("the steps are %+v", steps)
		}
		s.expect(200, "GET", "track?id="+id, "", "diverged here", "Replay", "confirm?back=track")
		s.on(shop.Bus, admin.Config{Redact: withoutSecret})
		cause := read[report.Causes](s, "dead/causes").Causes[0].ID
		s.expectNoSecret("dead", "track?id="+id, "confirm?do=dead/delete&cause="+cause)
	})
}

func TestAChangeLeadsToWhatCameOfIt(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.Must(errors.Join(s.jobs.Do(s.Context(), -1), s.jobs.Do(s.Context(), -2),
			s.jobs.Do(async.With(s.Context(), async.After(time.Hour)), -3)))
		s.AwaitDead(s.bus, 2)
		next := s.press("dead/replay?command=do&back=dead")
		time.Sleep(time.Second)
		if page := s.expect(200, "GET", next, ""); strings.Count(page, "dead again") != 2 {
			s.Errorf("%s says:\n%s", next, page)
		}
		id := read[report.BacklogPage](s, "backlog?command=do").Commands[0].ID
		s.expect(200, "GET", "confirm?do=backlog/cancel&id="+id, "", "&#34;n&#34;: -3")
		if next = s.press("backlog/run?back=backlog&id=" + id); next != "track?id="+id {
			s.Errorf("it leads to %s", next)
		}
		time.Sleep(time.Second)
		s.expect(200, "GET", next, "", `"tag dead"`, "Failed tries", "broken")
		cause := read[report.Causes](s, "dead/causes").Causes[0].ID
		s.expect(200, "GET", "confirm?do=dead/delete&cause="+cause, "", "Delete 3 dead letters?", "broken")
		if next = s.press("dead/delete?back=dead&at=letter-1&id=" + id); next != "dead#letter-1" {
			s.Errorf("it leads to %s", next)
		}
	})
}

func TestAFormThatIsSentTwiceChangesOnce(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.Must(s.jobs.Do(s.Context(), 1))
		id := s.History(s.bus, async.HistoryQuery{Command: "do"}, 1)[0].ID
		if w := s.ask("GET", "search?q=+"+id+"%20", ""); w.Header().Get("Location") != "track?id="+id {
			s.Errorf("the search gives %d, %v", w.Code, w.Header())
		}
		first, second := s.press("history/resend?once=a&id="+id), s.press("history/resend?once=a&id="+id)
		if other := s.press("history/resend?once=b&id=" + id); first != second || other == first {
			s.Errorf("they lead to %s, %s and %s", first, second, other)
		}
		s.on(s.Bus(async.Config{}), admin.Config{})
		s.press("history/resend?once=a&id=" + id)
		time.Sleep(time.Second)
		s.History(s.bus, async.HistoryQuery{Command: "do"}, 3)
	})
}

func TestFireAllSaysWhichHaveFired(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.Must(errors.Join(s.bus.PauseQueue(s.Context(), "*"), s.bus.FireTimer(s.Context(), "tick"),
			s.bus.Schedule(s.Context(), "report", async.TimerConfig{Every: time.Hour}, testjobs.JobsDoCommand{})))
		s.expect(409, "POST", "api/v1/timers/fire", `{"name":"*"}`,
			"report, but not tick (its last tick is unfinished)", `"not_fired":{"tick":`)
	})
}

func TestAQuestionSaysWhyCallbacksStay(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.Must(s.bus.StopTimer(s.Context(), "*"))
		s.Must(errors.Join(s.bus.PauseQueue(s.Context(), "*"), s.jobs.Text(s.Context(), 1, "")))
		s.expect(200, "POST", "api/v1/backlog/run", `{"queue":"*"}`, "Nothing has changed")
		s.expect(200, "POST", "api/v1/backlog/cancel", `{"queue":"*"}`, "Cancelled 1 command")
		time.Sleep(time.Second)
		page := s.expect(200, "GET", "confirm?do=backlog/cancel&queue=*", "", "No command would change",
			"leaves alone 1 matching callback")
		if strings.Contains(page, "Yes") {
			s.Error("it offers to cancel nothing")
		}
	})
}

func TestALimitIsChangedForOneKey(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.on(s.FlowWorker(async.Config{}, func(context.Context, string, int) error { return nil }), admin.Config{})
		for body, part := range map[string]string{
			`{"name":"pair","limit":-1}`: "out of bounds",
			`{"name":"pair","rate":2}`:   "has no rate=",
			`{"limit":2}`:                "give name",
		} {
			s.expect(400, "POST", "api/v1/limits/set", body, part)
		}
		s.expect(404, "POST", "api/v1/limits/set", `{"name":"limited","limit":2}`, "name pair instead")
		s.expect(400, "POST", "api/v1/queues/pause", `{"name":"*","limit":2}`, "only limits/set")
		s.press("limits/set?name=pair&key=tenant-7&limit=+5+&rate=")
		s.expect(200, "GET", "flow", "", "tenant-7", "5 at once", "Remove")
		s.on(s.bus, admin.Config{Redact: withoutSecret})
		if strings.Contains(s.expect(200, "GET", "flow", "", "5 at once"), "tenant-7") {
			s.Error("it shows the key")
		}
		s.expect(200, "POST", "api/v1/limits/set", `{"name":"pair","key":"tenant-7"}`, "Removed")
		s.expect(200, "GET", "flow", "", "No limit is changed")
	})
}

func TestAWatchedBatchStaysInSight(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		batch := func(after time.Duration) string {
			id, err := s.bus.Batch(s.Context(), nil, func(ctx context.Context) error {
				return s.jobs.Do(async.With(ctx, async.After(after)), -1)
			})
			s.Must(err)
			return id
		}
		watched := batch(time.Minute)
		for range 30 {
			batch(time.Hour)
		}
		_, link, _ := strings.Cut(s.expect(200, "GET", "batches", "", "Cancel: "+watched), `data-link="`)
		link, _, _ = strings.Cut(link, `"`)
		time.Sleep(2 * time.Minute)
		if strings.Contains(s.expect(200, "GET", "batches", ""), watched) {
			s.Error("it has not moved to a later page")
		}
		s.expect(200, "GET", html.UnescapeString(link), "", "dead?batch="+watched)
	})
}

func TestQueuesAndSchedulesSayThatNothingConsumes(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		worker := s.bus
		s.Must(worker.Schedule(s.Context(), "report", async.TimerConfig{Every: time.Hour}, testjobs.JobsDoCommand{}))
		s.on(s.Bus(async.Config{Inline: []string{"do"}}), admin.Config{})
		s.expect(200, "GET", "", "", "16 workers in 1 process")
		s.expect(200, "GET", "schedules", "", `class="tag running"`)
		s.expect(200, "POST", "api/v1/mode", `{"name":"testjobs.Jobs","mode":"configured"}`,
			"leaves 1 command inline and")
		s.Must(worker.Close())
		s.expect(200, "GET", "", "", `"tag bad">no workers<`)
		s.expect(200, "GET", "schedules", "", "not ticking", "No process consumes its queue")
	})
}

func TestAProxyMaySetItsOwnHost(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		for forwarded, want := range map[string]int{"": 403, "other.example": 403, "ops.example:8080, inner": 200} {
			w := s.ask("POST", "api/v1/queues/pause", `{"name":"*"}`, "Origin", "http://ops.example:8080",
				"X-Forwarded-Host", forwarded)
			if w.Code != want || want == 403 && !strings.Contains(w.Body.String(), "set X-Forwarded-Host") {
				s.Errorf("%q gives %d: %s", forwarded, w.Code, w.Body)
			}
		}
	})
}
